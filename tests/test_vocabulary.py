import io

import pytest
import sentencepiece
from hypothesis import given, settings
from hypothesis import strategies as st

from support import AWKWARD_TEXTS, MANY_SCRIPTS, number_pairs, shared_data
from t2t.errors import UserError
from t2t.files import read_lines
from t2t.vocabulary import ByteVocabulary, SentencePieceVocabulary


@pytest.mark.parametrize("text", MANY_SCRIPTS + AWKWARD_TEXTS)
def test_decoding_gives_back_the_text(vocabulary, text):
    for each in (vocabulary, ByteVocabulary()):
        assert each.decode(each.encode(text)) == text


@settings(derandomize=True, deadline=None, max_examples=500, database=None)
@given(st.text(st.characters(exclude_characters="▁", exclude_categories=["Cs"]) | st.just(" ")))
def test_any_text_comes_back(vocabulary, text):
    assert vocabulary.decode(vocabulary.encode(text)) == text


def test_real_text_in_16_languages_comes_back(vocabulary):
    lines = [line for path in shared_data("flores200").iterdir() for line in read_lines(path)]
    assert [vocabulary.decode(ids) for ids in vocabulary.encode_all(lines)] == lines


def test_control_strings_stay_text(vocabulary):
    text = "a </s> <pad><unk> <s> <extra_id_0>"
    ids = vocabulary.encode(text)
    assert min(ids) > 2 and max(ids) < vocabulary.size - vocabulary.sentinels
    assert vocabulary.decode(ids) == text


def test_blanks_take_the_place_of_the_pieces_they_hide(vocabulary):
    one, _, three = vocabulary.encode("one two three")
    ids = vocabulary.encode_blanks("one <extra_id_0> three")
    assert ids == [one, vocabulary.size - 1, three]
    assert vocabulary.decode(ids) == "one<extra_id_0> three"
    with pytest.raises(UserError, match="no <extra_id_100>"):
        vocabulary.encode_blanks("<extra_id_100>")


def test_sentinels_inside_a_file_are_not_added_again_nor_matched(vocabulary):
    proto = vocabulary.proto()
    for number in reversed(range(7)):
        proto.pieces.add(piece=f"▁<extra_id_{number}>", score=0)
    loaded = SentencePieceVocabulary(proto.SerializeToString())
    assert (loaded.sentinels, loaded.size) == (7, len(proto.pieces))
    assert loaded.encode("<extra_id_0>") == vocabulary.encode("<extra_id_0>")


def test_byte_sentinels_are_bytes_that_no_text_has():
    vocabulary = ByteVocabulary()
    everything = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x110000, 64)]))
    assert max(vocabulary.encode(everything)) == vocabulary.size - vocabulary.sentinels - 1


def test_other_files_are_refused(tmp_path):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(text for text, _ in number_pairs("de")),
        model_writer=model,
        vocab_size=25,
        minloglevel=2,
    )
    path = tmp_path / "file"
    for content, message in [
        (model.getvalue(), "T5 needs"),
        (b"words", "not a Sen"),
        (b"", "not a Sen"),
    ]:
        path.write_bytes(content)
        with pytest.raises(UserError, match=message):
            SentencePieceVocabulary.load(path)
