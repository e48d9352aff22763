"""Imports the code with which users register their own tasks and metrics."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from t2t.errors import UserError, require


def is_file(name: str) -> bool:
    return name.endswith(".py") or os.sep in name


def load_tasks(imports: Sequence[str]) -> None:
    """Registers the built-in tasks, and then the user's."""
    importlib.import_module("t2t.tasks")
    for name in imports:
        if is_file(name):
            _import_file(Path(name).resolve())
            continue
        if os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        require(
            importlib.util.find_spec(name.partition(".")[0]) and importlib.util.find_spec(name),
            f"--import {name}: there is no such module.",
        )
        importlib.import_module(name)


def _import_file(path: Path) -> None:
    spec = importlib.util.spec_from_file_location(f"t2t_user_{abs(hash(path))}", path)
    if not (path.is_file() and spec and spec.loader):
        raise UserError(f"--import {path}: there is no such Python file.")
    known = getattr(sys.modules.get(path.stem), "__file__", None)
    if spec.name not in sys.modules and not (known and path.samefile(known)):
        sys.path.append(str(path.parent))  # So that it can import its neighbours, as a script can.
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
