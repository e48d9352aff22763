"""Keeps a second process out of a folder. A dead process's lock never stands in the way."""

import contextlib
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock

from t2t import storage
from t2t.errors import UserError

LOCK = ".lock"
HEARTBEAT_SECONDS = 10.0


def _taken(folder: Path) -> UserError:
    return UserError(f"Another process is writing to {folder}. Stop it, or choose another --out.")


@contextlib.contextmanager
def _leased(path: Path) -> Iterator[None]:
    """A store has no locks. The holder keeps rewriting a file, and one that lies still is free."""

    def read() -> bytes:
        return path.read_bytes() if storage.exists_now(path) else b""

    def beat() -> None:
        path.write_bytes(holder + str(time.time()).encode())

    def keep_beating() -> None:
        while not released.wait(HEARTBEAT_SECONDS):
            with contextlib.suppress(OSError):  # The next beat may get through.
                beat()

    found = read()
    for _ in range(12 if found else 0):
        time.sleep(HEARTBEAT_SECONDS / 4)
        if read() not in (found, b""):
            raise _taken(path.parent)
    holder = f"{socket.gethostname()} {os.getpid()} {uuid.uuid4()} ".encode()
    beat()
    time.sleep(HEARTBEAT_SECONDS / 10)  # Of two that start together, the later writer goes on.
    if not read().startswith(holder):
        raise _taken(path.parent)
    released = threading.Event()
    (heart := threading.Thread(target=keep_beating, daemon=True)).start()
    try:
        yield
    finally:
        released.set()
        heart.join()
        storage.remove(path)


@contextlib.contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    if storage.is_remote(folder):
        with _leased(folder / LOCK):
            yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK)  # The system frees it when its process ends.
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise _taken(folder) from None
    try:
        yield
    finally:
        lock.release()
