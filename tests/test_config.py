import math
import time

import jax
import pytest

import t2t
from support import ROOT, cli_error, write_lines
from t2t import console
from t2t.arguments import make_parser
from t2t.config import build_job, model_file
from t2t.gin_text import HEADER, bindings, gin_text, literal
from t2t.models.weights import param_shapes


def _model(size):
    return build_job("Pretrain", [model_file(size)], {"JOB.out": "unused"}).model


@pytest.mark.parametrize(
    ("size", "parameters"),
    [
        ("t5_small", 60_506_624),
        ("t5_base", 222_903_552),
        ("small", 76_961_152),
        ("t5_1_1_base", 247_577_856),
        ("mt5-small", 300_176_768),
        ("byt5_small", 299_637_760),
    ],
)
def test_sizes_have_the_published_parameter_counts(size, parameters):
    assert sum(x.size for x in jax.tree.leaves(param_shapes(_model(size)))) == parameters


def test_every_built_in_file_builds():
    assert _model("tiny") == t2t.ModelConfig()
    for path in ROOT.glob("gin_configs/models/*.gin"):
        assert path.stem == "tiny" or _model(path.stem) != t2t.ModelConfig()
    for path in ROOT.glob("gin_configs/runs/*.gin"):
        assert build_job(None, [f"runs/{path.name}"], {"JOB.out": "here"}).out == "here"


def test_a_written_job_reads_back_with_its_text_as_text(tmp_path):
    job = t2t.Finetune(
        out='it\'s "@t2t.Demo()" %JOB\nimport os # 日本語\\',
        objective=t2t.SpanCorruption(mean_span_length=8.0),
        data=t2t.Data(pairs=["en:de=a,b"]),
        mixing=t2t.Mixing(max_epochs=math.inf),
        training=t2t.Training(steps=7, packing=False),
    )
    again = build_job(None, [str(write_lines(tmp_path / "job.gin", [gin_text(job)]))])
    assert type(again) is t2t.Finetune and again.out == job.out
    assert {k: literal(v) for k, v in bindings(again).items()} == {
        k: literal(v) for k, v in bindings(job).items()
    }


def test_bindings_beat_flags_and_flags_beat_files(tmp_path):
    lines = [
        HEADER,
        "t2t.Training.seed = 1",
        "t2t.Training.steps = 1",
        "t2t.Training.log_every = 1",
    ]
    flags = {"JOB.out": "x", "Training.steps": 2, "Training.log_every": 2}
    path = write_lines(tmp_path / "a.gin", lines)
    training = build_job("Finetune", [str(path)], flags, ["Training.log_every=3"]).training
    assert (training.seed, training.steps, training.log_every) == (1, 2, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "Training.dropuot=0.1"], "dropout"),
        (["--set", "Trainig.dropout=0.1"], "Training"),
        (["--set", "Training.steps='many'"], "Training.steps takes int"),
        (["--set", "Optimizer.name=adamw"], "needs quotes"),
        (["--set", "ModelConfig.dtype='float16'"], "Use bfloat16"),
        (["--model", "tinny"], "tiny"),
        (["--temperature", "0.3"], "1/alpha"),
        (["--steps", "0"], "must be above 0"),
        (["--config", "missing.gin"], "no such gin file"),
        (["--objective", "spans"], "span_corruption"),
    ],
)
def test_mistakes_get_one_clear_message(tmp_path, arguments, message):
    assert message in cli_error("finetune", "--out", tmp_path / "run", *arguments)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["finetnue"], "Did you mean finetune?"),
        (["translate", "m", "--beam=4"], "Did you mean --beams?"),
        (["pretrain", "--corups", "x"], "Did you mean --corpus?"),
        (["clean", "x"], "required: --out. See `t2t clean --help`."),
    ],
)
def test_a_mistyped_word_gets_the_nearest_one(arguments, advice):
    assert advice in cli_error(*arguments, status=2)


def test_each_help_has_an_example_that_parses():
    parser = make_parser()
    commands = next(action.choices for action in parser._actions if action.choices)
    assert len(commands) >= 15
    for name, command in commands.items():
        program, *example = command.epilog.splitlines()[1].partition("<")[0].split()
        assert [program, example[0]] == ["t2t", name] and parser.parse_args(example)


def test_long_work_gives_plain_lines_where_there_is_no_terminal(monkeypatch, messages):
    monkeypatch.setattr(console, "SECONDS_BETWEEN_PLAIN_LINES", 0.01)
    for _ in console.progress(range(3), desc="Working", total=3):
        time.sleep(0.02)
    assert messages[0].startswith("Working: 1 of 3") and "\r" not in "".join(messages)
