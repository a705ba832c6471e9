"""The commands that compute: fit, next, mkl, demo, predict, transform and sweep."""

import shlex
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import click

from tfr_dist.cli.jobs import run_job
from tfr_dist.cli.options import (
    COUNT,
    cluster_options,
    column_options,
    device_option,
    format_option,
    keep_columns_option,
    method_options,
    new_class_option,
    opinions_option,
    parse_count,
    parse_map,
    parse_prior,
    precision_option,
    run_options,
    take_reading,
    take_settings,
    target_options,
    together,
    view_options,
    write_sections,
)
from tfr_dist.cli.output import print_files, print_findings, print_plan, say
from tfr_dist.cli.review import opened
from tfr_dist.errors import InputError, redact
from tfr_dist.evaluation import wording
from tfr_dist.runs.jobs import ApplyJob, FitJob, ReadOptions
from tfr_dist.runs.sweep.grid import SweepJob, read_grid

SETTING_FLAGS = (
    "target_prior",
    "adaptation",
    "quality",
    "question",
    "kernels",
    "solver",
    "step",
    "form",
    "n_landmarks",
    "graph",
    "memory",
    "block_rows",
    "fit_rows",
    "token_budget",
)

MKL_SETTING_FLAGS = ("kernels", "memory", "p", "C", "lam", "tol", "solver", "class_weight")

FIT_SECTIONS = {
    "Everyday options": "out text category number label id task keep-columns out-format quality question "
    "no-embed checked new-class precision target-prior resume help",
    "Other evidence, and changes to the labels": "classes opinions other map drop",
    "If a file is not read correctly": "missing-label encoding separator quoting header header-row "
    "data-row sheet",
    "If the target's file differs from the source's": "source-encoding target-text target-vectors "
    "target-category target-number target-label target-id target-encoding target-separator target-quoting "
    "target-header target-header-row target-data-row target-sheet",
    "Other ways to read the documents": "vectors no-text chars embed prompt max-tokens "
    "no-words ngrams max-features",
    "Large jobs and clusters": "dry-run fit-rows token-budget memory device workers scheduler store "
    "keep-blocks",
    "Research options": "method adaptation kernels solver step form landmarks graph block-rows set",
}

FOLDER = "tfr-demo"

_apply_options = together(
    click.argument("model"),
    click.argument("input"),
    click.option(
        "--out", required=True, metavar="FILE", help="A new .csv, .tsv, .xlsx, .jsonl or .parquet file."
    ),
    keep_columns_option,
    column_options,
    click.option(
        "--embed",
        metavar="NAME",
        help="Allow the download of the model's sentence encoder, if it is not a default one.",
    ),
    device_option,
    cluster_options,
)


