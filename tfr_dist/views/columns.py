"""A table's other columns as views: categories, and numbers as spreadsheets write them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import product

import numpy as np
import pyarrow as pa
import regex
from scipy import sparse

from tfr_dist.data.domain import EXCERPTS_A_BATCH, RawColumn, Segment
from tfr_dist.data.identity import normalised
from tfr_dist.data.table import Key, Table
from tfr_dist.errors import InputError
from tfr_dist.numerics.arrays import Array, Matrix
from tfr_dist.runtime.records import Record, pack_matrix
from tfr_dist.runtime.shards import ShardedMatrix
from tfr_dist.runtime.store import BlockStore
from tfr_dist.runtime.workspace import Workspace
from tfr_dist.views.base import Encoder, Size, View, stored
from tfr_dist.views.terms import NoTermsError, TextEncoder, TextView

# pandas writes the whole numbers of a column with gaps as 1.0.
WHOLE = re.compile(r"(-?\d+)\.0+")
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


class _Column(View):
    is_column = True

    def key(self, table: Table) -> Key:
        if table.bare:
            raise InputError(f"{table.name} has no columns, so none is the {self.reads} {self.column!r}.")
        return table.require(self.column, self.reads)

    def describe(self) -> str:
        return f"the {self.reads} {self.column!r}"


@stored
@dataclass(frozen=True)
class Category(_Column, TextView):
    """A column whose cells name a group, such as a country or a plan, as one flag for each value.

    Letter case and outer spaces do not count. An empty cell has no flag, and neither has a value that the
    fit saw in fewer than two rows.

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
        values = [" ".join(cell.casefold().split()) for cell in documents]
        named = [whole[1] if (whole := WHOLE.fullmatch(own)) else own for own in values if own]
        codes = pa.array(named, pa.large_string()).dictionary_encode()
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
        makers = [
            partial(_make_shard, encoder, marks[-(at in matrix.layout.target_shards)], segments)
            for at, segments in enumerate(column.shards(matrix.layout))
        ]
        matrix.build(workspace, "Ranking numbers", makers)
        return encoder

    def _sample(self, column: RawColumn) -> tuple[Array, list[str]]:
        """Numbers of both domains, and each one's decimal mark.

        If a domain's cells are all like 52.000, it takes the mark that brings them nearer to the other's.
        """
        readings = []
        for domain in column.domains:
            cells = [own.start for own in domain.excerpts(column.view, EXCERPTS_A_BATCH).values()]
            marks = decimal_mark(cells) or ".,"
            readings.append([(self.numbers(cells, mark, domain.table.name), mark) for mark in marks])
        chosen = min(
            product(*readings), key=lambda sides: np.ptp([_magnitude(own) for own, _ in sides]).round(6)
        )
        numbers = np.concatenate([own for own, _ in chosen])
        if np.isnan(numbers).all():
            raise InputError(f"The column {self.column!r} has no numbers, or next to none. Leave it out.")
        return numbers[~np.isnan(numbers)], [mark for _, mark in chosen]

    def numbers(self, cells: Sequence[str], usual_mark: str, where: str) -> Array:
        """NaN for a gap. `usual_mark` reads 1,234 if none of these cells shows which is meant."""
        mark, numbers = _shown_mark(map(_bare, set(cells))) or usual_mark, {}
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
    mark: str  # the target's decimal mark
    width: int = STEPS + 1

    def accept(self, values: pa.Array, table: Table) -> None:
        self.view.numbers(values.to_pylist(), self.mark, table.name)

    def encode(self, values: pa.Array) -> Array:
        return self.steps(values.to_pylist(), self.mark)

    def steps(self, cells: Sequence[str], mark: str) -> Array:
        """How far each rank is above or below the middle one, step by step. A gap is a row of zeros."""
        numbers = self.view.numbers(cells, mark, "the input")
        ranks = np.interp(numbers, self.values, self.ranks)
        middle, own = (np.clip(STEPS * rank - np.arange(STEPS), 0, 1) for rank in (0.5, ranks[:, None]))
        return np.where(np.isnan(numbers)[:, None], 0, np.c_[own - middle, np.ones(len(own))]).astype(
            np.float32
        )


def _make_shard(encoder: NumberEncoder, mark: str, segments: Sequence[Segment], store: BlockStore) -> Record:
    return pack_matrix(np.concatenate([encoder.steps(own.read_texts(store), mark) for own in segments]))


def _magnitude(numbers: Array) -> float:
    sizes = np.abs(numbers[np.isfinite(numbers) & (numbers != 0)])
    return float(np.log(sizes).mean()) if len(sizes) else 0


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


def decimal_mark(cells: Sequence[str]) -> str | None:
    """Beside 950, and no other fraction, 1.200 is over a thousand."""
    bare = list(map(_bare, cells))
    longest = max((len(own) for own in bare if own.isdigit()), default=0)
    groups_by_points = (
        longest == 3 and any("." in own for own in bare) and not any("," in own for own in bare)
    )
    return _shown_mark(bare) or ("," if groups_by_points else None)


def column_views(category: Iterable[str], number: Iterable[str]) -> dict[str, View]:
    views: dict[str, View] = {name: Category(name) for name in category}
    if both := sorted(views.keys() & set(number)):
        raise InputError(f"The column {both[0]!r} cannot be both a `category` and a `number`.")
    return views | {name: Number(name) for name in number}
