"""Print TFR's accuracy on the benchmark suites, beside that of a linear SVM trained on the source."""

import argparse
import ast
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.svm import LinearSVC

from pipelines.datasets import MissingDataError
from pipelines.faces import print_faces_table
from pipelines.markdown import print_header, print_row
from pipelines.tasks import SUITES, Task
from tfr_dist import TFR, TFRWarning
from tfr_dist.views import Words

SUITE_NAMES = (*SUITES, "faces")
HARM_POINTS = 2


@dataclass(frozen=True)
class Score:
    """Percentages. The balanced one is the mean recall of the classes that the target has."""

    accuracy: float
    balanced: float

    @classmethod
    def of(cls, labels: np.ndarray, predictions: np.ndarray) -> "Score":
        correct = labels == predictions
        recalls = [correct[labels == label].mean() for label in np.unique(labels)]
        return cls(100 * correct.mean(), 100 * fmean(recalls))


@dataclass(frozen=True)
class Result:
    unadapted: Score
    adapted: Score
    seconds: float  # TFR's alone: vectorising, fitting and predicting
    warned: bool = False  # about its class shares


def evaluate(task: Task, settings: Mapping[str, Any]) -> Result:
    source_features, target_features = task.matrices()
    unadapted = LinearSVC(random_state=0).fit(source_features, task.source_labels).predict(target_features)

    if task.is_text:
        settings = {"views": {"words": Words(ngrams=task.ngrams)}, **settings}
    start = perf_counter()
    with warnings.catch_warnings(action="ignore", category=TFRWarning):
        model = TFR(**settings).fit(task.source, task.source_labels, task.target)
        adapted = model.predict(task.target)
    warned = any("target_prior" in note for note in model.warnings_)
    seconds = perf_counter() - start
    labels = task.scored(task.target_labels)
    return Result(
        Score.of(labels, task.scored(unadapted)), Score.of(labels, task.scored(adapted)), seconds, warned
    )


def summarise(results: Sequence[Result]) -> tuple[str, ...]:
    """The table's cells: mean scores, the smallest gain and the total time."""

    def mean_cell(scores: Sequence[Score]) -> str:
        accuracy = fmean(score.accuracy for score in scores)
        balanced = fmean(score.balanced for score in scores)
        return f"{accuracy:.1f} ({balanced:.1f})"

    return (
        mean_cell([result.unadapted for result in results]),
        mean_cell([result.adapted for result in results]),
        f"{min(result.adapted.accuracy - result.unadapted.accuracy for result in results):+.1f}",
        f"{sum(result.seconds for result in results):.1f}",
    )


def print_suites_table(suites: Sequence[str], settings: Mapping[str, Any], *, each: bool) -> None:
    print_header(
        "suite", "no adaptation (balanced)", "TFR (balanced)", "worst task against no adaptation", "seconds"
    )
    harmed = []
    for suite in suites:
        results = []
        for task in SUITES[suite]():
            results.append(evaluate(task, settings))
            if (gain := results[-1].adapted.accuracy - results[-1].unadapted.accuracy) < -HARM_POINTS:
                warning = "with a warning" if results[-1].warned else "without a warning"
                harmed.append(f"{suite}, {task.name}: {gain:+.1f}, {warning}")
            if each:
                print_row(f"{suite}: {task.name}", *summarise(results[-1:]))
        print_row(f"`{suite}`", *summarise(results))
    for line in harmed:
        print(f"\nUnder no adaptation: {line}")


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
    parser.add_argument("--each", action="store_true", help="add a row for every task")
    parser.add_argument(
        "--set",
        dest="settings",
        action="extend",
        nargs="+",
        default=[],
        type=parse_setting,
        metavar="KEY=VALUE",
        help="settings of TFR as Python literals, for example learn_weights=False",
    )
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.suites if name not in ("all", *SUITE_NAMES)]:
        parser.error(f"no suite named {', '.join(unknown)}; choose from all, {', '.join(SUITE_NAMES)}")
    chosen = SUITE_NAMES if "all" in options.suites else options.suites or ["newsgroups"]
    settings = dict(options.settings)

    try:
        if suites := [name for name in chosen if name in SUITES]:
            print_suites_table(suites, settings, each=options.each)
            print()
        if "faces" in chosen:
            print_faces_table(settings)
    except MissingDataError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
