import logging
import os
import uuid

import pytest

# Before any library starts: no test may look for a cloud's metadata server.
os.environ.setdefault("NO_GCE_CHECK", "true")
os.environ.setdefault("TPU_SKIP_MDS_QUERY", "1")
# The models here are tiny, so compiling them is most of the time. This makes it three times faster.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false"
)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    os.environ["T2T_CACHE"] = str(folder)
    # pytest-xdist gives each worker a folder of its own inside the session's.
    base = tmp_path_factory.getbasetemp()
    compiled = str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "compiled")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = compiled
    import jax

    jax.config.update("jax_compilation_cache_dir", compiled)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


@pytest.fixture
def messages():
    """What t2t has told the user so far."""
    from t2t.console import log

    found = []
    handler = logging.Handler()
    handler.emit = lambda record: found.append(record.getMessage())
    log.addHandler(handler)
    yield found
    log.removeHandler(handler)


@pytest.fixture(scope="session")
def vocabulary():
    from support import MANY_SCRIPTS, number_pairs, text_task
    from t2t.data.vocabulary_training import VocabularySettings, train_vocabulary

    pairs = number_pairs("de") + [(text, text) for text in MANY_SCRIPTS] * 5
    return train_vocabulary([text_task("sample", pairs)], VocabularySettings(size=700))


@pytest.fixture(scope="session")
def number_files(tmp_path_factory):
    from support import number_pairs, write_lines

    folder = tmp_path_factory.mktemp("numbers")
    for language in ("de", "ru"):
        english, other = zip(*number_pairs(language), strict=True)
        write_lines(folder / "text.en", english)
        write_lines(folder / f"text.{language}", other)
    return folder


@pytest.fixture(scope="session")
def trained_run(number_files, tmp_path_factory):
    """A real model that translates number words from English to German and Russian."""
    from support import SMALL_MODEL, pairs_flag, run_cli

    run = tmp_path_factory.mktemp("trained") / "run"
    pairs = [*pairs_flag(number_files, "de"), *pairs_flag(number_files, "ru")]
    run_cli("finetune", *pairs, *SMALL_MODEL, "--steps", 400, "--out", run)
    return run


@pytest.fixture(scope="session")
def store():
    """A stand-in for S3 on loopback, which this process and its children use."""
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", "http://{}:{}".format(*server.get_host_and_port()))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "test")
        yield
    server.stop()


@pytest.fixture
def bucket(store):
    import s3fs

    name = f"s3://test-{uuid.uuid4().hex}"
    s3fs.S3FileSystem().mkdir(name)
    return name


@pytest.fixture
def command(tmp_path, number_files):
    """Span corruption in two languages mixed with translation, with packing and dropout."""
    from training_support import mixed_command

    return mixed_command(tmp_path, number_files)
