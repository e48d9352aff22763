"""The `t2t` command: turns flags into gin bindings, builds the job and runs it."""

import atexit
import gc
import io
import json
import logging
import os
import sys
from collections.abc import Sequence
from typing import Any

from t2t.arguments import make_parser
from t2t.errors import Interrupted, UserError, require_one_of

_TRAINING = ("Pretrain", "Finetune", "Demo", "Inspect", None)  # None is `t2t run`.


def _build_job(given: dict[str, Any]) -> Any:
    from t2t import config  # Only now, so that --help is quick.

    flags = {name: value for name, value in given.items() if "." in name}
    if "Training.minutes" in flags:
        flags["Training.steps"] = None  # Else the steps of a replayed config.gin would win.
    if given["json"] and given["job"] in ("Generate", "Translate"):
        flags["JOB.json"] = True
    if "objective" in given:
        from t2t.data.objectives import OBJECTIVES

        require_one_of("objective", given["objective"], OBJECTIVES)
        flags["JOB.objective"] = OBJECTIVES[given["objective"]]()
    sizes = [config.model_file(given["size"])] if "size" in given else []
    gin_files = [*given.get("files", ()), *sizes, *given.get("configs", ())]
    return config.build_job(given["job"], gin_files, flags, given.get("bindings", ()))


def _prepare_process() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    logging.getLogger("absl").setLevel(logging.ERROR)


def _restart_with_huge_pages() -> None:
    """On a CPU each step asks for its scratch memory anew, which in 4 kB pages takes a sixth of it.

    glibc reads this setting only as a process starts.
    """
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    if sys.platform == "linux" and "glibc.malloc.hugetlb" not in tunables:
        os.environ["GLIBC_TUNABLES"] = f"{tunables}:glibc.malloc.hugetlb=1".lstrip(":")
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def _collect_garbage_less() -> None:
    """Imports make a million objects that last. Searching them is a sixth of a short command."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def _keep_libraries_off_stdout() -> None:
    """Gloo announces every connection there, where only results belong."""
    sys.stdout = os.fdopen(os.dup(1), "w", encoding="utf-8")
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)


def main(arguments: Sequence[str] | None = None) -> int:
    parsed = vars(make_parser().parse_args(arguments))
    given = {name: value for name, value in parsed.items() if value is not None or name == "job"}
    if arguments is None and given["job"] in _TRAINING:
        _restart_with_huge_pages()
    if arguments is None:
        _collect_garbage_less()
    has_hosts = None
    try:
        _prepare_process()
        job = _build_job(given)
        if has_hosts := getattr(getattr(job, "devices", None), "coordinator", None):
            _keep_libraries_off_stdout()
        if (result := job.run()) is not None:
            print(json.dumps(result, ensure_ascii=False) if given["json"] else job.show(result))
    except BrokenPipeError:  # As after `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        # gin appends where it was called from, which means nothing to the user.
        print(
            f"t2t: {str(error).partition('  In call to configurable')[0].rstrip()}", file=sys.stderr
        )
        if has_hosts:
            os._exit(1)  # On its way out, JAX would wait for hosts that may be gone.
        return 1
    except Interrupted as stop:
        print(f"t2t: {stop}", file=sys.stderr)
        return 128 + stop.signal
    except KeyboardInterrupt:
        print("t2t: interrupted.", file=sys.stderr)
        return 130
    return 0