class _Fit(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        flags = (own for own in self.get_params(ctx) if isinstance(own, click.Option))
        rows = {max(flag.opts, key=len).removeprefix("--"): flag.get_help_record(ctx) for flag in flags}
        write_sections(formatter, FIT_SECTIONS, rows)


@click.command(cls=_Fit)
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.argument("target")
@click.option("--out", metavar="RUN", help="A new folder for the results.  [required]")
@click.option(
    "--task",
    type=click.Choice(["classes", "tags", "number"], case_sensitive=False),
    help="What a label is: one class, tags with ; between them, or a number.  [default: classes]",
)
@keep_columns_option
@format_option
@click.option(
    "--quality",
    type=click.Choice(["fast", "best"], case_sensitive=False),
    help="best reads with larger models, and takes several times as long.  [default: fast]",
)
@click.option("--question", metavar="TEXT", help="For --quality best: what the labels answer, in one line.")
@view_options
@target_options
@click.option(
    "--method",
    default="tfr",
    show_default=True,
    metavar="NAME",
    help="Or paper, paper-avg, none, mkl, tca, sstca, jda, cdml, igml, trflda, sa.",
)
@click.option(
    "--target-prior", callback=parse_prior, metavar="SHARES", help="Class shares: a=0.2,b=0.8, or source."
)
@click.option(
    "--checked", multiple=True, metavar="FILE", help="Ids and labels of target rows that you checked."
)
@new_class_option
@click.option("--classes", metavar="FILE", help="Each class's label, and perhaps its description.")
@opinions_option
@click.option("--other", metavar="NAME", help="The label of documents that fit no class.")
@click.option(
    "--map", "renamed", multiple=True, callback=parse_map, metavar="OLD=NEW", help="Rename or merge labels."
)
@click.option("--drop", "dropped", multiple=True, metavar="LABEL", help="Leave this label out of the source.")
@precision_option
@click.option(
    "--adaptation",
    type=click.Choice(["auto", "cautious", "strong"]),
    help="How far labels may move from the unadapted ones.  [default: auto]",
)
@click.option("--solver", type=click.Choice(["auto", "dense", "iterative"]), help="The linear solver.")
@click.option("--step", type=click.Choice(["newton", "reduced-gradient"]), help="How kernel weights move.")
@method_options
@click.option("--form", type=click.Choice(["auto", "tiles", "landmarks"]), help="Exact or Nystrom kernels.")
@click.option("--landmarks", "n_landmarks", type=COUNT, metavar="N", help="How many.  [default: 1000]")
@click.option(
    "--graph", type=click.Choice(["auto", "exact", "approximate"]), help="How neighbours are found."
)
@click.option("--dry-run", is_flag=True, help="Print the memory and disk that the job needs, and stop.")
@click.option(
    "--fit-rows",
    callback=parse_count,
    metavar="N|all",
    help="Target rows to learn from. All are labelled.  [default: 50000]",
)
@click.option(
    "--token-budget",
    callback=parse_count,
    metavar="N",
    help="Tokens that the encoder may read, such as 5e6.  [default: 1.7 million, or 5 % of all]",
)
@click.option("--block-rows", type=COUNT, metavar="N", help="Rows in a block.")
@run_options
def fit(workers: int | None, scheduler: str | None, **flags: Any) -> None:
    """Learn from each labelled SOURCE, and label the TARGET.

    Each is a file, a folder or a quoted glob. With --classes or --opinions, no source is needed. Labels in
    the target serve only for the reported accuracy. Unless a flag says how to read the documents, they are
    read by words and a sentence encoder, and short ones by their characters too.
    """
    if flags["out"] is None and not flags["dry_run"]:
        raise click.UsageError("Missing option '--out'.")
    sources = flags.pop("sources")
    if not (sources or flags["classes"] or flags["opinions"]):
        raise click.UsageError("Give a labelled SOURCE and then the TARGET, or --classes or --opinions.")
    flags |= {"source": sources[0] if sources else None, "more_sources": sources[1:]}
    reading, settings = take_reading(flags), take_settings(flags, SETTING_FLAGS)
    flags["out_format"] = flags["out_format"] or "csv"
    job = FitJob(settings=settings, reading=reading, out=flags.pop("out") or ".", **flags)
    print_fit(job, run_job(job, workers, scheduler))


@click.command("next")
@click.argument("previous", metavar="RUN")
@click.argument("target", metavar="INPUT")
@click.option("--out", required=True, metavar="RUN2", help="A new folder for the results.")
@column_options
@keep_columns_option
@format_option
@click.option("--target-prior", callback=parse_prior, metavar="SHARES", help="Class shares in INPUT.")
@click.option("--checked", multiple=True, metavar="FILE", help="Ids and labels of rows that you checked.")
@new_class_option
@opinions_option
@precision_option
@run_options
def next_(workers: int | None, scheduler: str | None, **flags: Any) -> None:
    """Label INPUT with the sources, settings, classes and answers of RUN.

    It needs only that folder. INPUT is read as RUN's target was, unless a flag says otherwise.
    """
    opened(flags["previous"])._take_in(new_classes=flags["new_classes"])
    reading, prior = take_reading(flags), flags.pop("target_prior")
    flags["out_format"] = flags["out_format"] or ""
    job = FitJob(None, reading=reading, settings={} if prior is None else {"target_prior": prior}, **flags)
    print_fit(job, run_job(job, workers, scheduler))


def print_fit(job: FitJob, summary: dict[str, Any]) -> None:
    rows = summary["rows"]
    if job.dry_run:
        say(f"{rows['source']:,} source rows and {rows['target']:,} target rows. Nothing was written.")
        for sentence in summary["choices"]:
            say(sentence)
        print_plan(summary["plan"], summary["resources"])
        print_findings(summary)
        return
    origin = f"from {rows['source']:,} source rows" if rows["source"] else "without a labelled source"
    say(f"Labelled {rows['target']:,} target rows {origin}.")
    for sentence in summary.get("choices", ()):
        say(sentence)
    print_findings(summary)
    print_files(job.out, summary)


@click.command()
@click.argument("train")
@click.option("--out", required=True, metavar="RUN", help="A new folder for the results.")
@view_options
@click.option("--p", type=float, help="The norm on the weights, from 1 up. Lower is sparser.  [default: 2]")
@click.option("--C", "C", type=float, help="The penalty on errors.  [default: 100]")
@click.option("--lam", type=float, help="The penalty on the weights.  [default: 1]")
@click.option("--tol", type=float, help="The relative duality gap to reach.  [default: 0.001]")
@click.option("--solver", type=click.Choice(["auto", "smo", "newton"]))
@click.option("--class-weight", type=click.Choice(["balanced"]), help="Make every class count equally.")
@method_options
@run_options
def mkl(workers: int | None, scheduler: str | None, **flags: Any) -> None:
    """Train a multiple kernel SVM on the labelled TRAIN. It does not adapt to a target."""
    reading, settings = take_reading(flags), take_settings(flags, MKL_SETTING_FLAGS)
    job = FitJob(flags.pop("train"), None, "mkl", settings=settings, reading=reading, **flags)
    summary = run_job(job, workers, scheduler)
    say(f"Trained on {summary['rows']['source']:,} rows. Support vectors: {summary['support_rows']:,}.")
    say(f"Dual objective {summary['dual_objective']:.6g}, at a gap of {summary['duality_gap']:.1e}.")
    print_findings(summary)
    print_files(job.out, summary)


@click.command()
@click.option("--out", type=click.Path(path_type=Path), help=f"A new folder.  [default: {FOLDER}]")
@cluster_options
def demo(out: Path | None, workers: int | None, scheduler: str | None) -> None:
    """Generate a small corpus of two domains, and run a fit on it."""
    from tfr_dist.runs.demo import write_demo_corpus
    from tfr_dist.views.hub import HubError

    folder = out or _unused_folder()
    if folder.is_file() or any(folder.glob("*")):
        raise InputError(f"{folder} already exists. Choose another --out, or remove it first.")
    source, target = write_demo_corpus(folder)
    say(f"Wrote a generated corpus to {folder}: tickets about printers (source) and bicycles (target).\n")
    job, flags = FitJob(str(source), str(target), out=str(folder / "run")), []
    try:
        summary = run_job(job, workers, scheduler)
    except HubError:
        say("The sentence encoder cannot be fetched, which stops a fit. So this demo adds --no-embed.\n")
        job, flags = replace(job, reading=ReadOptions(no_embed=True)), ["--no-embed"]
        summary = run_job(job, workers, scheduler)
    print_fit(job, summary)
    same = shlex.join(["tfr", "fit", str(source), str(target), "--out", str(folder / "run-again"), *flags])
    say(f"\nThis does the same, and works on your own files:\n\n  {same}")


def _unused_folder() -> Path:
    names = (FOLDER if turn == 1 else f"{FOLDER}-{turn}" for turn in count(1))
    return next(Path(name) for name in names if not Path(name).exists())


@click.command()
@_apply_options
def predict(**flags: Any) -> None:
    """Label the rows of INPUT with a saved MODEL."""
    _apply("predict", **flags)


@click.command()
@_apply_options
def transform(**flags: Any) -> None:
    """Write the features that a saved MODEL gives the rows of INPUT."""
    _apply("transform", **flags)


def _apply(verb: str, workers: int | None, scheduler: str | None, **flags: Any) -> None:
    reading = take_reading(flags)
    job = ApplyJob(verb, reading=reading, **flags)
    summary = run_job(job, workers, scheduler)
    say(f"Wrote {summary['rows']:,} rows to {redact(job.out)}.")
    print_findings(summary)


@click.command()
@click.argument("file", metavar="SWEEP.toml")
@click.option("--out", required=True, metavar="RUN", help="A new folder for the results.")
@run_options
def sweep(file: str, workers: int | None, scheduler: str | None, **flags: Any) -> None:
    """Try a grid of methods and settings, and choose a model for each task.

    The choice reads no target labels. They serve only for the reported accuracy.
    """
    job = SweepJob(read_grid(file), **flags)
    summary = run_job(job, workers, scheduler)
    say(f"Trials: {summary['trials']:,}, of which {summary['failed']:,} failed.")
    for task, chosen in summary["chosen"].items():
        settings = "".join(f" {name}={value}" for name, value in chosen["settings"].items())
        scores = "".join(
            f", {name.replace('_', ' ')} {wording.score(name, score)}"
            for name, score in chosen["scores"].items()
        )
        say(f"{task}: chose {chosen['method']}{settings} by {chosen['by']}{scores}")
    for note in summary["warnings"]:
        say(f"Warning: {note}")
    print_files(job.out, summary)
