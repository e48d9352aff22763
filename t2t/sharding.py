"""Where arrays live on a mesh of devices.

The mesh has three axes. The rows of a batch are split over `data` and `fsdp`. Each weight matrix
is split over `fsdp` along the model's width, and gathered just before use. `tensor` splits the
heads, the hidden units and the vocabulary, and with them the arithmetic.
"""

import math
import re
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from t2t.errors import UserError, require

DATA, FSDP, TENSOR = AXES = "data", "fsdp", "tensor"
ROWS = DATA, FSDP
AUTOMATIC = "auto"

_Tree = TypeVar("_Tree")


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def device_memory() -> int:
    """In bytes."""
    import psutil  # Not above, so that the step imports where there is little but JAX.

    stated = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return stated or psutil.virtual_memory().total // jax.local_device_count()


def axis_sizes(setting: str, devices: int) -> dict[str, int]:
    """For a setting such as `fsdp=4,tensor=2`. An axis with no size, or else data, has the rest."""
    sizes: dict[str, int] = {}
    for part in setting.split(","):
        found = re.fullmatch(rf"\s*({'|'.join(AXES)})\s*(?:=\s*([1-9]\d*)\s*)?", part)
        if found is None or found[1] in sizes:
            raise UserError(
                f"Cannot read the mesh {setting!r}. Write auto, or sizes for some of "
                f"{', '.join(AXES)}, such as fsdp=4,tensor=2."
            )
        sizes[found[1]] = int(found[2] or 0)
    flexible = next((axis for axis, size in sizes.items() if not size), DATA)
    if not sizes.get(flexible):
        sizes[flexible] = devices // math.prod(filter(None, sizes.values()))
    require(
        math.prod(sizes.values()) == devices,
        f"The mesh {setting} does not fit {devices} devices: the sizes must multiply to that.",
    )
    return {axis: sizes.get(axis, 1) for axis in AXES}


def choose_mesh(weight_bytes: int, *, training: bool) -> str:
    """Whole copies need the least communication, so weights are split only to make room."""
    # Training also holds gradients and up to two moments. Activations need the other half.
    needed, room = weight_bytes * (4 if training else 1), device_memory() / 2
    devices = jax.device_count()
    parts = next((n for n in range(1, devices) if not devices % n and needed <= n * room), devices)
    # Decoding would gather fully sharded weights again for every token.
    return f"{FSDP if training else TENSOR}={parts}"


def make_mesh(setting: str = DATA) -> Mesh:
    sizes = tuple(axis_sizes(setting, jax.device_count()).values())
    return jax.make_mesh(sizes, AXES, axis_types=(AxisType.Auto,) * len(AXES))


def row_parts(mesh: Mesh) -> int:
    return mesh.shape[DATA] * mesh.shape[FSDP]


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def split_rows(mesh: Mesh, axis: int = 0) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(*[None] * axis, ROWS))


def _fitted(mesh: Mesh, shape: tuple[int, ...], axes: tuple[Any, ...]) -> NamedSharding:
    """A dimension that does not divide evenly stays whole."""

    def divides(size: int, names: Any) -> bool:
        return not size % math.prod(mesh.shape[name] for name in np.atleast_1d(names))

    spec = (a if a and divides(size, a) else None for size, a in zip(shape, axes, strict=False))
    return NamedSharding(mesh, PartitionSpec(*spec))


def constrain(tree: _Tree, mesh: Mesh | None, *axes: Any) -> _Tree:
    """Tells the compiler over which mesh axes each array's first dimensions are split."""
    if mesh is None or mesh.size == 1:
        return tree
    return jax.tree.map(
        lambda x: jax.lax.with_sharding_constraint(x, _fitted(mesh, x.shape, axes)), tree
    )


def weight_shardings(shapes: _Tree, mesh: Mesh) -> _Tree:
    """For weights, and for optimizer state, whose paths end as those of its weights do."""

    def place(path: tuple[Any, ...], array: Any) -> NamedSharding:
        names = [getattr(step, "key", None) for step in path[-2:]]
        if array.ndim != 2 or "table" in names:
            return replicated(mesh)
        widens = str(names[-1]).startswith("kernel") and names[0] not in ("output", "down")
        return _fitted(mesh, array.shape, (FSDP, TENSOR) if widens else (TENSOR, FSDP))

    return jax.tree.map_with_path(place, shapes)


def place_weights(params: _Tree, mesh: Mesh) -> _Tree:
    """In float32. Of an array that is mapped from a file, a host reads only its own parts."""

    def place(array: Any, where: NamedSharding) -> jax.Array:
        if isinstance(array, jax.Array):
            return jax.device_put(array, where)
        return jax.make_array_from_callback(
            array.shape, where, lambda part: np.array(array[part], np.float32, order="C")
        )

    return jax.tree.map(place, params, weight_shardings(params, mesh))
