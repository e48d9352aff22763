"""From tasks to tokenised training and validation data."""

import collections
import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from t2t.data import holdout
from t2t.data.cache import Shard, SharedCache, cached_shards
from t2t.data.pools import Draws, Joined, Pairs, Pool, Redrawn, Windows
from t2t.data.tasks import TRAIN, VALIDATION, Task, TextTask
from t2t.errors import require
from t2t.vocabulary import Vocabulary

MAX_VALIDATION_EXAMPLES = 2000


@dataclasses.dataclass(frozen=True)
class PreparedTask:
    name: str
    train: Pool
    validation: Pairs | Joined | Windows
    # Each training example's tokens, or for windows the one length that all but the last share.
    input_lengths: np.ndarray
    target_lengths: np.ndarray
    shards: Sequence[Shard]  # Of the training split.
    withheld: int  # Examples kept from training because some task validates on their text.

    @property
    def size(self) -> float:
        """In examples. A language's size follows its tokens, not its documents."""
        train = self.train
        return train.tokens / train.length if isinstance(train, Windows) else len(train)


def prepare(
    tasks: Sequence[Task],
    vocabulary: Vocabulary,
    window_inputs: int,
    limits: tuple[int, int],
    shared: SharedCache | None = None,
) -> list[PreparedTask]:
    """`window_inputs` is the input length for objectives; `limits` are told to foreign tasks."""
    draws = {
        (task.name, split): Draws(
            functools.partial(task.draw, split, vocabulary, limits), vocabulary.size
        )
        for task in tasks
        if not isinstance(task, TextTask)
        for split in (TRAIN, VALIDATION)
    }

    sources = [
        (task, split, source)
        for task in tasks
        if isinstance(task, TextTask)
        for split in ((TRAIN,) if task.objective else (TRAIN, VALIDATION))
        for source in task.splits.get(split, ())
    ]
    built = cached_shards([(task, source) for task, _, source in sources], vocabulary, shared)
    cached = collections.defaultdict(list)
    for (owner, split, _), shard in zip(sources, built, strict=True):
        cached[owner, split].append(shard)

    @functools.cache
    def shards(task: Task, split: str) -> Sequence[Shard]:
        if split not in task.splits:  # A mixture's task may be there only to be validated on.
            return []
        if isinstance(task, TextTask):
            return cached[task, split]
        return draws[task.name, split].pairs(seed=0).shards

    corpora = [task for task in tasks if isinstance(task, TextTask) and task.objective]
    documents = {task: holdout.choose_documents(shards(task, TRAIN)) for task in corpora}
    chosen = {
        task: holdout.choose_pairs(Pairs(shards(task, TRAIN)))
        for task in tasks
        if task not in documents and VALIDATION not in task.splits
    }
    held_documents = {key: part for found in documents.values() for key, part in found.items()}
    sentences = np.concatenate(
        [np.empty(0, np.uint64), *(p.keys().ravel() for p in chosen.values())]
    )
    held_keys = np.concatenate([sentences, np.array(list(held_documents), np.uint64)])

    def prepare_corpus(task: TextTask) -> PreparedTask:
        assert task.objective is not None
        own = shards(task, TRAIN)
        length, targets = task.objective.window_lengths(window_inputs, vocabulary)
        require(length > 0, f"Inputs of {window_inputs} tokens are too short for the objective.")
        stretches = holdout.remaining_stretches(own, held_documents, sentences)
        train = Windows(stretches, length, task.objective)
        validation = Windows(list(documents[task].values()), length, task.objective)
        withheld = round((sum(len(shard.tokens()) for shard in own) - train.tokens) / length)
        lengths = np.array([task.objective.longest_input(window_inputs)]), np.array([targets])
        return PreparedTask(task.name, train, validation, *lengths, own, withheld)

    def prepare_pairs(task: Task) -> PreparedTask:
        everything = Pairs(shards(task, TRAIN))
        kept = everything.without(held_keys)
        validation = chosen[task] if task in chosen else Pairs(shards(task, VALIDATION))
        by_hash = np.argsort(validation.keys()[:, 0], kind="stable")
        validation = validation.select(by_hash[:MAX_VALIDATION_EXAMPLES])
        withheld = len(everything) - len(kept)
        if isinstance(task, TextTask) and (objective := task.joined_for):
            both, pools = kept.lengths(0) + kept.lengths(1), (kept, validation)
            train, held = (Joined(own, objective) for own in pools)
            return PreparedTask(task.name, train, held, both, both, everything.shards, withheld)
        return PreparedTask(
            task.name,
            kept
            if isinstance(task, TextTask) or TRAIN not in task.splits
            else Redrawn(draws[task.name, TRAIN], kept, held_keys),
            validation,
            kept.lengths(0),
            kept.lengths(1),
            everything.shards,
            withheld,
        )

    prepared = [prepare_corpus(t) if t in corpora else prepare_pairs(t) for t in tasks]  # type: ignore[arg-type]
    require(any(task.size for task in prepared), "The training data holds no text.")
    return prepared
