"""From a crawl to a corpus: readers, language id, rules and dedup."""

CORPUS_FORMAT_VERSION = 1
