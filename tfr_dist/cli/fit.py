"""tfr fit"""

from typing import Any

import click

from tfr_dist.cli.options import (
    COUNT,
    cluster_options,
    column_options,
    parse_prior,
    parse_settings,
    take_reading,
)
from tfr_dist.cli.printing import print_findings, say
from tfr_dist.cli.running import run_job
from tfr_dist.runs.jobs import FitJob


@click.command()
@click.argument("source")
@click.argument("target")
@click.option("--out", required=True, metavar="RUN", help="A new folder for the results.")
@column_options
@click.option("--no-text", is_flag=True, help="Read only the --vectors columns.")
@click.option("--ngrams", type=COUNT, metavar="N", help="Also runs of up to N words.  [default: 1]")
@click.option("--max-features", type=COUNT, metavar="N", help="Most terms kept.  [default: 1000000]")
@click.option("--method", default="tfr", show_default=True, metavar="NAME", help="tfr, paper or paper-avg.")
@click.option(
    "--target-prior", callback=parse_prior, metavar="SHARES", help="Known shares: a=0.2,b=0.8, or source."
)
@click.option("--kernels", metavar="LIST", help="Such as linear,gaussian:2,polynomial:3.  [default: eleven]")
@click.option("--solver", type=click.Choice(["auto", "dense", "iterative"]))
@click.option("--step", type=click.Choice(["newton", "reduced-gradient"]))
@click.option(
    "--set",
    "settings",
    multiple=True,
    callback=parse_settings,
    metavar="NAME=VALUE",
    help="Any other setting of the method, such as alpha=0.1.",
)
@click.option("--block-rows", type=COUNT, metavar="N", help="Rows in a block.")
@click.option("--store", metavar="URL", help="Where scratch blocks go.  [default: in RUN]")
@click.option("--keep-blocks", is_flag=True, help="Leave the scratch blocks in place.")
@cluster_options
@click.help_option("-h", "--help")
def fit(workers: int | None, scheduler: str | None, **flags: Any) -> None:
    """Learn from the labelled SOURCE, and label the TARGET.

    Each is a file, a folder or a quoted glob. Labels in the target serve only for the reported accuracy.
    """
    job = fit_job(flags)
    print_fit(job, run_job(job, workers, scheduler))


def fit_job(flags: dict[str, Any]) -> FitJob:
    reading = take_reading(flags)
    named = {name: flags.pop(name) for name in ("target_prior", "kernels", "solver", "step", "block_rows")}
    settings = flags.pop("settings") | {name: value for name, value in named.items() if value is not None}
    return FitJob(settings=settings, reading=reading, **flags)


def print_fit(job: FitJob, summary: dict[str, Any]) -> None:
    rows = summary["rows"]
    say(f"Labelled {rows['target']:,} target rows from {rows['source']:,} source rows.")
    print_findings(summary)
    say(f"\nWrote to {job.out}: {', '.join(summary['files'])}")
    if "blocks" in summary:
        say(f"Kept the blocks in {summary['blocks']}")
