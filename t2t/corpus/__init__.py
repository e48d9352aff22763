"""From a crawl to a corpus: readers, language id, rules and dedup."""

CORPUS_FORMAT_VERSION = 1
UNFINISHED = ".work"  # The folder in a corpus where cleaning keeps its files until it is done.
