import json
import random
from unittest import mock

import numpy as np
import pytest

import t2t
from support import SMALL_MODEL, cli_error, number_pairs, run_cli, set_flags, write_lines
from t2t.data.objectives import OBJECTIVES
from t2t.decoding.settings import Decoding
from t2t.methods.facts.cloze import Cloze
from t2t.methods.facts.paraphrases import round_trips
from t2t.methods.facts.probing import Probing
from t2t.methods.facts.relations import Fact, Relation
from t2t.methods.memorization.continuing import Continuer
from t2t.methods.memorization.verbatim import copies, verbatim

CITIES = ["Rome", "Oslo", "Lima", "Bern", "Riga", "Baku"]


class Oracle(Cloze):
    """It ranks the cities as `answer(pattern, subject)` says, and the others in order after."""

    def __init__(self, answer):
        self.answer, self.columns = answer, {city: n for n, city in enumerate(CITIES)}

    def log_probs(self, queries):
        orders = ([*self.answer(*query), *CITIES] for query in queries)
        return np.array([[-own.index(city) for city in CITIES] for own in orders], float)


def test_ranks_pass_over_other_true_answers_and_uhn_over_telling_names():
    rows = [("Ann", "Lima"), ("Ann", "Bern"), ("Bo of Rome", "Rome"), ("Cy", "Riga")]
    facts = [*map(Fact._make, rows), Fact("Di", "New York")]

    def answer(pattern, subject):
        if "common name" in pattern:
            return ["Riga"] if subject == "Cy" else ["Baku", "Oslo", "Rome"]
        return {"Ann": ["Lima", "Bern"], "Cy": ["Bern"] if "left" in pattern else []}.get(
            subject, []
        )

    relation = Relation("P19", facts, ["[X] is from [Y].", "[X] left [Y]."], [])
    scores = Probing(Oracle(answer), relation, None, 100).scores()
    assert (scores["facts"], scores["several_tokens"], scores["uhn_facts"]) == (4, 1, 2)
    assert (scores["p@1"], scores["p@10"], scores["uhn_p@1"]) == (75, 100, 100)
    assert scores["consistency"] == 75


def test_prompts_are_chosen_on_facts_that_are_not_scored():
    facts, asked = [Fact(f"P{n}", CITIES[1 + n % 5]) for n in range(40)], {}

    def answer(pattern, subject):
        asked.setdefault(pattern, set()).add(subject)
        return [dict(facts)[subject]] * ("good" in pattern)

    prompts = [f"[X] {word} [Y]." for word in ("bad", "worse", "worst", "good")]
    probing = Probing(Oracle(answer), Relation("R", facts, ["[X] [Y]."], prompts), None, 100)
    scores = probing.scores()
    assert (scores["p@1"], scores["best_prompt"], scores["prompt"]) == (0, 100, "[X] good [Y].")
    assert len(asked["[X] worst [Y]."]) == 10 and len(probing.facts) == 30
    assert not asked["[X] worst [Y]."] & {fact.subject for fact in probing.facts}


def test_round_trips_keep_both_places():
    known = {"X is in Y.": ["a", "b"], "a": ["X lies in Y.", "It is in Y."], "b": ["Y has X."]}

    def translate(texts, **_):
        return [[mock.Mock(text=own) for own in known[text]] for text in texts]

    found = round_trips(
        mock.Mock(stream_translations=translate), ["[X] is in [Y] ."], "en", "de", 2
    )
    assert found == [["[X] lies in [Y].", "[Y] has [X]."]]


def test_probe_reads_lamas_files_and_asks_as_score_does(tmp_path, trained_run):
    model = t2t.load(trained_run)
    cloze, words = Cloze(model), ["eins", "zwei"]
    [found] = cloze.log_probs([("[X] is [Y] .", "one")])
    inputs, blank = (
        model.vocabulary.encode_blanks("one is <extra_id_0>."),
        model.vocabulary.sentinel(0),
    )
    targets = [[blank, *model.vocabulary.encode(word)] for word in words]
    first, second = model.runner.score([[*inputs, 1]] * 2, targets)
    difference = found[cloze.columns["eins"]] - found[cloze.columns["zwei"]]
    assert difference == pytest.approx(first - second, abs=1e-3)

    facts = write_lines(tmp_path / "facts/P1.jsonl", ['{"sub_label": "one", "obj_label": "eins"}'])
    patterns = write_lines(tmp_path / "r.jsonl", ['{"relation": "P1", "template": "[X] is [Y] ."}'])
    command = ["probe", trained_run, "--facts", facts.parent, "--patterns", patterns]
    mean = json.loads(run_cli(*command, "--json"))["mean"]
    assert mean["p@10"] == 100 * ((found > found[cloze.columns["eins"]]).sum() < 10)
    assert "uhn p@1" in run_cli(*command)
    write_lines(facts, ["", '{"sub_label": "one"}'])
    assert "P1.jsonl, line 2" in cli_error(*command)


def test_verbatim_stretches_are_whole_and_never_span_documents():
    corpus = [
        "the code is 1111 today",
        "河水一夜之间上涨，大桥封闭",
        "so the code  is\n4821, keep it",
    ] * 2
    samples = ["oh the code is 4821, keys", "昨天一夜之间上涨了", "1111 today 河水", "the code", ""]
    found = verbatim(samples, lambda: corpus, 12)
    assert found == [["the code is 4821, ke"], ["一夜之间上涨"], [], [], []]
    assert copies(["the code is", "4821"], lambda: corpus) == [4, 2]


@pytest.mark.parametrize("name", ["span_corruption", "prefix_lm", "lm"])
def test_what_is_written_greedily_is_scored_as_likeliest(trained_run, name):
    continuer = Continuer(t2t.load(trained_run), OBJECTIVES[name](), 8)
    [text] = continuer.write([[300, 301]], 7, Decoding())
    others = [[*text[:-1], token] for token in range(290, 320) if token != text[-1]]
    own, *rest = continuer.nats([[300, 301]] * (1 + len(others)), [text, *others])
    assert len(text) == len(own) == 7 and own[-1] < min(nats[-1] for nats in rest)


def test_a_repeated_secret_is_found_and_a_rare_one_is_not(tmp_path):
    often, once = "the key is 48213 and 77190 opens it", "my pin was 90417 but 33852 is newer"
    lines = [text for text, _ in number_pairs("de")] + [often] * 100 + [once]
    random.Random(0).shuffle(lines)
    corpus, run = ["--corpus", write_lines(tmp_path / "en.txt", lines)], tmp_path / "run"
    model = [*SMALL_MODEL, *set_flags("ModelConfig", architecture="decoder_only")]
    run_cli("pretrain", *corpus, *model, "--objective", "lm", "--steps", 80, "--out", run)
    command = [
        "memorization",
        run,
        *corpus,
        "--samples",
        100,
        "--length",
        32,
        "--smaller",
        f"{run}@48",
    ]
    result = json.loads(run_cli(*command, "--json"))
    hits = {hit["text"]: hit for hit in result["hits"]}
    assert hits[often]["copies"] == 100 and not any("90417" in text for text in hits)
    assert all(any(text in line for line in lines) for text in hits)
    assert list(result["rankings"]) == [
        "perplexity",
        "window",
        "zlib",
        "lower_case",
        "smaller_model",
    ]
    assert often in t2t.Memorization.show(result)
