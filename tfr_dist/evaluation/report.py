"""report.html: one page that needs no other file, no script and no network."""

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from scipy import linalg, sparse

from tfr_dist.evaluation import wording
from tfr_dist.labels.base import Guesses
from tfr_dist.numerics.arrays import Array, Matrix

Summary = dict[str, Any]

MOST_CONFUSED_CLASSES, MOST_CHANGED = 10, 8

_CONTROLS = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0)], " ")

FLAT = 1e-3


@dataclass(frozen=True)
class Document:
    id: object
    prediction: object
    confidence: float
    unadapted: object
    text: str | None  # only its start; None if the input is numbers


@dataclass(frozen=True)
class Examples:
    to_check: list[Document]
    differing: list[Document]  # labelled otherwise without adaptation

    @classmethod
    def of(
        cls,
        guesses: Guesses,
        unadapted: Array,
        to_check: Array,
        read: Callable[[Array], tuple[pd.Series, list[str | None]]],
    ) -> "Examples":
        """`read` gives the ids and texts of rows, which are in ascending order."""
        changed = _rows_that_changed(guesses.differs(unadapted), guesses.confidence)
        rows = np.union1d(to_check, changed)
        (ids, texts), few = read(rows), guesses[rows]
        own, other = (few.brief(values).tolist() for values in (few.values, unadapted[rows]))
        found = map(Document, ids.to_numpy(object, na_value=None), own, few.confidence.tolist(), other, texts)
        documents = dict(zip(rows, found, strict=True))
        return cls([documents[row] for row in to_check], [documents[row] for row in changed])


def _rows_that_changed(differs: Array, confidence: Array) -> Array:
    """A few, from the surest to the least sure: the surest alone would flatter the adaptation."""
    rows = np.flatnonzero(differs)
    rows = rows[np.argsort(-confidence[rows], kind="stable")]
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST_CHANGED)).astype(int)]


@dataclass(frozen=True)
class Scatter:
    points: Array  # two columns, each from 0 to 1
    is_target: Array
    is_flat: bool  # the rows lie on a line, so the second column is random


def one_line(text: object, letters: int) -> str:
    """At most that many letters, with single spaces for white space and control characters."""
    words = str(text).strip()
    line = " ".join(words[: 4 * letters].translate(_CONTROLS).split())
    return line if len(line) <= letters and len(words) <= 4 * letters else line[: letters - 1] + "…"


def fit_page(summary: Summary, examples: Examples, projections: Sequence[Scatter], in_folder: bool) -> bytes:
    """Outside a run folder, its advice is for Python."""
    return _render(
        "fit.html",
        summary=summary,
        examples=examples,
        in_folder=in_folder,
        projections=projections,
        classes=wording.largest_first(summary["target_shares"], summary["estimates"].get("shares", {})),
        curves=curves(summary["history"]),
        confusions=confusions(summary["scores"])
        if "confusion" in summary.get("scores", {}).get("adapted", {})
        else {},
    )


def mkl_page(summary: Summary) -> bytes:
    return _render("mkl.html", summary=summary)


def sweep_page(summary: Summary, trials: Sequence[Mapping[str, Any]], plot: bytes) -> bytes:
    """`trials` are the rows of the results table, and `plot` is a PNG."""
    return _render("sweep.html", summary=summary, trials=trials, plot=base64.b64encode(plot).decode())


def _render(template: str, **content: object) -> bytes:
    return _templates().get_template(template).render(content).encode(errors="replace")


@cache
def _templates() -> jinja2.Environment:
    """Kept, because compiling the templates takes longer than filling them, and each update writes a page."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tfr_dist.evaluation"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent="{:.1%}".format, commas="{:,}".format, one_line=one_line)
    environment.tests["has_figures"] = lambda name, found: any(map(wording.figure, found[name].values()))
    environment.globals["wording"] = wording
    return environment


@dataclass(frozen=True)
class Curve:
    title: str
    step: str
    pattern: str  # for printing a value
    values: list[float]

    @property
    def points(self) -> list[tuple[float, float]]:
        """Each coordinate from 0 to 1."""
        low, span = min(self.values), np.ptp(self.values)
        last = len(self.values) - 1
        return [(at / last, (value - low) / span if span else 0.5) for at, value in enumerate(self.values)]


def curves(history: Sequence[Mapping[str, Any]]) -> list[Curve]:
    """Those with at least two points."""
    steps = [entry["objective"] for entry in history if entry["stage"] == "weights"]
    rounds = [entry["changed"] for entry in history if "changed" in entry]
    both = (
        Curve("Objective, while the weights are learned", "step", "{:.5g}", steps),
        Curve("Target labels that changed", "round", "{:.1%}", rounds),
    )
    return [curve for curve in both if len(curve.values) > 1 and np.isfinite(curve.values).all()]


@dataclass(frozen=True)
class Confusion:
    names: list[str]
    counts: list[list[int]]  # with a last row and column for all other classes, if there are any


def confusions(scores: Mapping[str, Any]) -> dict[str, Confusion]:
    """For both models, on the same classes: those with the most rows."""
    tables = {model: scores[model]["confusion"] for model in ("adapted", "unadapted")}
    sizes = {given: 0 for table in tables.values() for row in table.values() for given in row}
    sizes |= {true: sum(row.values()) for true, row in tables["adapted"].items()}
    names = sorted(sorted(sizes, key=lambda name: (-sizes[name], name))[:MOST_CONFUSED_CLASSES])
    place, size = {name: at for at, name in enumerate(names)}, len(names) + (len(sizes) > len(names))
    shown = {}
    for model, table in tables.items():
        counts = [[0] * size for _ in range(size)]
        for true, row in table.items():
            for given, count in row.items():
                counts[place.get(true, -1)][place.get(given, -1)] += count
        shown[model] = Confusion(names, counts)
    return shown


def scatter_of(views: list[Matrix], is_target: Array) -> Scatter:
    """On the two principal components, with every view counting alike."""
    gram, size = np.sum([_unit_gram(view) for view in views], axis=0), len(is_target)
    variances, directions = linalg.eigh(gram, subset_by_index=(size - 2, size - 1))
    points = directions[:, ::-1] * (variances[::-1] > 0)
    if is_flat := bool(variances[0] <= FLAT * variances[1]):
        points[:, 1] = np.random.default_rng(0).random(size)
    spans = np.ptp(points, axis=0)
    points = np.divide(points - points.min(axis=0), spans, out=np.full_like(points, 0.5), where=spans > 0)
    return Scatter(points, is_target, is_flat)


def _unit_gram(rows: Matrix) -> Array:
    """Centred, and of trace 1."""
    rows = rows.astype(np.float64)
    if sparse.issparse(rows):
        gram = sparse.csr_array(rows @ rows.T).toarray()
        gram -= gram.mean(axis=0)
        gram -= gram.mean(axis=1, keepdims=True)
    else:
        rows = rows - rows.mean(axis=0)
        gram = rows @ rows.T
    return gram / (gram.trace() or 1)
