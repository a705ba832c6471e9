"""What the labelling rule scores with each of its constants changed, one at a time."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from statistics import fmean
from unittest.mock import patch

from pipelines.datasets import MissingDataError
from pipelines.markdown import print_header, print_row
from pipelines.scores import fitted, score
from pipelines.tasks import SUITES, Task
from tfr_dist.methods.tfr import constants

CHANGES = (
    ("EQUAL_PART", 0.99),
    ("TARGET_RIDGE", 0.3),
    ("TARGET_RIDGE", 3.0),
    ("CAUTIOUS_ROUNDS", 5),
    ("LIGHT_PENALTY", 1),
    ("WEAK_HOMOPHILY", 1.1),
    ("TRIAL_DISCORD", 1000),
    ("MOST_DISCORD", 1),
    ("MOST_EXCESS_HOMOPHILY", 1),
)


@contextmanager
def changed(name: str, value: float) -> Iterator[None]:
    """In every module that has imported it."""
    with ExitStack() as stack:
        for title, module in [*sys.modules.items()]:
            if title.startswith(str(constants.__package__)) and hasattr(module, name):
                stack.enter_context(patch.object(module, name, value))
        yield


def accuracy(task: Task) -> float:
    return score(task, fitted(task, {}).transduction_)["accuracy"]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m pipelines.constants", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=["work", "newsgroups-small"])
    names = parser.parse_args(arguments).suites
    try:
        suites = [[*SUITES[name]()] for name in names]
    except MissingDataError as error:
        sys.exit(str(error))

    def scores() -> list[float]:
        return [fmean(map(accuracy, tasks)) for tasks in suites]

    usual = scores()
    print_header("Change", *(f"`{name}`, points" for name in names))
    for name, value in CHANGES:
        with changed(name, value):
            gains = [f"{own - before:+.1f}" for own, before in zip(scores(), usual, strict=True)]
        print_row(f"`{name}` from {getattr(constants, name):g} to {value:g}", *gains)


if __name__ == "__main__":
    main()
