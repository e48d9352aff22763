"""Paths on a local disk or an object store, and writes that a kill cannot leave half done."""

import contextlib
import glob
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from t2t.errors import UserError


def is_remote(name: object) -> bool:
    return "://" in str(name)


def as_path(name: str | os.PathLike) -> Path:
    """A URL such as `gs://bucket/corpus` gives an object that works as a `Path` does."""
    if not is_remote(name):
        return Path(name).expanduser()
    from upath import UPath

    try:
        path: Any = UPath(str(name))
        path.fs  # noqa: B018  Fails now if the store's package is missing.
    except (ImportError, ValueError) as error:
        raise UserError(f"{name}: {error}") from None
    return Path(path.path) if path.protocol == "file" else path


def absolute(name: str | os.PathLike) -> str:
    return str(name) if is_remote(name) else os.path.abspath(os.path.expanduser(name))


def beside(stem: Path, suffix: object) -> Path:
    """`STEM.SUFFIX`. `Path.with_suffix` would drop what follows a dot in the stem."""
    return stem.with_name(f"{stem.name}.{suffix}")


def _inside(path: Any) -> tuple[Any, str]:
    """A store's file system, and the path's name in it."""
    return path.fs, path.path


def expand(pattern: str) -> list[Path]:
    if not is_remote(pattern):
        return sorted(map(Path, glob.glob(os.path.expanduser(pattern), recursive=True)))
    store, name = _inside(as_path(pattern))
    return [as_path(store.unstrip_protocol(found)) for found in sorted(store.glob(name))]


def files_under(folder: Path) -> list[tuple[Path, tuple[str, ...]]]:
    """Each file that is not hidden, with the names that lead to it, in a stable order."""
    if is_remote(folder):
        store, root = _inside(folder)
        store.invalidate_cache()
        names = [name[len(root.rstrip("/")) + 1 :] for name in store.find(root)]
    else:
        inside = glob.glob("**", root_dir=folder, recursive=True)
        names = [Path(name).as_posix() for name in inside if (folder / name).is_file()]
    found = sorted(tuple(name.split("/")) for name in names)
    return [(folder.joinpath(*own), own) for own in found if all(p[:1] not in "." for p in own)]


def stamp(path: Path) -> str:
    """Changes whenever the file does, and needs no reading."""
    if is_remote(path):
        store, name = _inside(path)
        store.invalidate_cache(name)
        info = store.info(name)
        marks = [
            info.get(key) for key in ("size", "ETag", "etag", "generation", "mtime", "created")
        ]
        return repr((str(path), marks))
    found = path.stat()  # No program can set a file's change time back.
    return repr((str(path.resolve()), found.st_size, found.st_mtime_ns, found.st_ctime_ns))


def exists_now(path: Path) -> bool:
    """Stores remember listings, which another process may have outdated."""
    if is_remote(path):
        _inside(path)[0].invalidate_cache()
    return path.exists()


def read_range(path: Path, start: int, end: int) -> bytes:
    if start == end:
        return b""
    if is_remote(path):
        store, name = _inside(path)
        return store.cat_file(name, start=start, end=end)
    with path.open("rb") as stream:
        stream.seek(start)
        return stream.read(end - start)


@contextlib.contextmanager
def writing_whole(path: Path, *, durable: bool = False) -> Iterator[IO[bytes]]:
    """`path` is replaced at the end, at once. `durable` also outlasts a power cut."""
    if is_remote(path):
        stream: Any = path.open("wb")
        try:
            yield stream
        except BaseException:
            stream.discard()
            stream.closed = True  # Else it would still be uploaded when it is collected.
            raise
        stream.close()
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes, *, durable: bool = False) -> None:
    with writing_whole(path, durable=durable) as stream:
        stream.write(content)


def children(folder: Path) -> list[Path]:
    return sorted(folder.iterdir(), key=str) if exists_now(folder) else []


def move(source: Path, target: Path) -> None:
    """A folder, in place of any of that name."""
    remove(target)
    if is_remote(source):
        store, name = _inside(source)
        store.mv(name, _inside(target)[1], recursive=True)
    else:
        source.rename(target)


def copy(source: Path, target: Path) -> None:
    with source.open("rb") as reading, writing_whole(target) as writing:
        shutil.copyfileobj(reading, writing, 2**23)


def remove(path: Path) -> None:
    """A file or a whole folder, if it is there."""
    if is_remote(path):
        store, name = _inside(path)
        with contextlib.suppress(FileNotFoundError):
            store.rm(name, recursive=True)
    elif path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
