"""tfr demo"""

import shlex
from itertools import count
from pathlib import Path

import click

from tfr_dist.cli.fit import print_fit
from tfr_dist.cli.options import cluster_options
from tfr_dist.cli.printing import say
from tfr_dist.cli.running import run_job
from tfr_dist.errors import InputError
from tfr_dist.runs.jobs import FitJob

FOLDER = "tfr-demo"


@click.command()
@click.option("--out", type=click.Path(path_type=Path), help=f"A new folder.  [default: {FOLDER}]")
@cluster_options
@click.help_option("-h", "--help")
def demo(out: Path | None, workers: int | None, scheduler: str | None) -> None:
    """Generate a small corpus of two domains, and run a fit on it."""
    from tfr_dist.runs.demo import write_demo_corpus

    folder = out or _unused_folder()
    if folder.is_file() or any(folder.glob("*")):
        raise InputError(f"{folder} already exists. Choose another --out, or remove it first.")
    source, target = write_demo_corpus(folder)
    say(f"Wrote a generated corpus to {folder}: tickets about printers (source) and bicycles (target).\n")
    job = FitJob(str(source), str(target), out=str(folder / "run"))
    print_fit(job, run_job(job, workers, scheduler))
    same = shlex.join(["tfr", "fit", job.source, job.target, "--out", str(folder / "run-again")])
    say(f"\nThis does the same, and works on your own files:\n\n  {same}")


def _unused_folder() -> Path:
    names = (FOLDER if turn == 1 else f"{FOLDER}-{turn}" for turn in count(1))
    return next(Path(name) for name in names if not Path(name).exists())
