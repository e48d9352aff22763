"""Data and short cuts that several tests share. The sample texts are model-written."""

import contextlib
import io
import random
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

from t2t.batch import Batch
from t2t.cli import main
from t2t.data.sources import Generated
from t2t.data.tasks import TextTask
from t2t.models.config import ModelConfig
from t2t.models.transformer import Transformer, output_logits
from t2t.models.weights import param_shapes
from t2t.stored_model import ModelInfo, StoredModel
from t2t.vocabulary import ByteVocabulary

ROOT = Path(__file__).parents[1]

MANY_SCRIPTS = [
    "The river rose overnight, and the bridge was closed until noon.",
    "Der Fluss stieg über Nacht, und die Brücke blieb bis Mittag gesperrt.",
    "Ночью река поднялась, и мост закрыли до полудня.",
    "河水一夜之间上涨，大桥一直封闭到中午。",
    "川は一晩で増水し、橋は正午まで通行止めになった。",
    "रात भर में नदी चढ़ आई और पुल दोपहर तक बंद रहा।",
    "ارتفع النهر خلال الليل وأُغلق الجسر حتى الظهر.",
    "رودخانه شب‌هنگام بالا آمد و پل تا ظهر بسته می‌ماند.",
    "แม่น้ำเอ่อล้นขึ้นในชั่วข้ามคืน และสะพานถูกปิดจนถึงเวลาเที่ยงวัน",
    "밤사이 강물이 불어나 다리가 정오까지 통제되었다.",
    "ወንዙ በአንድ ሌሊት ሞላ፣ ድልድዩም እስከ ቀትር ተዘጋ።",
]
AWKWARD_TEXTS = [
    "",
    " ",
    "  two  spaces   and more  ",
    "tab\there\r\nand\n\nlines\n",
    "no\u00a0break\u202fnarrow\u3000wide\u2028line",
    "ｆｕｌｌ ﬁ ① x² e\u0301 é",
    "👩\u200d👩\u200d👧 می\u200cخواهم क्\u200dष",
    "\ufeffmark \0 nul \x7f \ufffd",
    "<0x41> 𓀀 a.... b......",
]

FAMILIES = {
    "t5": {"activation": "relu", "gated": False, "tied_output": True},
    "tiny": {"tied_output": True},
    "t5 1.1": {"tied_output": False},
    "umt5": {"tied_output": False, "position_bias_per_layer": True},
    "byt5": {"tied_output": False, "encoder_layers": 3, "decoder_layers": 1},
}

_WORDS = {
    "en": "zero one two three four five six seven eight nine",
    "de": "null eins zwei drei vier fünf sechs sieben acht neun",
    "ru": "ноль один два три четыре пять шесть семь восемь девять",
}
_SMALL = {
    "d_model": 32,
    "d_ff": 64,
    "d_kv": 16,
    "heads": 2,
    "encoder_layers": 1,
    "decoder_layers": 1,
}
SMALL_MODEL = [part for k, v in _SMALL.items() for part in ("--set", f"ModelConfig.{k}={v}")]


def set_flags(owner, **settings):
    return [part for k, v in settings.items() for part in ("--set", f"{owner}.{k}={v!r}")]


def shared_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs the data set {name}")
    return path


def number_pairs(language, count=1500):
    """Such as ("two one nine.", "zwei eins neun.")."""
    rng = random.Random(0)
    numbers = dict.fromkeys(tuple(rng.sample(range(10), rng.randint(2, 4))) for _ in range(count))
    return [
        tuple(
            " ".join(_WORDS[tag].split()[digit] for digit in digits) + "."
            for tag in ("en", language)
        )
        for digits in numbers
    ]


def text_task(name, records, **fields):
    return TextTask(name=name, splits={"train": [Generated(lambda: records, name)]}, **fields)


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def pairs_flag(folder, language):
    return ["--pairs", f"en:{language}={folder / 'text.en'},{folder / f'text.{language}'}"]


def toy_config(**changes):
    """Odd sizes, so that no two axes can be confused."""
    sizes = {"vocab_size": 50, "d_model": 12, "d_ff": 20, "d_kv": 5, "heads": 3}
    return ModelConfig(**{**sizes, "encoder_layers": 2, "decoder_layers": 2, **changes})


def random_params(config, seed=0):
    """Unlike fresh weights, no two norms or position tables are alike."""
    rng = np.random.default_rng(seed)

    def draw(path, shape):
        values = rng.standard_normal(shape.shape, np.float32)
        name = path[-1].key
        return (
            1 + values / 4
            if name == "scale"
            else values * shape.shape[0] ** -0.5
            if name == "kernel"
            else values
        )

    return jax.tree.map_with_path(draw, param_shapes(config))


def random_model(family, vocabulary):
    vocabulary = ByteVocabulary() if family == "byt5" else vocabulary
    config = toy_config(vocab_size=vocabulary.embedding_rows, **FAMILIES[family])
    info = ModelInfo(config=config, vocabulary=vocabulary, directions=None)
    return StoredModel(info, random_params(config))


def teacher_forced_logits(config, params, inputs, targets):
    batch = Batch(inputs, inputs > 0, targets, targets > 0)
    return np.asarray(output_logits(*jax.jit(Transformer(config).apply)({"params": params}, batch)))


def logits_of(stored, inputs, targets):
    return teacher_forced_logits(stored.info.config, stored.params, inputs, targets)


def _call_cli(arguments, stdin):
    out, err = io.StringIO(), io.StringIO()
    typed = io.TextIOWrapper(io.BytesIO(stdin if isinstance(stdin, bytes) else stdin.encode()))
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        mock.patch("sys.stdin", typed),
    ):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
    return status, out.getvalue(), err.getvalue()


def run_cli(*arguments, stdin=""):
    """The standard output of a command that must succeed."""
    status, out, err = _call_cli(arguments, stdin)
    assert status == 0, err
    return out


def cli_error(*arguments, stdin="", status=1):
    """The message of a command that must fail."""
    found, _, err = _call_cli(arguments, stdin)
    assert found == status, err
    return err[err.index("t2t: ") :]


def run_python(code, *arguments, **options):
    """In a process of its own."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout
