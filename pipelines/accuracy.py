"""Print TFR's accuracy on the benchmark suites, beside that of a linear SVM trained on the source."""

import argparse
import ast
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any
from unittest.mock import patch

import numpy as np
from sklearn.metrics import f1_score
from sklearn.svm import LinearSVC

from pipelines import encoder_script
from pipelines.datasets import MissingDataError
from pipelines.faces import print_faces_table
from pipelines.markdown import print_header, print_row
from pipelines.tasks import SUITES, Task
from tfr_dist import TFR, TFRWarning
from tfr_dist.views import Embedding

SUITE_NAMES = (*SUITES, "faces")
HARM_POINTS = 2
SURE = 0.95
COLUMNS = (
    "plain (macro-F1)",
    "TFR (macro-F1)",
    "worst task against plain",
    "adapted strongly",
    "warned",
    "confidence off by",
    f"right at {SURE} or more (share of rows)",
)


@dataclass(frozen=True)
class Score:
    """Percentages. Macro-F1 is over the classes that the target has."""

    accuracy: float
    macro_f1: float

    @classmethod
    def of(cls, labels: np.ndarray, predictions: np.ndarray) -> "Score":
        f1 = f1_score(labels, predictions, labels=np.unique(labels), average="macro")
        return cls(100 * np.mean(labels == predictions), 100 * f1)


@dataclass(frozen=True)
class Result:
    plain: Score
    adapted: Score
    confidence: np.ndarray  # of each scored row
    correct: np.ndarray
    strong: bool = False
    warned: bool = False
    rivals: tuple[Score, ...] = ()

    @property
    def gain(self) -> float:
        return self.adapted.accuracy - self.plain.accuracy


def evaluate(task: Task, settings: Mapping[str, Any]) -> Result:
    source_features, target_features = task.matrices()
    plain = LinearSVC(random_state=0).fit(source_features, task.source_labels).predict(target_features)
    model = fitted(task, settings)
    labels, own = (
        task.scored(task.target_labels),
        task.scored(model.transduction_),
    )
    return Result(
        Score.of(labels, task.scored(plain)),
        Score.of(labels, own),
        task.scored(model.target_proba_.max(axis=1)),
        own == labels,
        model.adaptation_ == "strong",
        any("empty" not in note for note in model.warnings_),
    )


def fitted(task: Task, settings: Mapping[str, Any]) -> TFR:
    with warnings.catch_warnings(action="ignore", category=TFRWarning):
        return TFR(**settings).fit(task.source, task.source_labels, task.target, report=False)


def _in_the_library(model: str, column: str, backend: str) -> Embedding:
    return Embedding(model, column, backend="sentence-transformers", max_tokens=encoder_script.TOKENS)


def rivals(task: Task, settings: Mapping[str, Any]) -> tuple[Score, Score]:
    """The encoder script, and TFR's own views and kernels with no adaptation."""
    # The script's library and model, through the cache.
    view = Embedding(encoder_script.MODEL, backend="sentence-transformers", max_tokens=encoder_script.TOKENS)
    script = encoder_script.classify(view.identity().embed([*task.source, *task.target]), task.source_labels)
    unadapted = fitted(
        task, {**settings, "mmd_weight": 0, "graph_weight": 0, "adaptation": "cautious"}
    ).transduction_
    labels = task.scored(task.target_labels)
    return Score.of(labels, task.scored(script)), Score.of(labels, task.scored(unadapted))


def summarise(results: Sequence[Result]) -> tuple[str, ...]:
    """The table's cells. Scores are means over tasks, and the sure rows are pooled."""

    def mean_cell(scores: Sequence[Score]) -> str:
        return f"{fmean(own.accuracy for own in scores):.1f} ({fmean(own.macro_f1 for own in scores):.1f})"

    sure = np.concatenate([result.correct[result.confidence >= SURE] for result in results])
    share = len(sure) / sum(len(result.correct) for result in results)
    return (
        mean_cell([result.plain for result in results]),
        mean_cell([result.adapted for result in results]),
        f"{min(result.gain for result in results):+.1f}",
        f"{sum(result.strong for result in results)} of {len(results)}",
        f"{sum(result.warned for result in results)}",
        f"{100 * fmean(abs(result.confidence.mean() - result.correct.mean()) for result in results):.1f}",
        f"{100 * sure.mean():.1f} ({share:.0%})" if len(sure) else "none",
        *map(mean_cell, zip(*(result.rivals for result in results), strict=True)),
    )


def print_suites_table(
    suites: Sequence[str], settings: Mapping[str, Any], *, each: bool, with_rivals: bool
) -> None:
    print_header("suite", *COLUMNS, *(("encoder script", "TFR's views, unadapted") if with_rivals else ()))
    harmed, lowest = [], []
    for suite in suites:
        results, names = [], []
        for task in SUITES[suite]():
            result = evaluate(task, settings)
            names.append(task.name)
            results.append(replace(result, rivals=rivals(task, settings)) if with_rivals else result)
            if result.gain < -HARM_POINTS:
                warning = "with a warning" if result.warned else "without a warning"
                harmed.append(f"{suite}, {task.name}: {result.gain:+.1f}, {warning}")
            if each:
                print_row(f"{suite}: {task.name}", *summarise(results[-1:]))
        print_row(f"`{suite}`", *summarise(results))
        if with_rivals:
            name, worst = min(zip(names, results, strict=True), key=lambda pair: pair[1].adapted.accuracy)
            lowest.append(
                f"{suite}, {name}: {worst.adapted.accuracy:.1f} (plain: {worst.plain.accuracy:.1f})"
            )
    for line in lowest:
        print(f"\nLowest score: {line}")
    for line in harmed:
        print(f"\nUnder plain: {line}")


def parse_setting(text: str) -> tuple[str, Any]:
    name, separator, value = text.partition("=")
    known = TFR().get_params(deep=False)
    if not separator or name not in known:
        raise argparse.ArgumentTypeError(
            f"expected KEY=VALUE with a key from {', '.join(known)}; got {text!r}"
        )
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        # The shell strips quotes, so a bare word such as solver=dense is meant as a string.
        return name, value


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m pipelines.accuracy", description=__doc__)
    parser.add_argument(
        "suites",
        nargs="*",
        metavar="SUITE",
        help=f"all, or any of {', '.join(SUITE_NAMES)} (default: newsgroups)",
    )
    parser.add_argument(
        "--skip", nargs="+", choices=SUITE_NAMES, default=[], metavar="SUITE", help="not these"
    )
    parser.add_argument("--each", action="store_true", help="add a row for every task")
    parser.add_argument(
        "--rivals", action="store_true", help="for text, add the encoder script and TFR with no adaptation"
    )
    parser.add_argument(
        "--exact-encoder", action="store_true", help="run the encoder in sentence-transformers, unquantised"
    )
    parser.add_argument(
        "--set",
        dest="settings",
        action="extend",
        nargs="+",
        default=[],
        type=parse_setting,
        metavar="KEY=VALUE",
        help="settings of TFR as Python literals, for example embed=False",
    )
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.suites if name not in ("all", *SUITE_NAMES)]:
        parser.error(f"no suite named {', '.join(unknown)}; choose from all, {', '.join(SUITE_NAMES)}")
    chosen = SUITE_NAMES if "all" in options.suites else options.suites or ["newsgroups"]
    chosen, settings = [name for name in chosen if name not in options.skip], dict(options.settings)

    try:
        if suites := [name for name in chosen if name in SUITES]:
            encoder = _in_the_library if options.exact_encoder else Embedding
            with patch("tfr_dist.views.defaults.Embedding", encoder):
                print_suites_table(suites, settings, each=options.each, with_rivals=options.rivals)
            print()
        if "faces" in chosen:
            print_faces_table(settings)
    except MissingDataError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
