"""The commands that follow a fit: audit, update, review and explain."""

import shlex
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from tfr_dist.cli.jobs import JOB
from tfr_dist.cli.options import COUNT, format_option, new_class_option, precision_option
from tfr_dist.cli.output import print_explanation, print_files, print_update, say
from tfr_dist.errors import redact
from tfr_dist.runs.jobs import ReviewJob
from tfr_dist.runtime.signals import interruptible

if TYPE_CHECKING:
    from tfr_dist.runs.reviewed import RunReview


def _open(run: str, **inputs: Any) -> "RunReview":
    from tfr_dist.runs.reviewed import open_run

    click.get_current_context().meta[JOB] = ReviewJob(out=run)
    return open_run(run, **{name: value for name, value in inputs.items() if value not in (None, ())})


@click.command()
@click.argument("run")
@click.option("--rows", type=COUNT, default=100, show_default=True, metavar="N", help="How many to draw.")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="For another draw than the run's own.")
@format_option
@click.help_option("-h", "--help")
def audit(run: str, rows: int, seed: int | None, out_format: str | None) -> None:
    """Draw random rows into RUN/audit.csv. Your answers to them show how good the labels are."""
    (count, name), run = _open(run)._write_audit(rows, seed, out_format), redact(run)
    say(
        f"Wrote {count:,} random rows to {run.rstrip('/')}/{name}."
        + " No more are unanswered." * (count < rows)
    )
    say(f"Fill in its label column from the top, without gaps. Then:\n\n  tfr update {shlex.quote(run)}")


@click.command()
@click.argument("run")
@click.argument("files", nargs=-1, metavar="[FILE]...")
@new_class_option
@format_option
@precision_option
@click.option(
    "--source",
    multiple=True,
    metavar="FILE",
    help="Each of the fit's sources. A folder of version 1 needs it once.",
)
@click.option("--target", metavar="FILE", help="The fit's target, likewise.")
@click.option("--label", metavar="COL", help="With those, as the fit had it.")
@click.option("--id", metavar="COL", help="With those, as the fit had it.")
@click.option("--encoding", metavar="NAME", help="With those, as the fit had it.")
@click.help_option("-h", "--help")
def update(
    run: str,
    files: tuple[str, ...],
    precision: float | None,
    new_classes: tuple[str, ...],
    out_format: str | None,
    **inputs: Any,
) -> None:
    """Learn from your answers, and rewrite the results in RUN.

    It takes the labels in RUN's sheets, such as to_check.csv and audit.csv, and in each FILE of ids and
    labels. Earlier answers are kept, unless a new one replaces them. To withdraw one, remove it from
    RUN/review/answers.csv.
    """
    summary = _open(run, **inputs).update(
        *files, precision=precision, new_classes=new_classes, out_format=out_format
    )
    print_update(summary)
    print_files(run, summary)


@click.command()
@click.argument("run")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: a free one]")
@click.help_option("-h", "--help")
def review(run: str, port: int) -> None:
    """Answer RUN's documents in a browser, one key each. Ctrl-C ends it, and updates RUN."""
    from tfr_dist.runs.page.desk import Desk
    from tfr_dist.runs.page.server import serve

    desk = Desk(_open(run))
    server, address = serve(desk, port)
    with server, suppress(KeyboardInterrupt), interruptible():
        say(f"Open this in a browser on this machine:\n\n  {address}\n")
        say("Every answer is saved at once. Press Ctrl-C here when you are done.")
        server.serve_forever()
    desk.close()
    summary = desk.save()
    say()
    print_update(summary)
    print_files(run, summary)


@click.command()
@click.argument("run")
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@click.help_option("-h", "--help")
def explain(run: str, ids: tuple[str, ...]) -> None:
    """Show why these target rows have their labels: the weightiest words, and the nearest labelled rows."""
    opened = _open(run)
    for at, explanation in enumerate([opened.explain(own) for own in ids]):
        say("\n" * bool(at) + f"Id {explanation['id']}")
        print_explanation(explanation)
