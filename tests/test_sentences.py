import pytest

from support import shared_data
from t2t.files import read_lines
from t2t.sentences import join_sentences, split_sentences


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("en", ["Dr. Lee paid $3.50 in the U.S. on Jan. 3.", "Why?"]),
        ("de", ["Es war der 7. Dezember.", "Er kam z. B. spät."]),
        ("hi", ["नदी चढ़ आई।", "पुल बंद रहा।"]),
        ("en", ["1. Open the door.", "Go in."]),
    ],
)
def test_splits_at_sentences_only(language, sentences):
    assert [s.text for s in split_sentences(" ".join(sentences), language)] == sentences


def test_joining_follows_the_target_script_and_keeps_line_breaks():
    chinese = split_sentences("你好。再见！\n\n好。", "zh")
    assert join_sentences(chinese, iter(["Hi.", "Bye!", "Good."]), "en") == "Hi. Bye!\n\nGood."
    assert join_sentences(chinese, iter(["一。", "二。", "三。"]), "ja") == "一。二。\n\n三。"


@pytest.mark.parametrize("name", ["eng_Latn", "tha_Thai", "jpn_Jpan", "arb_Arab", "amh_Ethi"])
def test_real_paragraphs_are_split_and_lose_nothing(name):
    from t2t.languages import language_tag

    lines = list(read_lines(shared_data("flores200") / f"{name}.devtest.gz"))
    for start in range(0, 400, 8):
        text = " ".join(lines[start : start + 8])
        parts = [sentence.text for sentence in split_sentences(text, language_tag(name))]
        assert len(parts) >= 3 and all(parts)
        assert "".join("".join(parts).split()) == "".join(text.split())
