"""Sharded arrays in files. Each host writes, and later reads, only the parts that it needs."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import xxhash

from t2t import storage

Index = dict[str, list[dict[str, Any]]]  # Where each array's parts are, by its name.


class Damaged(Exception):
    pass


class Part(NamedTuple):
    name: str
    start: list[int]
    values: np.ndarray


def named(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def own_parts(tree: Any) -> list[Part]:
    """Copies, since the next step overwrites the arrays. Of replicas, one is taken."""
    parts = []
    for name, array in named(tree).items():
        if not isinstance(array, jax.Array):
            parts.append(Part(name, [0] * array.ndim, np.asarray(array, order="C")))
            continue
        for shard in array.addressable_shards:
            if shard.replica_id == 0:
                start = [own.start or 0 for own in shard.index]
                parts.append(Part(name, start, np.array(shard.data, order="C")))
    return parts


def write_parts(path: Path, parts: Iterable[Part]) -> Index:
    index: Index = {}
    offset = 0
    with storage.writing_whole(path, durable=True) as stream:
        for name, start, values in parts:
            content = values.reshape(-1).view(np.uint8).data
            stream.write(content)
            entry = {"file": path.name, "offset": offset, "start": start, "shape": values.shape}
            entry |= {"dtype": values.dtype.name, "xxh3": xxhash.xxh3_64_hexdigest(content)}
            index.setdefault(name, []).append(entry)
            offset += values.nbytes
    return index


def _read_part(folder: Path, entry: Mapping[str, Any]) -> np.ndarray:
    dtype, path = np.dtype(entry["dtype"]), folder / Path(entry["file"]).name
    end = entry["offset"] + dtype.itemsize * int(np.prod(entry["shape"]))
    try:
        content = storage.read_range(path, entry["offset"], end)
    except FileNotFoundError:
        raise Damaged(f"{path.name} is missing") from None
    if xxhash.xxh3_64_hexdigest(content) != entry["xxh3"]:
        raise Damaged(f"{path.name} fails its checksum")
    return np.frombuffer(content, dtype).reshape(entry["shape"])


def _read_region(
    folder: Path, entries: Sequence[Mapping[str, Any]], wanted: Any, region: tuple[slice, ...]
) -> np.ndarray:
    bounds = [own.indices(size)[:2] for own, size in zip(region, wanted.shape, strict=True)]
    low, high = np.array(bounds, int).reshape(-1, 2).T
    values, filled = np.empty(high - low, wanted.dtype), 0
    for entry in entries:
        start = np.array(entry["start"], int)
        first, last = (
            np.maximum(low, start),
            np.minimum(high, start + np.array(entry["shape"], int)),
        )
        if (first < last).all():
            part = _read_part(folder, entry)[tuple(map(slice, first - start, last - start))]
            values[tuple(map(slice, first - low, last - low))] = part
            filled += part.size
    if filled != values.size:
        raise Damaged("an array is missing or has another shape")
    return values


def read_tree(folder: Path, index: Index, shapes: Any, shardings: Any | None) -> Any:
    """On any mesh, whichever wrote it. Without `shardings`, whole NumPy arrays."""
    places = {} if shardings is None else named(shardings)

    def read(name: str, wanted: Any) -> Any:
        regions: dict[str, np.ndarray] = {}  # Replicas on one host are read once.

        def region(own: Any) -> np.ndarray:
            if repr(own) not in regions:
                regions[repr(own)] = _read_region(folder, index.get(name, ()), wanted, own)
            return regions[repr(own)]

        if name not in places:
            return region((slice(None),) * wanted.ndim)
        return jax.make_array_from_callback(wanted.shape, places[name], region)

    arrays = [read(name, wanted) for name, wanted in named(shapes).items()]
    return jax.tree.unflatten(jax.tree.structure(shapes), arrays)
