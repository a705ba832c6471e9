"""Time and peak memory of `tfr fit` by stage, against the number of documents, classes and workers."""

import argparse
import json
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from pipelines.generated import write_corpus
from pipelines.markdown import print_header, print_row
from pipelines.measure import CommandError, measure
from pipelines.scaling_results import (
    GIBIBYTE,
    Case,
    Cost,
    Result,
    load_results,
    save_results,
    stage_costs,
    stage_names,
)

SERIES = ("rows", "classes", "workers")
TFR_OPTIONS = ("--form", "landmarks", "--graph", "approximate", "--set", "graph_weight=1", "--no-embed")
PARALLEL_STAGES = ("Counting terms", "Weighting terms", "Computing kernel blocks")


def run_case(case: Case) -> Result:
    with TemporaryDirectory(prefix="tfr-scaling-") as scratch:
        corpus = write_corpus(Path(scratch), case.rows, case.classes)
        files = (corpus.source, corpus.target)
        run = Path(scratch) / "run"
        predictions = run / "predictions.csv"
        if case.workers:
            flags = ("--workers", str(case.workers), *TFR_OPTIONS)
            measurement = measure([sys.executable, "-m", "tfr_dist", "fit", *files, "--out", run, *flags])
            summary = json.loads((run / "summary.json").read_text())
        else:
            run.mkdir()
            measurement = measure([sys.executable, "-m", "pipelines.plain", *files, "--out", predictions])
            summary = {"stages": []}
        table = pd.read_csv(predictions, usecols=["id", "prediction"])
    # A row missing from the predictions counts as wrong.
    correct = (table["prediction"] == corpus.target_labels[table["id"]]).sum()
    return Result(
        case,
        Cost(measurement.seconds, measurement.peak_bytes / GIBIBYTE),
        float(100 * correct / len(corpus.target_labels)),
        stage_costs(summary["stages"], measurement),
        summary.get("graph_recall") or {},
    )


def print_totals_header(series: str) -> None:
    print_header(f"by {series}", "seconds", "times the first", "peak memory, GiB", "accuracy", "graph recall")


def print_totals(result: Result, first: Result) -> None:
    print_row(
        result.case.name,
        f"{result.total.seconds:.1f}",
        f"{result.total.seconds / first.total.seconds:.2f}",
        f"{result.total.gibibytes:.2f}",
        f"{result.accuracy:.1f}",
        ", ".join(f"{recall:.2f}" for recall in result.graph_recall.values()),
    )


def print_stages(series: str, results: Sequence[Result]) -> None:
    print_header(f"seconds (peak GiB) by {series}", *(f"{getattr(run.case, series):,}" for run in results))
    for name in stage_names(results):
        costs = (run.stages.get(name) for run in results)
        print_row(name, *(f"{cost.seconds:.1f} ({cost.gibibytes:.2f})" if cost else "" for cost in costs))


def print_speed_up(one: Result, two: Result) -> None:
    print_header("stage", "seconds, 1 worker", "seconds, 2 workers", "times faster")
    for name, stages in (*((name, [name]) for name in PARALLEL_STAGES), ("together", PARALLEL_STAGES)):
        slow, fast = one.seconds_in(stages), two.seconds_in(stages)
        print_row(name, f"{slow:.1f}", f"{fast:.1f}", f"{slow / fast:.2f}" if fast else "")


def cases_of(series: str, rows: Sequence[int], classes: Sequence[int]) -> list[Case]:
    return {
        "rows": [*(Case(size, 2, 2) for size in rows), Case(rows[0], 2, 0)],
        "classes": [Case(rows[0], count, 2) for count in classes],
        "workers": [Case(rows[0], 2, workers) for workers in (1, 2)],
    }[series]


def report_series(series: str, options: argparse.Namespace, known: dict[Case, Result]) -> list[Result]:
    """Run the cases that are not yet known, print the tables, and return the runs of `tfr fit`."""
    results = []
    print_totals_header(series)
    for case in cases_of(series, options.rows, options.classes):
        if case not in known and not options.no_run:
            known[case] = run_case(case)
            if options.results:
                save_results(options.results, known)
        if case in known:
            results.append(known[case])
            print_totals(results[-1], results[0])
    print()
    if fits := [result for result in results if result.case.workers]:
        print_stages(series, fits)
        print()
    if series == "workers" and len(fits) == 2:
        print_speed_up(*fits)
        print()
    return fits


def parse_options(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m pipelines.scaling", description=__doc__)
    parser.add_argument("series", nargs="*", help=f"any of {', '.join(SERIES)} (default: all)")
    parser.add_argument(
        "--rows",
        type=int,
        nargs="+",
        default=[100_000, 300_000, 1_000_000],
        metavar="N",
        help="numbers of documents; the other series use the first (default: %(default)s)",
    )
    parser.add_argument(
        "--classes", type=int, nargs="+", default=[5, 50], metavar="N", help="default: %(default)s"
    )
    parser.add_argument("--results", type=Path, metavar="FILE", help="JSON; runs in it are not repeated")
    parser.add_argument("--no-run", action="store_true", help="only print and draw what --results holds")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="the PNG to draw")
    options = parser.parse_args(arguments)
    options.series = options.series or SERIES
    if unknown := [name for name in options.series if name not in SERIES]:
        parser.error(f"no series named {', '.join(unknown)}; choose from {', '.join(SERIES)}")
    for series in options.series:
        for case in cases_of(series, options.rows, options.classes):
            if not 2 <= case.classes <= case.rows // 5:
                parser.error(f"{case.name}: give at least 2 classes, and 5 documents for each")
    if options.no_run and not (options.results and options.results.is_file()):
        parser.error("--no-run needs --results with the file of an earlier run")
    for path in filter(None, (options.results, options.plot)):
        if not path.parent.is_dir():
            parser.error(f"the folder {path.parent} does not exist; create it first")
    if options.plot and not find_spec("matplotlib"):
        parser.error("--plot needs matplotlib: pip install -e '.[bench]'")
    return options


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse_options(arguments)
    try:
        known = load_results(options.results) if options.results and options.results.exists() else {}
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"{options.results} does not hold scaling results ({error}). Give --results another file.")
    try:
        fits = {name: results for name in options.series if (results := report_series(name, options, known))}
    except CommandError as error:
        sys.exit(str(error))
    if not fits:
        sys.exit(f"{options.results} has no run of these sizes. Give the --rows and --classes that made it.")
    if options.plot:
        from pipelines.scaling_plot import draw

        draw(fits, options.plot)


if __name__ == "__main__":
    main()
