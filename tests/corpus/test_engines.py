import contextlib
import os
import signal
import subprocess
import sys
import time

import pytest

import t2t
from corpus_support import clean, prose, write_pages
from support import cli_error
from t2t import storage
from t2t.corpus import inputs, pipeline, stages


@pytest.fixture
def crawl(tmp_path, monkeypatch):
    """Twenty parcels, with copies across them, and several partitions of keys."""
    monkeypatch.setattr(inputs, "PARCEL_BYTES", 1000)
    monkeypatch.setattr(pipeline, "PARTITION_BYTES", 20_000)
    for file in range(20):
        pages = [
            prose(n % 350, chinese=n % 7 == 0) + prose(n // 3, 1)
            for n in range(20 * file, 20 * file + 20)
        ]
        write_pages(tmp_path / "crawl" / f"{file:02}.jsonl", pages * (10 if file == 3 else 1))
    return tmp_path / "crawl"


def _bytes(folder):
    return {parts: path.read_bytes() for path, parts in storage.files_under(folder)}


def test_workers_change_no_byte(crawl, tmp_path):
    kept, _ = clean(crawl, out=tmp_path / "one")
    clean(crawl, out=tmp_path / "two", workers=2)
    assert len(kept) > 250 and _bytes(tmp_path / "one") == _bytes(tmp_path / "two")
    assert not list((tmp_path / "two").glob(".*"))


def test_a_rerun_does_only_the_rest(crawl, tmp_path, monkeypatch, messages):
    clean(crawl, out=tmp_path / "whole")
    calls, real = [], stages.Job.cleaner

    def dies_once(job):
        calls.append(job)
        if len(calls) == 12:
            raise KeyboardInterrupt
        return real(job)

    monkeypatch.setattr(stages.Job, "cleaner", dies_once)
    with pytest.raises(KeyboardInterrupt):
        clean(crawl, out=tmp_path / "out")
    assert "not finished" in cli_error(
        "vocab", "--corpus", tmp_path / "out", "--out", tmp_path / "v"
    )
    clean(crawl, out=tmp_path / "out")
    assert "Filtering: 11 of 20 were done before." in messages
    assert _bytes(tmp_path / "out") == _bytes(tmp_path / "whole")


def test_a_rerun_with_other_settings_keeps_nothing_stale(crawl, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("t2t.corpus.report.dataset_card", lambda _: 1 / 0)
        clean(crawl, out=tmp_path / "out")
    (notes := tmp_path / "out" / "notes.txt").write_text("mine")
    for name in ("out", "fresh"):
        clean(crawl, out=tmp_path / name, languages=["zh"])
    notes.unlink()
    assert _bytes(tmp_path / "out") == _bytes(tmp_path / "fresh")


def test_dask_gives_the_same_bytes_although_a_worker_is_killed(crawl, tmp_path):
    from distributed import Client

    marker, address = tmp_path / "killed", tmp_path / "scheduler.json"

    def kills_one_worker(text):
        if "DASK_TEST_WORKER" in os.environ and len(text) % 50 == 0:
            with contextlib.suppress(FileExistsError):
                marker.touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)

    def start(program, *more):
        flags = ["--scheduler-file", address, "--host", "127.0.0.1", "--no-dashboard", *more]
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *flags]
        process = subprocess.Popen(command, env=os.environ | {"DASK_TEST_WORKER": "1"})
        stack.callback(process.wait)
        stack.callback(process.kill)
        return process

    rules = {"more_pages": [kills_one_worker]}
    with contextlib.ExitStack() as stack:
        start("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")
        workers = [start("worker", "--no-nanny", "--nthreads", "1") for _ in range(2)]
        with Client(scheduler_file=address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            clean(
                crawl,
                out=tmp_path / "dask",
                rules=rules,
                workers=None,
                scheduler=client.scheduler.address,
            )
        time.sleep(0.1)
        assert {worker.poll() for worker in workers} == {None, -signal.SIGKILL}
    clean(crawl, out=tmp_path / "local", rules=rules)
    assert _bytes(tmp_path / "dask") == _bytes(tmp_path / "local")


def test_a_crawl_and_its_corpus_may_be_on_an_object_store(crawl, tmp_path, bucket):
    for path in sorted(crawl.iterdir())[:4]:
        (storage.as_path(bucket) / "crawl" / path.name).write_bytes(path.read_bytes())
    t2t.Clean(inputs=[f"{bucket}/crawl/*.jsonl"], out=f"{bucket}/corpus", workers=1).run()
    clean(crawl / "0[0-3].jsonl", out=tmp_path / "local")
    assert _bytes(storage.as_path(f"{bucket}/corpus")) == _bytes(tmp_path / "local")
    assert [task.name for task in t2t.Data(corpus=f"{bucket}/corpus").all_tasks()] == ["en", "zh"]


def test_a_corpus_loads_with_tensorflow_datasets(crawl, tmp_path):
    from t2t.tasks import corpus_as_tfds

    kept, _ = clean(crawl, out=tmp_path / "out")
    splits = corpus_as_tfds(tmp_path / "out", tmp_path / "tfds").as_dataset()
    texts = [row["text"].decode() for own in splits.values() for row in own.as_numpy_iterator()]
    assert set(splits) == {"en", "zh"} and sorted(texts) == sorted(kept)
