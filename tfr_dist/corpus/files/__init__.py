"""Files, folders and globs, read as a stream of batches."""

from tfr_dist.corpus.files.corpus import Corpus, open_corpus

__all__ = ["Corpus", "open_corpus"]
