"""tfr fit"""

from typing import Any

import click

from tfr_dist.cli.options import (
    COUNT,
    method_options,
    parse_prior,
    run_options,
    take_reading,
    take_settings,
    view_options,
)
from tfr_dist.cli.printing import print_files, print_findings, print_plan, say
from tfr_dist.cli.running import run_job
from tfr_dist.runs.jobs import FitJob, PlanJob

SETTING_FLAGS = (
    "target_prior",
    "kernels",
    "solver",
    "step",
    "form",
    "n_landmarks",
    "graph",
    "memory",
    "block_rows",
)


@click.command()
@click.argument("source")
@click.argument("target")
@click.option("--out", metavar="RUN", help="A new folder for the results.  [required]")
@view_options
@click.option(
    "--method",
    default="tfr",
    show_default=True,
    metavar="NAME",
    help="Or paper, paper-avg, none, mkl, tca, sstca, jda, cdml, igml, trflda, sa.",
)
@click.option(
    "--target-prior", callback=parse_prior, metavar="SHARES", help="Known shares: a=0.2,b=0.8, or source."
)
@click.option(
    "--checked", multiple=True, metavar="FILE", help="Ids and labels of target rows that you checked."
)
@click.option("--solver", type=click.Choice(["auto", "dense", "iterative"]))
@click.option("--step", type=click.Choice(["newton", "reduced-gradient"]))
@method_options
@click.option("--form", type=click.Choice(["auto", "tiles", "landmarks"]), help="Exact, or large-scale.")
@click.option("--landmarks", "n_landmarks", type=COUNT, metavar="N", help="In that form.  [default: 1000]")
@click.option(
    "--graph", type=click.Choice(["auto", "exact", "approximate"]), help="How neighbours are found."
)
@click.option("--dry-run", is_flag=True, help="Print the plan, and stop.")
@click.option("--block-rows", type=COUNT, metavar="N", help="Rows in a block.")
@run_options
def fit(workers: int | None, scheduler: str | None, **flags: Any) -> None:
    """Learn from the labelled SOURCE, and label the TARGET.

    Each is a file, a folder or a quoted glob. Labels in the target serve only for the reported accuracy.
    """
    job = fit_job(flags)
    print_fit(job, run_job(job, workers, scheduler))


def fit_job(flags: dict[str, Any]) -> FitJob:
    dry_run = flags.pop("dry_run")
    if flags["out"] is None and not dry_run:
        raise click.UsageError("Missing option '--out'.")
    flags["out"] = flags["out"] or "."
    reading = take_reading(flags)
    settings = take_settings(flags, SETTING_FLAGS)
    return (PlanJob if dry_run else FitJob)(settings=settings, reading=reading, **flags)


def print_fit(job: FitJob, summary: dict[str, Any]) -> None:
    rows = summary["rows"]
    if isinstance(job, PlanJob):
        say(f"{rows['source']:,} source rows and {rows['target']:,} target rows. Nothing was written.")
        print_plan(summary["plan"], summary["resources"])
        return
    say(f"Labelled {rows['target']:,} target rows from {rows['source']:,} source rows.")
    print_findings(summary)
    print_files(job.out, summary)
