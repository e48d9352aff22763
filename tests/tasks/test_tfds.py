"""TFDS's own builders prepare real folders here, from local files instead of their downloads."""

import json
from unittest import mock

import pytest
import tensorflow_datasets as tfds
from etils import epath

import t2t
from benchmark_files import SAMPLES, write_samples
from support import write_lines
from t2t.data.origins import Place
from t2t.jobs.plugins import load_tasks
from t2t.seqio_bridge import registry


def _builder(name, **more):
    dataset, _, config = name.partition("/")
    return tfds.builder_cls(dataset)(config=config or None, **more)


def _prepare(name, split, data_dir, examples):
    """`examples` is given the builder's own reading function."""
    builder = _builder(name, data_dir=data_dir)
    made = list(examples(builder._generate_examples))
    with mock.patch.object(type(builder), "_split_generators", lambda *_: {split: iter(made)}):
        builder.download_and_prepare(
            download_config=tfds.download.DownloadConfig(try_download_gcs=False)
        )


def _task(name):
    load_tasks([])
    return registry.look_up(name)[0].tasks[0]


@pytest.mark.parametrize("name", sorted(set(SAMPLES) - {"open_entity", "cnn_dailymail"}))
def test_a_prepared_folder_gives_the_same_examples_as_the_files(name, tmp_path):
    files, task = write_samples(tmp_path / "files"), _task(name)
    split = next(s for s in ("validation", "test", "train") if s in task.origins)
    library, file = task.origins[split].library, epath.Path(files / SAMPLES[name][0])
    more = ["dev"] if "glue" in name else []
    _prepare(library.name, library.split, tmp_path / "tfds", lambda read: read(file, *more))
    found = [
        sorted(task.located(Place((folder,))).cases(split)) for folder in (files, tmp_path / "tfds")
    ]
    assert found[0] and found[0] == found[1]


_PAGE = {"url": "", "content-type": "", "content-length": "", "timestamp": "", "text": "Text."}
_SCHEMA = {
    "text": "Al paid Bo for his work.",
    "pronoun_text": "his",
    "pronoun_start": 15,
    "pronoun_end": 18,
    "label": 1,
    "idx": 0,
    **{f"option{n}{end}": o for n, o in ((1, "Al"), (2, "Bo")) for end in ("", "_normalized")},
}


@pytest.mark.parametrize(
    ("name", "split", "row", "record"),
    [
        (
            "cnn_dailymail",
            "test",
            {"article": "Long.", "highlights": "Short.", "publisher": "", "id": ""},
            ("summarize: Long.", "Short."),
        ),
        ("wmt16_ro_en", "train", {"en": "Yes.", "ro": "Da."}, ("Da.", "Yes.")),
        (
            "wsc273",
            "test",
            _SCHEMA,
            ("Al paid Bo for Al's / Al paid Bo for Bo's work.", "Al paid Bo for Bo's"),
        ),
        ("mc4_he", "validation", _PAGE, ("Text.",)),
    ],
)
def test_sets_that_tfds_builds_from_many_downloads(name, split, row, record, tmp_path):
    task = _task(name)
    library = task.origins[split].library
    _prepare(library.name, library.split, tmp_path, lambda _: [(0, row)])
    assert list(task.located(Place((tmp_path,))).records(split)) == [record]


def test_every_set_and_label_name_is_tfdss_own(tmp_path):
    load_tasks([])
    libraries = {
        origin.library.name: task
        for task in registry.all_tasks()
        for origin in getattr(task, "origins", {}).values()
        if origin.library
    }
    assert len(libraries) > 100
    for name, task in libraries.items():
        dataset, _, config = name.partition("/")
        assert not config or config in tfds.builder_cls(dataset).builder_configs
        if task.labels and not task.name.startswith("xnli") and task.name != "glue_stsb":
            assert _builder(name, data_dir=tmp_path).info.features["label"].names == list(
                task.labels
            )


def test_only_download_downloads(tmp_path):
    file = write_lines(tmp_path / "rows.tsv", ["sentence\tlabel", "fun\t1"])

    def download(builder):
        with mock.patch.object(type(builder), "download_and_prepare", real):
            _prepare(
                "glue/sst2", "validation", builder.data_dir_root, lambda read: read(file, "dev")
            )

    real = tfds.core.DatasetBuilder.download_and_prepare
    (folder := tmp_path / "tfds").mkdir()
    settings = {"tasks": ["glue_sst2"], "paths": [str(folder)]}
    with mock.patch.object(tfds.builder_cls("glue"), "download_and_prepare", download):
        with pytest.raises(t2t.UserError, match="--download"):
            t2t.Data(**settings).for_scoring(None)
        [(task, split)] = t2t.Data(**settings, download=True).for_scoring(None)
    assert list(task.records(split)) == [("sst2 sentence: fun", "positive")]

    [features] = folder.glob("glue/sst2/*/features.json")
    features.write_text(json.dumps({"pythonClassName": "elsewhere.Feature"}))
    with pytest.raises(t2t.UserError, match="needs code"):
        list(task.records(split))
