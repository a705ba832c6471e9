"""Print one of the tables of time and peak memory."""

import argparse
import sys
from collections.abc import Callable, Sequence
from functools import partial

from pipelines.datasets import MissingDataError
from pipelines.measure import CommandError
from pipelines.records import ROOT
from pipelines.timings import counting, fine_tuning, gpu, reading, review, rivals, scaling, serving, shapes

# By name: what it times, what prints it given the number of repeats, and that number by default.
CASES: dict[str, tuple[str, Callable[[int], None], int]] = {
    "work": ("a default fit, against the encoder script", rivals.print_work, 1),
    "best": ("the best quality, against the default", rivals.print_best, 1),
    "fine-tuning": ("both qualities, against SetFit and fine-tuning", fine_tuning.print_rivals, 1),
    "small": ("small fits, against the plain script and skada", rivals.print_small, 5),
    "reviews": (
        "108,000 reviews at several budgets, against the plain script; it draws docs/images/budget.png",
        partial(rivals.print_reviews, ["8e6"], ROOT / "docs/images/budget.png"),
        1,
    ),
    "update": ("tfr update and the review page", review.print_updates, 1),
    "update-large": ("the same on ten million documents", partial(review.print_large_updates, 10_000_000), 1),
    "serving": ("a saved and an exported model in a new process", serving.print_serving, 5),
    "reading": ("reading each format, against pandas", reading.print_formats, 1),
    "counting": ("counting terms, against scikit-learn", counting.print_counting, 3),
    "gpu": ("every row embedded on a GPU, against sentence-transformers", gpu.print_gpu, 1),
    "awkward": ("jobs of awkward shapes", shapes.print_awkward, 3),
    "switches": ("jobs on either side of each size at which the plan changes", shapes.print_switches, 1),
    "sampling": ("the same where a sample, shards or a budget begin", shapes.print_sampling, 1),
    "shares": (
        "the driver's memory, and its share of the processor time",
        partial(scaling.print_shares, [1_000_000, 10_000_000], 100_000),
        1,
    ),
    "workers": (
        "more workers, measured and foretold",
        partial(scaling.print_workers, 3_000_000, [1, 2, 14]),
        1,
    ),
    "scaling": (
        "large fits, against the plain script and a fit on every row; it draws docs/images/scaling.png",
        partial(scaling.print_series, [100_000, 1_000_000], ROOT / "docs/images/scaling.png"),
        3,
    ),
}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m pipelines.timings",
        description=__doc__,
        epilog="\n".join(f"{name:14}{subject}" for name, (subject, _, _) in CASES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("case", choices=CASES, metavar="CASE", help="one of those below")
    parser.add_argument("--repeats", type=int, metavar="N", help="of each run; the median one is shown")
    options = parser.parse_args(arguments)
    if options.repeats is not None and options.repeats < 1:
        parser.error("--repeats must be at least 1")
    _, print_case, repeats = CASES[options.case]
    try:
        print_case(options.repeats or repeats)
    except (MissingDataError, CommandError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
