"""The published C4 and mC4 corpora, and T5's mixture of C4 with every supervised task."""

from functools import partial

from t2t.data.objectives import SpanCorruption
from t2t.data.origins import Row
from t2t.data.tasks import TRAIN, VALIDATION
from t2t.languages import language_tag
from t2t.metrics.answers import Case
from t2t.tasks import glue, questions, summaries, superglue, translation  # noqa: F401
from t2t.tasks.benchmark import Split, add_benchmark, json_lines
from t2t.tasks.helpers import add_mixture

MC4_LANGUAGES = """af am ar az be bg bg-Latn bn ca ceb co cs cy da de el el-Latn en eo es et eu fa
fi fil fr fy ga gd gl gu ha haw hi hi-Latn hmn ht hu hy id ig is it iw ja ja-Latn jv ka kk km kn ko
ku ky la lb lo lt lv mg mi mk ml mn mr ms mt my ne nl no ny pa pl ps pt ro ru ru-Latn sd si sk sl sm
sn so sq sr st su sv sw ta te tg th tr uk ur uz vi xh yi yo zh zh-Latn zu""".split()


def _document(row: Row) -> Case:
    return Case(row["text"], [""])


_add = partial(
    add_benchmark,
    format=_document,
    read=json_lines,
    page="https://huggingface.co/datasets/allenai/c4",
    objective=SpanCorruption(),
)
_add("c4", {name: Split(f"c4-{name}.*.json", ("c4/en", name)) for name in (TRAIN, VALIDATION)})


def _add_mc4(code: str) -> str:
    splits = {
        split: Split(f"c4-{name}.*.json", ("c4/multilingual", name))
        for split, name in ((TRAIN, code), (VALIDATION, f"{code}-validation"))
    }
    tag = language_tag(code)
    return _add(f"mc4_{tag}".replace("-", "_"), splits, language=tag)


add_mixture("mc4", list(map(_add_mc4, MC4_LANGUAGES)))

# As the released T5-Small was trained: in proportion, with the largest sets counted as smaller.
add_mixture(
    "t5_mix",
    {
        **dict.fromkeys([*glue.TASKS, *superglue.TASKS], float),
        **dict.fromkeys(["squad", "cnn_dailymail", "wmt16_en_ro"], float),
        **dict.fromkeys(["glue_rte", "superglue_rte"], lambda size: size / 2),  # The same data.
        **dict.fromkeys(["wmt_t2t_en_de", "wmt15_en_fr"], 1_000_000),
        "c4": 710_000,
    },
)
