import datasets

from corpus_support import clean, prose, write_pages


def test_a_corpus_loads_with_hugging_face_datasets(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    pages = write_pages(tmp_path / "a.jsonl", [prose(0), prose(1, chinese=True)])
    kept, _ = clean(pages, out=tmp_path / "corpus")
    options = {"split": "train", "cache_dir": tmp_path / "cache"}
    assert list(datasets.load_dataset(str(tmp_path / "corpus"), **options)["text"]) == kept
    assert (
        list(datasets.load_dataset(str(tmp_path / "corpus"), "zh", **options)["text"]) == kept[1:]
    )
