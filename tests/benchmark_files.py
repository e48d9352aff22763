"""Small model-written files in each benchmark's own layout."""

import json

from support import write_lines


def _tsv(*rows):
    return ["\t".join(row.split("|")) for row in rows]


def _json(*rows):
    return [json.dumps(row) for row in rows]


def _squad(*names):
    questions = [
        {"id": name, "question": "Who «ran»?", "answers": [{"text": "J. Doe", "answer_start": 0}]}
        for name in names
    ]
    return _json({"data": [{"paragraphs": [{"context": "J. Doe ran.", "qas": questions}]}]})


_MNLI = _tsv("index|sentence1|sentence2|gold_label", '0|It "rains.|It is dry.|contradiction')
_PAWS = _tsv("id|sentence1|sentence2|label", '1|"Er sagte ""ja"" ."|Ja .|1')
_PAIR = {"premise": "P.", "hypothesis": "H", "idx": 0}
_ANSWERS = [{"text": "a", "idx": 0, "label": 1}, {"text": "<b>b</b>", "idx": 1, "label": 0}]
_MULTIRC = {
    "text": "One.<br>Two.",
    "questions": [{"question": "Q?", "idx": 0, "answers": _ANSWERS}],
}
_RECORD = {
    "text": "Bo met Al\n@highlight\nThey talked.\n@highlight\nEnd",
    "entities": [{"start": 0, "end": 1}, {"start": 7, "end": 8}],
}
_QUERY = {"query": "@placeholder left", "idx": 0, "answers": [{"text": "Bo"}, {"text": "Al"}]}
_SPANS = {"span1_index": 0, "span2_index": 4, "span1_text": "the cat", "span2_text": "it"}
_MENTION = _json([{"sent": "See Oslo now", "start": 4, "end": 8, "labels": ["place", "city"]}])
_XNLI = [
    "language|gold_label|sentence1|sentence2|pairID",
    *(f"{own}|neutral|P|H|1" for own in "ar bg el en es fr hi ru sw th tr ur vi zh".split()),
    "de|neutral|Q|I|1",
]

# Task: the file of its first split to be scored, that file's lines, its first input and references.
SAMPLES = {
    "glue_cola": (
        "CoLA/dev.tsv",
        _tsv("x|0|*|Ran he."),
        "cola sentence: Ran he.",
        ["unacceptable"],
    ),
    "glue_sst2": (
        "SST-2/dev.tsv",
        _tsv("sentence|label", "fun |1"),
        "sst2 sentence: fun ",
        ["positive"],
    ),
    "glue_qqp": (
        "QQP/dev.tsv",
        _tsv("id|question1|question2|is_duplicate", "0|A?|B?|1"),
        "qqp question1: A? question2: B?",
        ["duplicate"],
    ),
    "glue_stsb": (
        "STS-B/dev.tsv",
        _tsv("sentence1|sentence2|score", "A|B|2.500"),
        "stsb sentence1: A sentence2: B",
        ["2.4"],
    ),
    "glue_mnli": (
        "MNLI/dev_matched.tsv",
        _MNLI,
        'mnli hypothesis: It is dry. premise: It "rains.',
        ["contradiction"],
    ),
    "glue_wnli": (
        "WNLI/dev.tsv",
        _tsv("sentence1|sentence2|label", "A cat saw a dog. It barked.|The dog barked.|1"),
        "wsc: A cat saw a dog. *It* barked.",
        ["The dog"],
    ),
    "superglue_cb": (
        "CB/val.jsonl",
        _json(_PAIR | {"label": "neutral"}),
        "cb hypothesis: H premise: P.",
        ["neutral"],
    ),
    "superglue_boolq": (
        "BoolQ/val.jsonl",
        _json({"passage": "P", "question": "q", "label": False, "idx": 0}),
        "boolq passage: P question: q",
        ["False"],
    ),
    "superglue_multirc": (
        "MultiRC/val.jsonl",
        _json({"idx": 0, "passage": _MULTIRC}),
        "multirc question: Q? answer: a paragraph: One. Two.",
        ["True"],
    ),
    "superglue_record": (
        "ReCoRD/val.jsonl",
        _json({"idx": 0, "passage": _RECORD, "qas": [_QUERY]}),
        "record query: @placeholder left entities: Al, Bo passage: Bo met Al. They talked. End",
        ["Al", "Bo"],
    ),
    "superglue_wsc": (
        "WSC/val.jsonl",
        _json({"text": "The cat slept as it rained.", "target": _SPANS, "label": False, "idx": 0}),
        "wsc: The cat slept as *it* rained.",
        ["The cat"],
    ),
    "superglue_axb": (
        "AX-b/AX-b.jsonl",
        _json({"sentence1": "P", "sentence2": "H", "label": "entailment", "idx": "0"}),
        "rte hypothesis: H premise: P",
        ["entailment"],
    ),
    "squad": (
        "dev-v1.1.json",
        _squad("1"),
        "question: Who «ran» ? context: J . Doe ran . ",
        ["J . Doe"],
    ),
    "xquad_th": (
        "xquad.th.json",
        _squad("1"),
        "question: Who « ran » ? context: J . Doe ran . ",
        ["J . Doe"],
    ),
    "mlqa_vi": (
        "MLQA_V1/dev/dev-context-vi-question-vi.json",
        _squad("1", "1"),
        "question: Who « ran » ? context: J . Doe ran . ",
        ["J . Doe", "J . Doe"],
    ),
    "tydiqa_bn": (
        "tydiqa-goldp-v1.1-dev.json",
        _squad("bengali-1", "arabic-2"),
        "question: Who « ran » ? context: J . Doe ran . ",
        ["J . Doe"],
    ),
    "xnli_de": ("XNLI-1.0/xnli.dev.tsv", _tsv(*_XNLI), "xnli: premise: Q hypothesis: I", ["1"]),
    "pawsx_de": (
        "x-final/de/dev_2k.tsv",
        _PAWS,
        'paws sentence1: Er sagte "ja" . sentence2: Ja .',
        ["paraphrase"],
    ),
    "ner_zh": (
        "zh/dev",
        _tsv("zh:北|B-LOC", "zh:京|I-LOC", "zh::|O", "zh:王|I-PER", "", "zh:好|O"),
        "tag: 北 京 : 王",
        ["LOC: 北 京 $$ PER: 王"],
    ),
    "open_entity": (
        "OpenEntity/dev.json",
        _MENTION,
        "type: See [E] Oslo [/E] now",
        ["city, place"],
    ),
    "winogrande": (
        "winogrande_1.1/dev.jsonl",
        _json(
            {"qID": "1", "sentence": "So _ won.", "option1": "Al", "option2": "Bo", "answer": "2"}
        ),
        "So Al / So Bo won.",
        ["So Bo"],
    ),
    "cnn_dailymail": (
        "cnn_dailymail/validation.jsonl",
        _json({"article": "Long.", "highlights": "Short."}),
        "summarize: Long.",
        ["Short."],
    ),
    "dpr": (
        "train.c.txt",
        ["Al hit Bo as he ran.", "he", "Al,Bo", "Bo", ""],
        "wsc: Al hit Bo as *he* ran.",
        ["Bo"],
    ),
}


def write_samples(folder):
    for name, lines, *_ in SAMPLES.values():
        write_lines(folder / name, lines)
    return folder
