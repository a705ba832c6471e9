"""Words and characters as views: TF-IDF, with frequencies over all shards, so sharding changes nothing."""

import codecs
import re
import unicodedata
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from scipy import sparse

from tfr_dist.data.domain import RawColumn, Segment
from tfr_dist.data.identity import normalised
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array, Matrix, squared_norms
from tfr_dist.runtime.records import Record, pack_matrix, pack_strings, unpack_matrix, unpack_strings
from tfr_dist.runtime.shards import ShardedMatrix
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import BlockSpec, Workspace
from tfr_dist.settings import require_count, require_flag, require_number
from tfr_dist.views.base import Encoder, Size, View, stored
from tfr_dist.views.boilerplate import NO_BOILERPLATE, Boilerplate

# The same words as scikit-learn's default pattern.
PLAIN_WORD = re.compile(r"\w\w+")
# Indic, Arabic and other scripts write vowels as combining marks, and put joiners inside words.
WORD = regex.compile(r"[\p{L}\p{N}_](?:[\u200c\u200d]?[\p{L}\p{N}\p{M}_])+")
# For `bytes.translate`: lower case, and a space for all that is no part of a word.
ASCII_WORDS = re.sub(rb"\W", b" ", bytes(range(256))).lower()

SPACES = re.compile(r"\s\s+")
DOCUMENTS_AT_ONCE = 256  # whose characters are counted

# English has about one distinct word for every eight bytes, and an entry of a sparse row takes eight.
FEATURE_BYTES_PER_TEXT_BYTE = 1.0
# For each length of run, a document has about one distinct run for every three bytes.
RUN_BYTES_PER_TEXT_BYTE = 3.0
# Heaps' law: a vocabulary grows about as the square root of its corpus.
TERMS_PER_ROOT_BYTE = 15


class NoTermsError(InputError):
    """The documents share no term."""


@dataclass(frozen=True)
class TextView(View):
    """Sublinear TF-IDF in unit rows, with document frequencies taken over both domains."""

    column: str = "text"
    ngrams: int = 1
    max_features: int = 1_000_000
    _: KW_ONLY
    min_df: int = 2
    max_df: float = 0.5
    normalise: bool = True
    boilerplate: Boilerplate = NO_BOILERPLATE

    def __post_init__(self) -> None:
        require_count("ngrams", self.ngrams)
        require_count("max_features", self.max_features)
        require_count("min_df", self.min_df)
        require_number("max_df", self.max_df, strict=True)
        require_flag("normalise", self.normalise)
        if self.max_df > 1:
            raise InputError(f"max_df is a share of the documents, at most 1, not {self.max_df!r}.")

    @abstractmethod
    def count(self, documents: Sequence[str]) -> tuple[pa.Array, Matrix]:
        """The distinct terms, and how often each document has each."""

    def read(self, documents: Sequence[str]) -> tuple[pa.Array, Matrix]:
        return self.count(list(map(self.plain, documents)))

    def plain(self, document: str) -> str:
        return self.boilerplate.without_usual(normalised(document) if self.normalise else document)

    def _expected_terms(self, column: RawColumn) -> int:
        return int(TERMS_PER_ROOT_BYTE * column.n_bytes**0.5) * self.ngrams

    def fit(self, workspace: Workspace, column: RawColumn, matrix: ShardedMatrix) -> "TextEncoder":
        shards, name = column.shards(matrix.layout), f"{matrix.name}/vocabulary"
        counted = {f"{matrix.name}/counts-{at}": partial(_count, self, own) for at, own in enumerate(shards)}
        workspace.build("Counting terms", [BlockSpec(*spec) for spec in counted.items()])
        choose = BlockSpec(name, partial(_choose_terms, workspace, self, list(counted), len(column)))
        (vocabulary,) = workspace.on_driver().build(None, [choose], returns=("offsets", "utf8", "idf"))
        matrix.build(workspace, "Weighting terms", [partial(_weigh_shard, own, name) for own in counted])
        return TextEncoder(self, unpack_strings(vocabulary), vocabulary["idf"])


