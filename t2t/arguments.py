"""The command line's grammar. A flag's `dest` is the gin binding that it stands for."""

import argparse
import difflib
import itertools
import sys
from collections.abc import Callable
from importlib import metadata
from typing import Any, NoReturn


class Parser(argparse.ArgumentParser):
    """Answers a mistake with one line, and a mistyped flag or command with the nearest one."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        flags = [name for action in self._actions for name in action.option_strings]
        commands = next((action.choices for action in self._actions if action.choices), None)
        for word in itertools.takewhile("--".__ne__, sys.argv[1:] if args is None else args):
            name = word.partition("=")[0]
            if commands and not word.startswith("-"):
                self._require_known("command", word, list(commands))
                break
            if name.startswith("--") and " " not in name:
                self._require_known("flag", name, flags)
        return super().parse_known_args(args, namespace)

    def _require_known(self, what: str, name: str, known: list[str]) -> None:
        if name not in known:
            nearest = [own for own in known if own.startswith(name)]
            nearest = nearest or difflib.get_close_matches(name, known, 1)
            self.error(
                f"unknown {what} {name}." + "".join(f" Did you mean {n}?" for n in nearest[:1])
            )

    def error(self, message: str) -> NoReturn:
        self.exit(
            2, f"t2t: {message.rstrip('.')}{'.' * (message[-1] != '?')} See `{self.prog} --help`.\n"
        )


def _flag(parser: Any, name: str, binding: str, metavar: str, help: str, **more: Any) -> None:
    parser.add_argument(name, dest=binding, metavar=metavar, help=help, **more)


def _switch(parser: Any, name: str, binding: str, help: str, value: bool = True) -> None:
    parser.add_argument(name, dest=binding, action="store_const", const=value, help=help)


def _model(parser: Parser) -> None:
    help = "a run folder (or RUN@best, RUN@average, RUN@STEP), a Hugging Face folder or a hub name"
    parser.add_argument("JOB.model", metavar="MODEL", help=help)


def _out(metavar: str, help: str, *, required: bool = True) -> Callable[[Parser], None]:
    return lambda parser: _flag(parser, "--out", "JOB.out", metavar, help, required=required)


def _imports(parser: Any, binding: str = "Data.imports") -> None:
    help = "a module or Python file that registers tasks or metrics"
    _flag(parser, "--import", binding, "MODULE_OR_FILE", help, action="append")


def _benchmarks(parser: Any) -> None:
    help = "a benchmark's file, a folder with such files, or TFDS's folder"
    _flag(parser, "--data", "Data.paths", "PATH", help, action="append")
    _switch(parser, "--download", "Data.download", "let TFDS fetch a benchmark that is missing")
    _imports(parser)


def _data(parser: Parser) -> None:
    group = parser.add_argument_group("data (each may repeat)")
    for name, binding, metavar, help in (
        ("--task", "Data.tasks", "NAME", "a registered task or mixture"),
        ("--pairs", "Data.pairs", "en:de=SRC,TGT", "translations: two aligned files, or a table"),
        ("--examples", "Data.examples", "PREFIX=TABLE", "inputs and targets for any other task"),
    ):
        _flag(group, name, binding, metavar, help, action="append")
    _switch(group, "--both-ways", "Data.both_ways", "add the reverse of each of --pairs")
    _benchmarks(group)
    help = "which columns of a table, by name or by number from 1"
    _flag(group, "--columns", "Data.columns", "INPUT,TARGET", help, action="append")
    _flag(group, "--encoding", "Data.encoding", "NAME", "of your files, if it is not UTF-8")
    help = "in TSV: text, or spreadsheet if they wrap cells"
    _flag(group, "--quotes", "Data.quotes", "HOW", help)


def _corpus(parser: Parser) -> None:
    _flag(parser, "--corpus", "Data.corpus", "DIR", "unlabelled text, by language")


def _training(parser: Parser) -> None:
    group = parser.add_argument_group("training")
    start, length = group.add_mutually_exclusive_group(), group.add_mutually_exclusive_group()
    _flag(start, "--model", "size", "SIZE", "tiny (the default), small, base, mt5_small, ...")
    _flag(start, "--init", "JOB.init", "MODEL", "start from this model's weights")
    _flag(length, "--steps", "Training.steps", "N", "train for this many steps", type=int)
    _flag(length, "--minutes", "Training.minutes", "M", "or for this long", type=float)
    _flag(group, "--vocab", "VocabularySettings.file", "FILE", "a vocabulary; else one is trained")
    help = "add pieces for the characters that the vocabulary lacks"
    _switch(group, "--extend-vocab", "VocabularySettings.extend", help)
    help = "validation data; else some is held out"
    _flag(group, "--valid", "Data.valid", "en:de=SRC,TGT", help, action="append")
    _flag(
        group, "--objective", "objective", "NAME", "for the corpus: span_corruption, bert, lm, ..."
    )
    help = "with --init: all, gradual, adapters or lora"
    _flag(group, "--tuning", "Tuning.method", "METHOD", help)
    help = "of the mixture: 1 is proportional; the default is 3.33"
    _flag(group, "--temperature", "Mixing.temperature", "T", help, type=float)
    _flag(group, "--seed", "Training.seed", "N", "for weights, data order and noise", type=int)
    for name, what in (("checkpoint", "saves"), ("log", "log lines"), ("validate", "validations")):
        help = f"steps between {what}"
        _flag(group, f"--{name}-every", f"Training.{name}_every", "STEPS", help, type=int)
    help = "score as it trains, and load the best checkpoint by this, such as bleu"
    _flag(group, "--best-by", "Training.best_by", "METRIC", help)
    help = "stop after N validations without a gain"
    _flag(group, "--patience", "Training.patience", "N", help, type=int)
    _hosts(parser)


def _mesh(parser: Any) -> None:
    _flag(parser, "--mesh", "Devices.mesh", "AXES", "auto, or such as fsdp=4,tensor=2")


def _hosts(parser: Parser, mesh: bool = True) -> None:
    group = parser.add_argument_group("devices and hosts")
    if mesh:
        _mesh(group)
    _flag(group, "--coordinator", "Devices.coordinator", "HOST:PORT", "the first host, or auto")
    _flag(group, "--hosts", "Devices.hosts", "N", "how many there are", type=int)
    _flag(group, "--host", "Devices.host", "K", "this one's number, from 0", type=int)


def _decoding(parser: Parser) -> None:
    group = parser.add_argument_group("decoding")
    _switch(group, "--sample", "Decoding.sample", "draw outputs at random")
    for field, metavar, kind, help in (
        ("beams", "K", int, "beam search; the default, 1, is greedy"),
        ("length_penalty", "A", float, "T5's length penalty for beams (0.6)"),
        ("n_best", "N", int, "outputs for each input, with --json"),
        ("min_length", "N", int, "fewest output tokens"),
        ("max_length", "N", int, "most output tokens; by default it follows the input"),
        ("max_input_length", "N", int, "longer inputs are cut and counted (2048)"),
        ("no_repeat_ngram", "N", int, "never repeat a run of N tokens"),
        ("temperature", "T", float, "for --sample"),
        ("top_k", "K", int, "sample among the K likeliest tokens"),
        ("top_p", "P", float, "sample among the likeliest tokens that reach this probability"),
        ("seed", "N", int, "for --sample"),
        ("mbr", "N", int, "draw N samples, and take the one most like the others by chrF"),
        ("knn", "STORE", str, "let the neighbours in a store from `t2t index` vote"),
        ("batch_size", "N", int, "inputs decoded at once"),
    ):
        _flag(group, f"--{field.replace('_', '-')}", f"Decoding.{field}", metavar, help, type=kind)
    _flag(group, "--dtype", "JOB.dtype", "TYPE", "float32 (the default) or bfloat16")
    _mesh(group)


def _zero_shot(parser: Parser) -> None:
    _switch(parser, "--zero-shot", "JOB.zero_shot", "allow a direction that was never trained")


def _clean(parser: Parser) -> None:
    help = "WET, WARC, HTML, JSON lines, Parquet or text: files, folders, patterns or URLs"
    parser.add_argument("JOB.inputs", metavar="INPUT", nargs="+", help=help)
    help = "keep only these languages"
    _flag(parser, "--languages", "JOB.languages", "de,zh", help, type=lambda text: text.split(","))
    _flag(parser, "--rules", "Rules.name", "NAME", "default, c4 or mc4")
    help = "word lists, named for their languages; may repeat"
    _flag(parser, "--bad-words", "Rules.bad_words", "PATH", help, action="append")
    _switch(parser, "--mask-contacts", "Rules.mask_contacts", "mask e-mail addresses and phones")
    _switch(parser, "--trust-labels", "Rules.trust_labels", "keep the languages that inputs state")
    help = "drop pages that quote this task or text file; may repeat"
    _flag(parser, "--decontaminate", "JOB.decontaminate", "TASK", help, action="append")
    _flag(parser, "--data", "JOB.paths", "PATH", "where those tasks' data is", action="append")
    _imports(parser, "JOB.imports")
    _flag(parser, "--workers", "JOB.workers", "N", "processes; by default one a core", type=int)
    _flag(parser, "--scheduler", "JOB.scheduler", "ADDRESS", "run on this Dask cluster instead")


def _vocab(parser: Parser) -> None:
    _flag(parser, "--size", "VocabularySettings.size", "N", "pieces, sentinels aside", type=int)
    help = "for sampling languages (3.33)"
    _flag(parser, "--temperature", "VocabularySettings.temperature", "T", help, type=float)


def _run(parser: Parser) -> None:
    parser.add_argument("files", metavar="FILE.gin", nargs="+", help="one of them sets JOB")


def _metrics(parser: Parser, help: str) -> None:
    _flag(parser, "--metric", "JOB.metrics", "NAME", f"{help}; may repeat", action="append")


def _own_objective(parser: Parser) -> None:
    _flag(parser, "--objective", "objective", "NAME", "for a corpus; by default the run's own")


def _evaluate(parser: Parser) -> None:
    _flag(parser, "--split", "JOB.split", "S", "of registered tasks: validation, or else test")
    _flag(parser, "--limit", "JOB.limit", "N", "score only the first N examples", type=int)
    _flag(parser, "--against", "JOB.against", "MODEL", "compare with this model")
    _own_objective(parser)
    _switch(parser, "--matrix", "JOB.matrix", "every direction among the data's languages")
    _metrics(parser, "beside each task's own, such as perplexity")
    _flag(parser, "--out", "JOB.out", "DIR", "for predictions and scores")
    _hosts(parser, mesh=False)


def _score(parser: Parser) -> None:
    parser.add_argument("JOB.hypotheses", metavar="HYPOTHESES", help="an output on each line")
    parser.add_argument("JOB.references", metavar="REFERENCES", help="as many lines")
    _flag(parser, "--language", "JOB.language", "LANGUAGE", "of the references")
    _flag(parser, "--against", "JOB.against", "HYPOTHESES", "compare with these outputs")
    _flag(parser, "--encoding", "JOB.encoding", "NAME", "of the files, if it is not UTF-8")
    _metrics(parser, "instead of the usual ones")
    _imports(parser, "JOB.imports")


def _tasks(parser: Parser) -> None:
    parser.add_argument("JOB.name", metavar="NAME", nargs="?", help="show this task or mixture")
    _flag(parser, "--task", "Data.tasks", "NAME", "the same; may repeat", action="append")


def _inspect(parser: Parser) -> None:
    help = "pretrain or finetune; by default pretrain if there is a corpus"
    _flag(parser, "--as", "JOB.command", "COMMAND", help)
    _switch(
        parser, "--no-measure", "JOB.measure", "leave out memory and time, which compile", False
    )


def _report(parser: Parser) -> None:
    parser.add_argument("JOB.runs", metavar="RUN", nargs="+", help="several are overlaid")
    _switch(parser, "--no-outputs", "JOB.outputs", "do not load the models to try them", False)


def _direction(parser: Parser) -> None:
    _flag(parser, "--from", "JOB.source", "LANGUAGE", "such as en", required=True)
    _flag(parser, "--to", "JOB.target", "LANGUAGE", "such as de", required=True)


def _backtranslate(parser: Parser) -> None:
    _flag(parser, "--text", "JOB.text", "FILE", "instead of standard input")
    _flag(parser, "--encoding", "JOB.encoding", "NAME", "of the text, if it is not UTF-8")
    _switch(parser, "--tag", "Synthetic.tagged", "start each made sentence with [BT]")
    _switch(parser, "--noise", "Synthetic.noised", "drop, blank and move some of its words")


def _index(parser: Parser) -> None:
    help = "to tune the weight and temperature on; else some is held out"
    _flag(parser, "--valid", "Data.valid", "en:de=SRC,TGT", help, action="append")
    _flag(parser, "--neighbours", "JOB.neighbours", "K", "64, or 256 for a corpus", type=int)


def _probe(parser: Parser) -> None:
    _flag(parser, "--facts", "JOB.facts", "DIR", "RELATION.jsonl, as in LAMA", required=True)
    help = "LAMA's relations.jsonl, or ParaRel's folder, which adds consistency"
    _flag(parser, "--patterns", "JOB.patterns", "PATH", help, required=True)
    help = "LPAQA's prompts to choose among; may repeat"
    _flag(parser, "--prompts", "JOB.prompts", "DIR", help, action="append")
    help = "add prompts by a round trip through this model's translations"
    _flag(parser, "--paraphraser", "JOB.paraphraser", "MODEL", help)
    _flag(parser, "--limit", "JOB.limit", "N", "facts of each relation to score", type=int)


def _memorization(parser: Parser) -> None:
    _flag(parser, "--corpus", "Data.corpus", "DIR", "what the model was trained on", required=True)
    _flag(parser, "--encoding", "Data.encoding", "NAME", "of its files, if it is not UTF-8")
    _flag(parser, "--samples", "JOB.samples", "N", "how many to draw (2000)", type=int)
    _flag(parser, "--length", "JOB.length", "N", "tokens in each (64)", type=int)
    _flag(parser, "--smaller", "JOB.smaller", "MODEL", "also rank by the ratio to this model")
    _flag(parser, "--seed", "JOB.seed", "N", "for prompts and samples", type=int)


def _translate(parser: Parser) -> None:
    _switch(parser, "--no-split", "JOB.split", "take each line whole, not by sentence", False)


_RUN = _out("RUN", "the run's folder; the same command resumes it")

# Name: the job, what it does, an example, and its arguments.
_COMMANDS: dict[str, tuple[str | None, str, str, list[Callable[[Parser], None]]]] = {
    "demo": (
        "Demo",
        "run the whole pipeline on text from installed packages",
        "--out t2t-demo",
        [_out("DIR", "where to work (t2t-demo)", required=False)],
    ),
    "clean": (
        "Clean",
        "turn a crawl into a corpus, by language",
        "crawl/*.warc.wet.gz --out corpus --languages de,zh",
        [_clean, _out("DIR", "a new folder for the corpus")],
    ),
    "vocab": (
        "TrainVocabulary",
        "train a SentencePiece vocabulary",
        "--corpus corpus --size 32000 --out vocabulary.model",
        [_corpus, _data, _vocab, _out("FILE", "the vocabulary to write")],
    ),
    "pretrain": (
        "Pretrain",
        "pre-train on a corpus",
        "--corpus corpus --model tiny --minutes 10 --out runs/pre",
        [_corpus, _RUN, _data, _training],
    ),
    "finetune": (
        "Finetune",
        "train on translations and other tasks",
        "--pairs en:de=train.en,train.de --minutes 5 --out runs/de",
        [_corpus, _RUN, _data, _training],
    ),
    "inspect": (
        "Inspect",
        "show what a training job would do with your data",
        "--pairs en:de=train.en,train.de --init google-t5/t5-small",
        [_corpus, _out("RUN", "not used", required=False), _inspect, _data, _training],
    ),
    "run": (
        None,
        "run the job that gin files describe",
        "runs/de/config.gin --out runs/again",
        [_run, _corpus, _out("DIR", "where the job writes", required=False), _data, _training],
    ),
    "evaluate": (
        "Evaluate",
        "score a model",
        "google-t5/t5-small --task glue --data glue_data",
        [_model, _corpus, _data, _evaluate, _zero_shot, _decoding],
    ),
    "score": (
        "Score",
        "score a file of outputs",
        "output.zh reference.zh --language zh",
        [_score],
    ),
    "generate": (
        "Generate",
        "answer each line of standard input",
        "runs/qa < questions.txt",
        [_model, _decoding],
    ),
    "translate": (
        "Translate",
        "translate each line of standard input",
        "runs/de --from en --to de --beams 4 < text.en",
        [_model, _direction, _translate, _zero_shot, _decoding],
    ),
    "backtranslate": (
        "Backtranslate",
        "turn monolingual text into pairs to train the other direction on",
        "runs/de-en --from de --to en --beams 4 --tag --out made.tsv < text.de",
        [
            _model,
            _direction,
            _out("TABLE", ".tsv, .csv or .jsonl; the same command resumes it"),
            _backtranslate,
            _zero_shot,
            _decoding,
        ],
    ),
    "index": (
        "Index",
        "build a datastore for --knn",
        "google-t5/t5-small --pairs en:de=train.en,train.de --out store",
        [_model, _corpus, _data, _index, _own_objective, _out("STORE", "a new folder"), _mesh],
    ),
    "probe": (
        "Probe",
        "measure which facts a model knows",
        "google-t5/t5-small --facts TREx --patterns relations.jsonl",
        [_model, _probe, _mesh],
    ),
    "memorization": (
        "Memorization",
        "find training text that a model gives back word for word",
        "runs/pre --corpus corpus",
        [_model, _memorization, _own_objective, _mesh],
    ),
    "export": (
        "Export",
        "write a model for transformers and CTranslate2",
        "runs/de --out exported",
        [_model, _out("DIR", "a new folder")],
    ),
    "trim": (
        "Trim",
        "cut a model's vocabulary down to what your data needs",
        "google/mt5-small --pairs en:de=train.en,train.de --out runs/trimmed",
        [_model, _corpus, _data, _out("RUN", "a new folder")],
    ),
    "report": (
        "Report",
        "write an HTML page about runs",
        "runs/de runs/de-small --out report.html",
        [_report, _out("FILE.html", "the page to write")],
    ),
    "tasks": (
        "ListTasks",
        "list the registered tasks and mixtures, or show one",
        "glue_rte --data glue_data",
        [_tasks, _benchmarks],
    ),
}


def make_parser() -> Parser:
    parser = Parser(prog="t2t", description="Multilingual text-to-text training.")
    parser.add_argument("--version", action="version", version=metadata.version("t2t"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (job, summary, example, adders) in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example:\n  t2t {name} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        command.set_defaults(job=job)
        for add in adders:
            add(command)
        command.add_argument("--json", action="store_true", help="print one JSON object")
        _flag(command, "--config", "configs", "FILE.gin", "more settings", action="append")
        _flag(
            command, "--set", "bindings", "BINDING", "such as Training.dropout=0.1", action="append"
        )
    return parser
