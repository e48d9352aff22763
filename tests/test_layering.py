import ast
import sys

import pytest

from support import ROOT, run_python, write_lines

# A module may import only from its own layer's package and from the layers above it here.
LAYERS = [
    "errors batch console",
    "storage languages gin_text",
    "files locking parquet",
    "vocabulary sentences sharding tables",
    "corpus models hosts",
    "metrics devices",
    "data stored_model",
    "decoding training run_folder huggingface trimming",
    "methods.knn methods.mbr",
    "inference seqio_bridge run_log report",
    "loading evaluation tasks",
    "methods",
    "jobs",
    "config arguments",
    "cli",
    "__init__ __main__",
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer.split()}
ONLY_IN = {
    "gin": {"config"},
    "seqio": {"seqio_bridge", "tasks"},
    "tensorflow": {"seqio_bridge", "tasks"},
    "tensorflow_datasets": {"seqio_bridge"},
}


def _layer(parts):
    return ".".join(parts[:2]) if ".".join(parts[:2]) in RANK else parts[0]


def _imports():
    for path in [*ROOT.glob("t2t/**/*.py"), *ROOT.glob("tasks/*.py")]:
        owner = path.relative_to(ROOT).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                base = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    yield _layer(owner[owner[0] == "t2t" :]), (base + alias.name).split(".")


def test_imports_point_one_way():
    found = {
        (owner, _layer(name[1:])) for owner, name in _imports() if name[0] == "t2t" and name[1:]
    }
    assert len(found) > 50
    assert [(a, b) for a, b in found if a != b and RANK[b] >= RANK[a]] == []


def test_heavy_libraries_stay_in_their_place():
    for owner, (library, *_) in _imports():
        assert owner in ONLY_IN.get(library, {owner}), f"{owner} imports {library}"


def _loaded_by(code, *arguments, **options):
    lines = run_python(
        f"{code}\nimport sys; print(*sys.modules)", *arguments, **options
    ).splitlines()
    return set(lines[-1].split())


_CLI = "import sys, t2t.cli; assert t2t.cli.main(sys.argv[1:]) == 0"


def test_help_loads_only_the_standard_library():
    code = "import t2t.cli\ntry: t2t.cli.main(['--help'])\nexcept SystemExit: pass"
    added = {name.partition(".")[0] for name in _loaded_by(code) - _loaded_by("")}
    assert added - set(sys.stdlib_module_names) == {"t2t"}


def test_clean_loads_neither_jax_nor_tensorflow(tmp_path):
    page = write_lines(tmp_path / "page.txt", ["A line."])
    assert not _loaded_by(_CLI, "clean", page, "--out", tmp_path / "out") & {"jax", "tensorflow"}


@pytest.mark.parametrize("command", [["generate"], ["translate", "--from", "en", "--to", "de"]])
def test_inference_does_not_load_tensorflow(trained_run, command):
    loaded = _loaded_by(_CLI, *command, trained_run, input="one two.\n")
    assert "jax" in loaded and not loaded & {"tensorflow", "seqio"}


def test_the_numerical_core_needs_no_data_libraries():
    loaded = _loaded_by("import t2t.training.step, t2t.training.optimizers, t2t.decoding.runner")
    assert not loaded & {"tensorflow", "seqio", "gin"}
