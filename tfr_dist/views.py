"""Views: the ways in which a row becomes a vector. Each view brings its own kernels."""

import os
from dataclasses import KW_ONLY, dataclass

from tfr_dist.errors import InputError, require_count, require_number

__all__ = ["Characters", "Embedding", "Vectors", "Words"]


@dataclass(frozen=True)
class TextView:
    """Sublinear TF-IDF in unit rows, with document frequencies taken over both domains."""

    column: str = "text"
    ngrams: int = 1
    max_features: int = 1_000_000
    _: KW_ONLY
    min_df: int = 2
    max_df: float = 0.5

    def __post_init__(self) -> None:
        require_count("ngrams", self.ngrams)
        require_count("max_features", self.max_features)
        require_count("min_df", self.min_df)
        require_number("max_df", self.max_df, strict=True)
        if self.max_df > 1:
            raise InputError(f"max_df is a share of the documents, at most 1, not {self.max_df!r}.")


@dataclass(frozen=True)
class Words(TextView):
    """Lower-cased words of a text column, and runs of up to `ngrams` of them.

    A term is kept if it occurs in at least `min_df` documents and in at most the share `max_df` of them.
    Beyond `max_features` terms, those in the most documents are kept.
    """


@dataclass(frozen=True)
class Characters(TextView):
    """Lower-cased runs of 1 to `ngrams` characters. They need no spaces, so they suit Chinese and Japanese.

    Terms are kept by the same rules as in `Words`.
    """

    ngrams: int = 4


@dataclass(frozen=True)
class Embedding:
    """Unit sentence embeddings of a text column. `model` is a name on Hugging Face, or a folder."""

    model: str
    column: str = "text"

    def __post_init__(self) -> None:
        if not isinstance(self.model, str | os.PathLike) or not str(self.model).strip():
            raise InputError(
                f"model must be a folder or a name, such as all-MiniLM-L6-v2, not {self.model!r}."
            )
        object.__setattr__(self, "model", os.fspath(self.model))


@dataclass(frozen=True)
class Vectors:
    """Numbers, used as they are: one column of lists, several numeric columns, or by default all of them."""

    column: str | tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.column is not None and not isinstance(self.column, str):
            object.__setattr__(self, "column", tuple(map(str, self.column)))


View = TextView | Embedding | Vectors
