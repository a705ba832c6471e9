"""A table's other columns as views: categories, and numbers as spreadsheets write them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import regex
from scipy import sparse

from tfr_dist.data.domain import EXCERPTS_A_BATCH, Domain, RawColumn, Segment
from tfr_dist.data.identity import normalised, plain_id
from tfr_dist.data.table import Key, Table
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array, Matrix
from tfr_dist.runtime.records import Record, pack_matrix
from tfr_dist.runtime.shards import ShardedMatrix
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import Workspace
from tfr_dist.views.base import Encoder, Size, View, stored
from tfr_dist.views.terms import NoTermsError, TextEncoder, TextView

GAP = re.compile(r"[-?.]*|n/?a|nan|null|none|[-+]?inf|#.*[!?]|#n/a")
CURRENCY = regex.compile(r"[A-Z]{0,2}\p{Sc}|^[A-Z]{3}(?![A-Z])|(?<![A-Za-z])[A-Z]{3}$")
GROUPING = re.compile(r"(?<=\d)[ '](?=\d{3})")
# By the decimal mark. Indian groups have two digits.
DIGITS = {
    mark: re.compile(
        rf"[-+]?([1-9]\d{{0,2}}(\{other}\d{{2,3}})*\{other}\d{{3}}|\d+|(?=\{mark}\d))(\{mark}\d*)?(e[-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
FLAGS = {"true": "1", "false": "0"}
STEPS = 8  # of the ranks, each with a weight of its own
# Numbers within this factor are alike, and the other reading of 1,234 must be this many times likelier.
ALIKE_FACTOR, CLEAR_ODDS = 3, 20


class _Column(View):
    is_column = True

    def key(self, table: Table) -> Key:
        if table.bare:
            raise InputError(f"{table.name} has no columns, so none is the {self.reads} {self.column!r}.")
        return table.require(self.column, self.reads)

    def describe(self) -> str:
        return f"the {self.reads} {self.column!r}"

    def notes(self, column: RawColumn) -> list[str]:
        source, target = (self._values(_sampled(domain, column.view)) for domain in column.domains)
        if source and target and (self.reads == "number" or source & target):
            return []
        found = (
            "The two domains seem to share no value"
            if source and target
            else f"The {'target' if source else 'source'} seems to have no value"
        )
        return [f"{found} in the column {self.column!r}, so it cannot help. Is it written alike in both?"]

    def _values(self, cells: Iterable[str]) -> set[str]:
        return set(map(_category, cells)) - {""}


@stored
@dataclass(frozen=True)
class Category(_Column, TextView):
    """A column whose cells name a group, such as a country or a plan, as one flag for each value.

    Letter case, outer spaces and the spelling of a number do not count. An empty cell has no flag, and
    neither has a value that the fit saw in fewer than two rows.

    Parameters
    ----------
    column : str
        The column of a data frame to read.
    max_features, min_df, max_df, normalise, boilerplate, ngrams
        As for `Words`, with each cell as one word. No value is too common by default.

    See Also
    --------
    Number : For a column of amounts.

    Examples
    --------
    >>> import pandas as pd
    >>> from tfr_dist.baselines import NoAdaptation
    >>> from tfr_dist.views import Category
    >>> source, target = pd.DataFrame({"plan": ["gold", "free"]}), pd.DataFrame({"plan": ["Free", "GOLD "]})
    >>> model = NoAdaptation(views={"plan": Category("plan")})
    >>> model.fit(source, ["urgent", "routine"], target).transduction_.tolist()
    ['routine', 'urgent']
    """

    reads = "category"

    _: KW_ONLY
    max_df: float = 1

    def count(self, documents: Sequence[str]) -> tuple[pa.Array, Matrix]:
        values = list(map(_category, documents))
        codes = pa.array(list(filter(None, values)), pa.large_string()).dictionary_encode()
        flags = (
            np.ones(len(codes), np.int32),
            codes.indices.to_numpy().copy(),
            np.cumsum([0, *map(bool, values)]),
        )
        return codes.dictionary, sparse.csr_array(flags, shape=(len(values), len(codes.dictionary)))

    def estimate(self, column: RawColumn) -> Size:
        return Size(12 * len(column), min(len(column), self._expected_terms(column)))

    def fit(self, workspace: Workspace, column: RawColumn, matrix: ShardedMatrix) -> TextEncoder:
        try:
            return super().fit(workspace, column, matrix)
        except NoTermsError:
            raise InputError(f"No two rows share a value of {self.column!r}, so it is no category.") from None


@stored
@dataclass(frozen=True)
class Number(_Column):
    """A column of amounts, by their ranks among both domains, so that neither unit nor outliers matter.

    A cell may be empty, or be written as a spreadsheet shows it, such as `$1,200.50`, `1.200,50` or `12 %`.

    Parameters
    ----------
    column : str
        The column of a data frame to read.

    See Also
    --------
    Vectors : For numbers that are to be used as they are.

    Examples
    --------
    >>> import pandas as pd
    >>> from tfr_dist.baselines import NoAdaptation
    >>> from tfr_dist.views import Number
    >>> source, target = pd.DataFrame({"paid": [12, 4000]}), pd.DataFrame({"paid": ["$3,500.00", "$9.99"]})
    >>> model = NoAdaptation(views={"paid": Number("paid")})
    >>> model.fit(source, ["routine", "urgent"], target).transduction_.tolist()
    ['urgent', 'routine']
    """

    reads = "number"

    column: str

    def estimate(self, column: RawColumn) -> Size:
        self._sample(column)  # refuses, before any work, a column of something else
        return Size(4 * (STEPS + 1) * len(column), STEPS + 1)

    def fit(self, workspace: Workspace, column: RawColumn, matrix: ShardedMatrix) -> "NumberEncoder":
        sample, marks = self._sample(column)
        values, counts = np.unique(sample, return_counts=True)
        encoder = NumberEncoder(self, values, (np.cumsum(counts) - counts / 2) / len(sample), marks[-1])
        by_block = {
            block: mark
            for file, mark in zip(_files(column), marks, strict=True)
            for block in file.blocks(column.view)
        }
        makers = [
            partial(_make_shard, encoder, [(own, by_block[own.block]) for own in segments])
            for segments in column.shards(matrix.layout)
        ]
        matrix.build(workspace, "Ranking numbers", makers)
        return encoder

    def _sample(self, column: RawColumn) -> tuple[Array, list[str]]:
        """Numbers of every file, and each one's decimal mark. Files that show theirs guide the others."""
        files = [(_sampled(file, column.view), file.table.name) for file in _files(column)]
        known, marks = np.zeros(0), [""] * len(files)
        for at in np.argsort([_is_in_doubt(cells) for cells, _ in files], kind="stable"):
            cells, where = files[at]
            marks[at] = self.decimal_mark(cells, known, where)
            found = self.numbers(cells, marks[at], where)
            known = np.r_[known, found[~np.isnan(found)]]
        if not len(known):
            raise InputError(f"The column {self.column!r} has no numbers, or next to none. Leave it out.")
        return known, marks

    def decimal_mark(self, cells: Sequence[str], known: Array, where: str, usual: str = "") -> str:
        """As the cells show it, or else the usual one, unless the `known` numbers speak against it."""
        bare = list(map(_bare, set(cells)))
        if shown := _shown_mark(bare):
            return shown
        usual = usual or ("," if _groups_by_points(bare) else ".")
        other = "." if usual == "," else ","
        own, rival = (_log_likelihood(self.numbers(cells, mark, where), known) for mark in (usual, other))
        return other if rival > own + np.log(CLEAR_ODDS) else usual

    def numbers(self, cells: Sequence[str], mark: str, where: str) -> Array:
        """NaN for a gap. `mark` is the decimal mark of the cells that can be read in two ways."""
        numbers = {}
        for cell in dict.fromkeys(cells):
            digits = _bare(cell)
            own = next((own for own in (mark, *DIGITS) if DIGITS[own].fullmatch(digits)), None)
            if own is None and not GAP.fullmatch(digits):
                raise InputError(
                    f"In {where}, the column {self.column!r} has {cell[:40]!r}, which is not a number. "
                    "Correct or empty that cell, or read the column as a `category`."
                )
            plain = digits.replace("," if own == "." else ".", "").replace(",", ".")
            numbers[cell] = (
                np.nan if own is None else float(plain + "e-2" * ("%" in cell and "e" not in plain))
            )
        return np.array([numbers[cell] for cell in cells], float)


