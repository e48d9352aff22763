"""Adds to seqio's registries, and reads tasks and mixtures back from them."""

import functools
from collections.abc import Callable, Mapping, Sequence

import seqio

from t2t.data.mixing import Mixing
from t2t.data.tasks import TRAIN, Task, TaskGroup, TextTask
from t2t.errors import require, require_one_of
from t2t.seqio_bridge.declared import DeclaredTask
from t2t.seqio_bridge.foreign import PlainSeqioTask

# A number, or a function of the task's size in examples.
Rate = float | Callable[[float], float]

# For benchmarks with too many tasks to register at once: each registers one, given its name.
ON_DEMAND: dict[str, Callable[[str], str]] = {}


def names() -> list[str]:
    return sorted([*seqio.TaskRegistry.names(), *seqio.MixtureRegistry.names()])


def _is_taken(name: str) -> bool:
    return name in seqio.TaskRegistry.names() or name in seqio.MixtureRegistry.names()


def _require_free(name: str) -> None:
    require(not _is_taken(name), f"A task or mixture named {name} is already registered.")


def register_task(declaration: TextTask) -> seqio.Task:
    _require_free(declaration.name)
    task = DeclaredTask(declaration)
    seqio.TaskRegistry.add_provider(task.name, task)
    return task


def _registered(name: str) -> str:
    if _is_taken(name):
        return name
    if register := ON_DEMAND.get(name.partition("_")[0]):
        return register(name)
    require_one_of("task", name, names())
    return name


def _for_seqio(rate: Rate) -> float | Callable[[seqio.Task], float]:
    return (lambda task: rate(task.num_input_examples(TRAIN))) if callable(rate) else rate


def register_mixture(name: str, members: Sequence[str] | Mapping[str, Rate]) -> seqio.Mixture:
    _require_free(name)
    if isinstance(members, Mapping):
        rates = [(_registered(member), _for_seqio(rate)) for member, rate in members.items()]
        return seqio.MixtureRegistry.add(name, rates)
    mixture = MixtureBySize(name, list(map(_registered, members)))
    seqio.MixtureRegistry.add_provider(name, mixture)
    return mixture


class MixtureBySize(seqio.Mixture):
    """Its rates follow its tasks' sizes, so a run's own `Mixing` may set them."""

    def __init__(self, name: str, members: Sequence[str]) -> None:
        alpha = 1 / Mixing().temperature
        found = map(seqio.get_mixture_or_task, members)
        tasks = dict.fromkeys(task for member in found for task in seqio.get_subtasks(member))
        super().__init__(name, list(tasks), lambda t: t.num_input_examples(TRAIN) ** alpha)


def _ours(task: seqio.Task) -> Task:
    return task.declaration if isinstance(task, DeclaredTask) else PlainSeqioTask(task)


def all_tasks() -> list[Task]:
    return [_ours(seqio.TaskRegistry.get(name)) for name in sorted(seqio.TaskRegistry.names())]


def all_mixtures() -> dict[str, list[str]]:
    mixtures = map(seqio.MixtureRegistry.get, sorted(seqio.MixtureRegistry.names()))
    return {mixture.name: [task.name for task in mixture.tasks] for mixture in mixtures}


def _with_sizes(mixture: seqio.Mixture, sizes: Mapping[str, float]) -> seqio.Mixture:
    """A copy whose tasks know their sizes, for rate functions that ask."""

    def sized(task: seqio.Task) -> seqio.Task:
        counts = {TRAIN: sizes.get(task.name, 0)}
        source = seqio.FunctionDataSource(lambda split, shuffle_files: None, [TRAIN], counts)
        return task.replace(source=source)

    tasks = {task.name: sized(task) for task in mixture.tasks}

    def copy(original: seqio.Mixture) -> seqio.Mixture:
        members = [
            (tasks[name] if name in tasks else copy(seqio.MixtureRegistry.get(name)), rate)
            for name, rate in original.rate_per_task_name.items()
        ]
        return seqio.Mixture(original.name, members)

    return copy(mixture)


def _stated_rates(mixture: seqio.Mixture, sizes: Mapping[str, float]) -> dict[str, float]:
    sized = _with_sizes(mixture, sizes)
    return {task.name: sized.get_rate(task) for task in sized.tasks}


def look_up(name: str) -> list[TaskGroup]:
    found = seqio.get_mixture_or_task(_registered(name))
    tasks = [_ours(task) for task in seqio.get_subtasks(found)]
    if isinstance(found, seqio.Task | MixtureBySize):
        return [TaskGroup([task]) for task in tasks]
    # A task whose rate is zero at any size is there to be scored, and needs no training data.
    rates = _stated_rates(found, dict.fromkeys((task.name for task in tasks), 1))
    tasks = [
        t.without(TRAIN) if isinstance(t, TextTask) and not rates[t.name] else t for t in tasks
    ]
    return [TaskGroup(tasks, functools.partial(_stated_rates, found))]
