"""What answering the suggested rows gains, beside answering as many random ones."""

import argparse
import warnings

import numpy as np

from pipelines.accuracy import Score
from pipelines.markdown import print_header, print_row
from pipelines.tasks import SUITES, Task
from tfr_dist import TFR, TFRWarning


def scores_after_checking(task: Task, count: int) -> list[Score]:
    """With no answers, the suggested rows' and random rows'. The data set's own labels are the answers."""

    def fitted(rows: np.ndarray) -> tuple[TFR, Score]:
        model = TFR()
        answers = dict(zip(rows, task.target_labels[rows], strict=True))
        predicted = model.fit(task.source, task.source_labels, task.target, checked=answers).predict(
            task.target
        )
        return model, Score.of(np.delete(task.target_labels, rows), np.delete(predicted, rows))

    first, unchecked = fitted(np.zeros(0, int))
    at_random = np.random.default_rng(0).permutation(len(task.target_labels))[:count]
    return [unchecked, fitted(first.to_check_[:count])[1], fitted(at_random)[1]]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pipelines.checking", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=["newsgroups-rare"])
    parser.add_argument("--rows", type=int, default=40)
    options = parser.parse_args()
    warnings.simplefilter("ignore", TFRWarning)
    print_header("suite", "no answers", f"{options.rows} suggested rows", f"{options.rows} random rows")
    for suite in options.suites:
        by_task = [scores_after_checking(task, options.rows) for task in SUITES[suite]()]
        means = np.mean([[(score.accuracy, score.macro_f1) for score in row] for row in by_task], axis=0)
        print_row(f"`{suite}`", *(f"{accuracy:.1f} ({f1:.1f})" for accuracy, f1 in means))


if __name__ == "__main__":
    main()