@stored
@dataclass(frozen=True)
class NumberEncoder(Encoder):
    view: Number
    values: Array  # a sample's, in ascending order
    ranks: Array  # of those, from 0 to 1
    mark: str  # the target's decimal mark, for new rows that leave theirs in doubt
    width: int = STEPS + 1

    def accept(self, values: pa.Array, table: Table) -> None:
        self.view.numbers(values.to_pylist(), self.mark, table.name)

    def encode(self, values: pa.Array) -> Array:
        cells = values.to_pylist()
        return self.steps(cells, self.view.decimal_mark(cells, self.values, "the input", self.mark))

    def steps(self, cells: Sequence[str], mark: str) -> Array:
        """How far each rank is above or below the middle one, step by step. A gap is a row of zeros."""
        numbers = self.view.numbers(cells, mark, "the input")
        ranks = np.interp(numbers, self.values, self.ranks)
        middle, own = (np.clip(STEPS * rank - np.arange(STEPS), 0, 1) for rank in (0.5, ranks[:, None]))
        return np.where(np.isnan(numbers)[:, None], 0, np.c_[own - middle, np.ones(len(own))]).astype(
            np.float32
        )


def _make_shard(encoder: NumberEncoder, segments: Sequence[tuple[Segment, str]], store: BlockStore) -> Record:
    return pack_matrix(np.concatenate([encoder.steps(own.read_texts(store), mark) for own, mark in segments]))