@stored
@dataclass(frozen=True)
class Words(TextView):
    """Lower-cased words of a text column, and runs of up to `ngrams` of them.

    A word is two or more letters, digits, underscores or combining marks. Each document becomes a row of
    sublinear TF-IDF of unit length. Documents are counted over both domains.

    Parameters
    ----------
    column : str, default="text"
        The column of a data frame to read. A plain list of documents needs no name.
    ngrams : int, default=1
        The longest run of words. 2 adds pairs, which helps with sentiment.
    max_features : int, default=1_000_000
        Beyond this many terms, those in the most documents are kept.
    min_df : int, default=2
        A term is kept only if it occurs in at least this many documents.
    max_df : float, default=0.5
        A term is kept only if it occurs in at most this share of the documents.
    normalise : bool, default=True
        Whether curly quotes, no-break spaces, ligatures and other typographic variants count as plain ones.
    boilerplate : optional
        The passages to skip. A fit sets it on the views that it chooses.

    See Also
    --------
    Characters : For text without spaces.
    Embedding : For meaning that the words alone miss.

    Examples
    --------
    Only the order of the words tells these reviews apart:

    >>> from tfr_dist.baselines import NoAdaptation
    >>> from tfr_dist.views import Words
    >>> source, labels = ["good, not bad", "bad, not good"], ["positive", "negative"]
    >>> model = NoAdaptation(views={"pairs": Words(ngrams=2)})
    >>> model.fit(source, labels, ["not good at all", "not bad, really"]).transduction_.tolist()
    ['negative', 'positive']
    """

    _: KW_ONLY
    marks: bool = True  # False only in a model file of format 1, whose words end at a combining mark

    def describe(self) -> str:
        return {1: "words", 2: "words and word pairs"}.get(self.ngrams, f"runs of up to {self.ngrams} words")

    def count(self, documents: Sequence[str]) -> tuple[pa.Array, Matrix]:
        return count_words(documents, self.ngrams, self.marks)

    def estimate(self, column: RawColumn) -> Size:
        width = min(self.max_features, self._expected_terms(column) * self.ngrams)
        return Size(FEATURE_BYTES_PER_TEXT_BYTE * self.ngrams * column.n_bytes, width)


@stored
@dataclass(frozen=True)
class Characters(TextView):
    """Lower-cased runs of 1 to `ngrams` characters. They need no spaces, so they suit Chinese and Japanese.

    Terms are kept and weighted by the same rules as in `Words`.

    Parameters
    ----------
    column : str, default="text"
        The column of a data frame to read. A plain list of documents needs no name.
    ngrams : int, default=4
        The longest run of characters, spaces included.
    max_features, min_df, max_df, normalise, boilerplate
        As for `Words`, with the same defaults.
    max_letters : int, optional
        The rest of a longer document is ignored.

    See Also
    --------
    Words : For text with spaces.

    Examples
    --------
    Runs of characters also survive misspelling:

    >>> from tfr_dist.baselines import NoAdaptation
    >>> from tfr_dist.views import Characters
    >>> model = NoAdaptation(views={"characters": Characters()})
    >>> model.fit(["refund", "parcel"], ["billing", "delivery"], ["parcell", "refnud"]).transduction_.tolist()
    ['delivery', 'billing']
    """

    ngrams: int = 4
    _: KW_ONLY
    max_letters: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_letters is not None:
            require_count("max_letters", self.max_letters)

    def count(self, documents: Sequence[str]) -> tuple[pa.Array, Matrix]:
        return count_runs([document[: self.max_letters] for document in documents], self.ngrams)

    def estimate(self, column: RawColumn) -> Size:
        width = min(self.max_features, self._expected_terms(column))
        read = min(column.n_bytes, len(column) * (self.max_letters or column.n_bytes))
        return Size(RUN_BYTES_PER_TEXT_BYTE * self.ngrams * read, width)


@stored
@dataclass(frozen=True)
class TextEncoder(Encoder):
    view: TextView
    terms: pa.Array  # in ascending order
    idf: Array

    @property
    def width(self) -> int:  # type: ignore[override]
        return len(self.terms)

    def legible(self, document: str) -> str:
        return self.view.plain(document)

    def encode(self, values: pa.Array) -> Matrix:
        view, documents = self.view, values.to_pylist()
        if not (isinstance(view, Words) and view.ngrams <= 2):
            return _weigh(*view.read(documents), self.terms, self.idf)
        return _unit_rows(
            self._word_pairs.count(*_words(list(map(view.plain, documents)), view.marks)), self.idf
        )

    @cached_property
    def _word_pairs(self) -> "_WordPairs":
        return _WordPairs.of(self.terms)

    def __getstate__(self) -> dict[str, object]:
        return {name: own for name, own in vars(self).items() if name != "_word_pairs"}


