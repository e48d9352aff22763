"""The processes of a job, one on each host, and what they must agree on.

Every host must reach each call here, in the same order. With one host they cost nothing.
"""

import json
import logging
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh

from t2t import sharding
from t2t.console import log
from t2t.errors import UserError

HEARTBEAT_SECONDS = 60
_Value = TypeVar("_Value")


def join(coordinator: str, count: int | None, index: int | None) -> None:
    """With `auto`, JAX asks Slurm, Open MPI, Kubernetes or the TPU's metadata server."""
    if jax.distributed.is_initialized():
        return
    # The training loop answers SIGTERM itself.
    jax.config.update("jax_enable_preemption_service", False)
    stated: dict[str, Any] = {}
    if coordinator != sharding.AUTOMATIC:
        stated = {"coordinator_address": coordinator, "cluster_detection_method": "deactivate"}
        if coordinator.startswith(("127.", "localhost:")):
            stated["coordinator_bind_address"] = coordinator
    try:
        jax.distributed.initialize(
            num_processes=count,
            process_id=index,
            heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
            **stated,
        )
    except (RuntimeError, ValueError) as error:
        raise UserError(f"Could not join the other hosts at {coordinator}: {error}") from None
    if not is_lead():
        log.setLevel(logging.ERROR)
    wait_for_all()  # Connects now, while all are at the same point.


def is_lead() -> bool:
    """The one that writes logs and prints."""
    return jax.process_index() == 0


def _gather(array: np.ndarray) -> np.ndarray:  # [hosts, ...]
    if jax.process_count() == 1:
        return array[None]
    from jax.experimental import multihost_utils

    return np.asarray(multihost_utils.process_allgather(array))


def largest(numbers: Sequence[int]) -> list[int]:
    """Of each number, over the hosts. For flags, whether any host has set it."""
    return _gather(np.array(numbers, np.int32)).max(axis=0).tolist()


def wait_for_all() -> None:
    largest([0])


def from_all(value: _Value) -> list[_Value]:
    """Each host's value, which must be JSON."""
    if jax.process_count() == 1:
        return [value]
    encoded = json.dumps(value).encode()
    size = 1 << largest([len(encoded)])[0].bit_length()  # Few sizes, since each is compiled.
    return [
        json.loads(own.tobytes()) for own in _gather(np.frombuffer(encoded.ljust(size), np.uint8))
    ]


def together(work: Callable[[], _Value]) -> _Value:
    """If `work` fails on any host, it fails on all, so that none is left waiting."""
    if jax.process_count() == 1:
        return work()
    problem: str | None = None
    try:
        result = work()
    except (UserError, OSError) as error:
        problem = f"On host {jax.process_index()}: {error}"
    if problem := next(filter(None, from_all(problem)), None):
        raise UserError(problem)
    return result


def on_lead(work: Callable[[], _Value]) -> _Value:
    """Does `work` once, and gives its result, which must be JSON, to all."""
    result: Any = together(lambda: work() if is_lead() else None)
    return from_all(result)[0]


def data_part(mesh: Mesh) -> tuple[int, int]:
    """Which part of each batch this host reads, and of how many.

    Hosts whose devices differ only along the tensor axis read the same part.
    """
    rows: dict[int, set[int]] = {}
    places: Any = sharding.split_rows(mesh).devices_indices_map((sharding.row_parts(mesh),))
    for device, (part,) in places.items():
        rows.setdefault(device.process_index, set()).add(part.start or 0)
    parts = sorted({tuple(sorted(own)) for own in rows.values()})
    if sum(map(len, parts)) != sharding.row_parts(mesh):
        raise UserError("The tensor axis must divide a host's devices, or be a multiple of them.")
    return parts.index(tuple(sorted(rows[jax.process_index()]))), len(parts)