def _files(column: RawColumn) -> list[Domain]:
    return [file for domain in column.domains for file in domain.by_file()]


def _sampled(domain: Domain, view: str) -> list[str]:
    return [own.start for own in domain.excerpts(view, EXCERPTS_A_BATCH).values()]


def _category(cell: str) -> str:
    value = " ".join(cell.casefold().split())
    return plain_id(FLAGS.get(value, value))


def _log_likelihood(numbers: Array, known: Array) -> float:
    """By how many of the known numbers are of about the size of each."""
    sizes, own = np.sort(np.abs(known)), np.abs(numbers[~np.isnan(numbers)])
    alike = np.searchsorted(sizes, own * ALIKE_FACTOR, "right") - np.searchsorted(sizes, own / ALIKE_FACTOR)
    return float(np.log(alike + 0.5).sum())


def _bare(cell: str) -> str:
    """Without a currency or a percent sign, and with any minus sign first."""
    text = normalised(cell).strip()
    if GAP.fullmatch(text.lower()) or not any(map(str.isdigit, text := FLAGS.get(text.lower(), text))):
        return (
            CURRENCY.sub("", text).strip().lower() if "-" in text else text.lower()
        )  # accounts show 0 as $ -
    text = GROUPING.sub("", CURRENCY.sub("", text).strip().removesuffix("%").strip()).lower()
    if text.endswith((")", "-")) and text.startswith("(") == text.endswith(")"):
        text = "-" + text[:-1].removeprefix("(").strip().removesuffix("%")
    return text.replace("- ", "-").strip()


def _shown_mark(cells: Iterable[str]) -> str | None:
    """That of most cells which can be read in one way only."""
    lead = sum(bool(DIGITS["."].fullmatch(cell)) - bool(DIGITS[","].fullmatch(cell)) for cell in cells)
    return None if lead == 0 else "." if lead > 0 else ","


def _is_in_doubt(cells: Sequence[str]) -> bool:
    bare = list(map(_bare, cells))
    return not _shown_mark(bare) and any(mark in own for own in bare for mark in DIGITS)


def _groups_by_points(cells: Sequence[str]) -> bool:
    """Beside 950, and no other fraction, 1.200 is over a thousand."""
    longest = max((len(own) for own in cells if own.isdigit()), default=0)
    return longest == 3 and any("." in own for own in cells) and not any("," in own for own in cells)


def column_views(category: Iterable[str], number: Iterable[str]) -> dict[str, View]:
    views: dict[str, View] = {name: Category(name) for name in category}
    if both := sorted(views.keys() & set(number)):
        raise InputError(f"The column {both[0]!r} cannot be both a `category` and a `number`.")
    return views | {name: Number(name) for name in number}
