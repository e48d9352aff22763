import pytest

from t2t.errors import UserError
from t2t.languages import language_tag, translation_prefix


@pytest.mark.parametrize(
    ("spellings", "tag"),
    [
        ("de DE deu deu_Latn German", "de"),
        ("zh cmn zho_Hans", "zh"),
        ("zh-Hant zho_Hant", "zh-Hant"),
        ("sr-Latn srp_Latn", "sr-Latn"),
        ("pt-BR pt_br", "pt-BR"),
        ("he iw", "he"),
    ],
)
def test_spellings_agree(spellings, tag):
    assert {language_tag(spelling) for spelling in spellings.split()} == {tag}


@pytest.mark.parametrize("spelling", ["", "xx", "README", "../de", "und"])
def test_what_is_no_language_is_refused(spelling):
    with pytest.raises(UserError, match="Unknown language"):
        language_tag(spelling)


def test_prefixes_are_worded_as_t5_and_tell_scripts_apart():
    assert translation_prefix("en", "de") == "translate English to German: "
    assert translation_prefix("sr", "sr-Latn") == "translate Serbian to Serbian (Latin): "
