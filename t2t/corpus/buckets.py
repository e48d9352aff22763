"""Files that one task writes whole, and of which many tasks each read their own part."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from t2t import storage


def write_buckets(path: Path, records: np.ndarray, buckets: np.ndarray, count: int) -> None:
    """Within a bucket, records keep their order. The file starts with each bucket's offset."""
    buckets = buckets.astype(np.min_scalar_type(count))  # Small integers are sorted by radix.
    sizes = np.bincount(buckets, minlength=count) * records.itemsize
    offsets = np.cumsum([8 * (count + 1), *sizes], dtype="<i8")
    ordered = records[np.argsort(buckets, kind="stable")]
    storage.write_whole(path, offsets.tobytes() + ordered.tobytes())


def read_bucket(paths: Iterable[Path], bucket: int, dtype: np.dtype) -> np.ndarray:
    def part(path: Path) -> bytes:
        bounds = np.frombuffer(storage.read_range(path, 8 * bucket, 8 * bucket + 16), "<i8")
        return storage.read_range(path, *bounds.tolist())

    return np.frombuffer(b"".join(map(part, paths)), dtype)
