"""Run the TFR paper's experiments as sweeps. The defaults are the paper's ten repeats and its grids."""

import argparse
import sys
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pipelines.datasets import MissingDataError
from pipelines.faces import face_splits
from pipelines.paper import figure, text
from pipelines.paper.grids import GRIDS, PAPER_POINTS
from pipelines.paper.sweeping import Experiment
from tfr_dist import TFRError, TFRWarning
from tfr_dist.runtime.cluster import connect


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pipelines.paper", description=__doc__)
    parser.add_argument("experiment", choices=["table", "faces", "convergence"])
    parser.add_argument(
        "--out", type=Path, help="a folder for the runs, which resume (default: a temporary one)"
    )
    parser.add_argument("--plots", type=Path, metavar="FOLDER", help="default: --out, or the current folder")
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument(
        "--points", type=int, default=PAPER_POINTS, help="for each method, its defaults included"
    )
    parser.add_argument("--methods", nargs="+", choices=GRIDS)
    parser.add_argument(
        "--suites", nargs="+", choices=text.SHARES, default=list(text.SHARES), help="for table"
    )
    parser.add_argument("--sizes", type=int, metavar="N", help="for table: only the N smallest target shares")
    parser.add_argument("--scheduler", help="default: a local cluster")
    options = parser.parse_args()
    if min(options.repeats, options.points, 1 if options.sizes is None else options.sizes) < 1:
        parser.error("--repeats, --points and --sizes must be at least 1")
    if options.points > PAPER_POINTS:
        parser.error(f"--points must be at most {PAPER_POINTS}, so that every method has as many")
    warnings.simplefilter("ignore", TFRWarning)
    options.plots = options.plots or options.out or Path()
    options.plots.mkdir(parents=True, exist_ok=True)
    try:
        with TemporaryDirectory(prefix="tfr-paper-") as scratch:
            options.out = options.out or Path(scratch)
            run(options)
    except (MissingDataError, TFRError) as error:
        sys.exit(str(error))


def run(options: argparse.Namespace) -> None:
    if options.experiment == "convergence":
        figure.show_convergence(options.plots / "convergence.png")
        return
    if options.experiment == "table":
        splits = partial(text.splits, options.suites, options.sizes)
        experiment = Experiment(splits, options.methods or text.METHODS, options.points, "source", {})
    else:
        fixed = {"tfr": {"embedding": "metric"}}
        experiment = Experiment(
            face_splits, options.methods or figure.METHODS, options.points, "target", fixed
        )
    with connect(options.scheduler, None):
        errors = experiment.run(options.out / options.experiment, options.repeats)
    if options.experiment == "table":
        text.print_tables(errors)
    else:
        figure.show_faces(errors, options.plots / "faces.png")


if __name__ == "__main__":
    main()
