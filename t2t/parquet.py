"""Rows of a Parquet file, a few at a time."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from t2t.errors import UserError

MAX_GROUP_BYTES = 2**32
_BATCH_BYTES = 2**22


def read_rows(
    path: Path, columns: Collection[str] | None = None
) -> Iterator[tuple[int, dict[str, Any] | str]]:
    """Each row with its number, or in its place what is wrong with it. `columns` are lower case."""
    with path.open("rb") as stream:
        try:
            file = pyarrow.parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        except (pyarrow.ArrowException, OSError) as error:
            raise UserError(f"{path} is not Parquet, or is cut short: {error}") from None
        names = file.schema_arrow.names
        wanted = [name for name in names if columns is None or name.strip().lower() in columns]
        number = 0
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            end, size = number + group.num_rows, group.total_byte_size
            problem = f"its row group is over {MAX_GROUP_BYTES >> 30} GiB"
            # A long text that is repeated is stored once, so the size alone is no safe guide.
            rows = min(max(_BATCH_BYTES * group.num_rows // max(size, 1), 1), 256)
            try:
                batches = file.iter_batches(rows, [index], wanted or names, use_threads=False)
                for batch in batches if size <= MAX_GROUP_BYTES else ():
                    for row in batch.to_pylist():
                        yield (number := number + 1), row
            except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
                problem = f"damaged ({error})"
            yield from ((lost, problem) for lost in range(number + 1, end + 1))
            number = end