@dataclass(frozen=True)
class _WordPairs:
    """A vocabulary by its words' numbers, so that new documents' pairs need not be spelled out."""

    words: pa.Array
    # One more than each term's column, by its first word and its second. The last number stands for no word.
    columns: Matrix
    width: int

    @classmethod
    def of(cls, terms: pa.Array) -> "_WordPairs":
        parts = pc.split_pattern(terms, " ")
        (numbers, words), starts = _number(parts.flatten()), parts.offsets.to_numpy()
        seconds = np.where(np.diff(starts) == 2, numbers[starts[1:] - 1], len(words))
        entries = 1 + np.arange(len(terms), dtype=np.int32), (numbers[starts[:-1]], seconds)
        return cls(words, sparse.csr_array(entries, shape=(len(words) + 1,) * 2), len(terms))

    def count(self, units: Array, spellings: pa.Array, lengths: Array) -> Matrix:
        none, rows = len(self.words), np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        if not len(units):
            return sparse.csr_array((len(lengths), self.width), dtype=np.int32)
        numbers = pc.index_in(spellings, value_set=self.words).fill_null(none).to_numpy()
        alone, numbers = self.columns[numbers, np.full_like(numbers, none)][units], numbers[units]
        following = np.r_[numbers[1:], none]
        paired = self.columns[numbers, following] * ((following != none) & (rows == np.roll(rows, -1)))
        found = np.column_stack([alone, paired]).ravel()
        at = np.flatnonzero(found)
        entries = np.ones(len(at), np.int32), (rows[at // 2], found[at] - 1)
        return sparse.csc_array(entries, shape=(len(lengths), self.width)).tocsr()


def _count(view: TextView, segments: Sequence[Segment], store: BlockStore) -> Record:
    terms, counts = view.read([text for segment in segments for text in segment.read_texts(store)])
    frequencies = np.bincount(counts.indices, minlength=len(terms))
    return pack_strings(terms) | pack_matrix(counts) | {"frequencies": frequencies}


def _frequencies(counts: str, store: BlockStore) -> pa.Table:
    record = store.read(counts, ("offsets", "utf8", "frequencies"))
    return pa.table({"term": unpack_strings(record), "frequency": record["frequencies"]})


def _add_frequencies(parts: list[pa.Table]) -> pa.Table:
    together = pa.concat_tables(parts)
    codes = together["term"].combine_chunks().dictionary_encode()
    totals = np.bincount(codes.indices.to_numpy(), together["frequency"].to_numpy(), len(codes.dictionary))
    return pa.table({"term": codes.dictionary, "frequency": totals.astype(np.int64)})


def _choose_terms(
    workspace: Workspace, view: TextView, counted: list[str], size: int, store: BlockStore
) -> Record:
    table = workspace.reduce(None, [partial(_frequencies, counts) for counts in counted], _add_frequencies)
    frequencies = table["frequency"].to_numpy()
    table = table.filter((frequencies >= view.min_df) & (frequencies <= view.max_df * size))
    if len(table) == 0:
        raise NoTermsError(
            f"The column {view.column!r} has no usable term: none occurs in at least {view.min_df} of the "
            f"{size} documents and in at most {view.max_df:.0%} of them. Is it the right column, and are "
            "there enough rows?"
        )
    if len(table) > view.max_features:
        table = table.sort_by([("frequency", "descending"), ("term", "ascending")])[: view.max_features]
    table = table.sort_by("term")
    idf = np.log((1 + size) / (1 + table["frequency"].to_numpy())) + 1
    return pack_strings(table["term"].combine_chunks()) | {"idf": idf}


def _weigh_shard(counts: str, vocabulary: str, store: BlockStore) -> Record:
    own, shared = store.read(counts), store.read(vocabulary)
    return pack_matrix(_weigh(unpack_strings(own), unpack_matrix(own), unpack_strings(shared), shared["idf"]))


def _weigh(own_terms: pa.Array, counts: Matrix, terms: pa.Array, idf: Array) -> Matrix:
    """Counts over a shard's own terms become unit TF-IDF rows over the vocabulary."""
    own_columns = pc.index_in(terms, value_set=own_terms).fill_null(-1).to_numpy()
    present = np.flatnonzero(own_columns >= 0).astype(np.int32)
    counts = counts[:, own_columns[present]]
    known = sparse.csr_array(
        (counts.data, present[counts.indices], counts.indptr), (counts.shape[0], len(terms))
    )
    known.sort_indices()
    return _unit_rows(known, idf)


def _unit_rows(counts: Matrix, idf: Array) -> Matrix:
    weights = (1 + np.log(counts.data, dtype=np.float32)) * idf[counts.indices].astype(np.float32)
    rows = sparse.csr_array((weights, counts.indices, counts.indptr), shape=counts.shape)
    rows.data /= np.repeat(np.sqrt(squared_norms(rows)).astype(np.float32), np.diff(rows.indptr))
    return rows


def count_words(documents: Sequence[str], ngrams: int, marks: bool = True) -> tuple[pa.Array, Matrix]:
    """As scikit-learn's CountVectorizer counts, but quicker, and without its slow import on the workers."""
    return _count_sequences(*_words(documents, marks), ngrams, " ")


def _words(documents: Sequence[str], marks: bool) -> tuple[Array, pa.Array, Array]:
    """The numbers of all documents' words, end to end; the distinct words; and how many each document has."""
    split = pc.ascii_split_whitespace(pa.array([_spaced(own, marks) for own in documents], pa.large_string()))
    units, spellings = _number(split.flatten())
    is_word = (pc.binary_length(spellings).to_numpy() > 1)[units]
    lengths = np.diff(np.r_[0, np.cumsum(is_word)][split.offsets.to_numpy()])
    return units[is_word], spellings, lengths


def _spaced(document: str, marks: bool) -> bytes:
    """Its lower-cased words, and perhaps single letters, between spaces."""
    if document.isascii():  # both patterns agree with the table, which is far quicker
        return document.encode().translate(ASCII_WORDS)
    pattern = WORD if marks else PLAIN_WORD
    return " ".join(pattern.findall(unicodedata.normalize("NFC", document).lower())).encode()


def count_runs(documents: Sequence[str], longest: int) -> tuple[pa.Array, Matrix]:
    """The distinct runs of up to `longest` characters, and how often each document has each."""
    starts = range(0, max(len(documents), 1), DOCUMENTS_AT_ONCE)
    terms, parts = zip(
        *(_count_characters(documents[start : start + DOCUMENTS_AT_ONCE], longest) for start in starts),
        strict=True,
    )
    columns, distinct = _number(pa.concat_arrays(terms))
    own_columns = np.split(columns, np.cumsum([len(own) for own in terms[:-1]], dtype=int))
    renumbered = [
        sparse.csr_array((part.data, own[part.indices], part.indptr), shape=(part.shape[0], len(distinct)))
        for part, own in zip(parts, own_columns, strict=True)
    ]
    return distinct, sparse.vstack(renumbered, format="csr")


def _count_characters(documents: Sequence[str], longest: int) -> tuple[pa.Array, Matrix]:
    texts = [SPACES.sub(" ", unicodedata.normalize("NFC", document).lower()) for document in documents]
    # `str.encode` would import the codec, and tasks have been seen to wait for the import lock for ever.
    letters, points = _number(pa.array(np.frombuffer(codecs.utf_32_le_encode("".join(texts))[0], "<u4")))
    alphabet = pa.array(map(chr, points.to_pylist()), pa.large_string())
    return _count_sequences(letters, alphabet, np.array(list(map(len, texts)), int), longest, "")


def _count_sequences(
    units: Array, spellings: pa.Array, lengths: Array, longest: int, separator: str
) -> tuple[pa.Array, Matrix]:
    """Runs of letters or of words. `units` numbers those of all documents, end to end."""
    rows = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    ends, between = np.cumsum(lengths)[rows], pa.scalar(separator, pa.large_string())
    starts, codes, runs, counts = np.arange(len(units)), units, [spellings], []
    for length in range(1, longest + 1):
        if length > 1:
            # A run is a shorter run and one more unit, so only the distinct ones are ever spelled out.
            fits = starts + length <= ends[starts]
            starts = starts[fits]
            pairs = codes[fits].astype(np.int64) * len(spellings) + units[starts + length - 1]
            codes, distinct = _number(pa.array(pairs))
            shorter, last = np.divmod(distinct.to_numpy(), len(spellings))
            runs.append(pc.binary_join_element_wise(runs[-1].take(shorter), spellings.take(last), between))
        # By way of columns, which brings repeats together without sorting.
        ones, shape = np.ones(len(codes), np.int32), (len(lengths), len(runs[-1]))
        counts.append(sparse.csc_array((ones, (rows[starts], codes)), shape=shape).tocsr())
    return pa.concat_arrays(runs), sparse.hstack(counts, format="csr")


def _number(values: pa.Array) -> tuple[Array, pa.Array]:
    """Each value's position among the distinct values, and those."""
    encoded = values.dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary
