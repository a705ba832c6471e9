"""The commands that follow a fit: audit, update, ask, doubts, review and explain."""

import shlex
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from tfr_dist.cli.jobs import JOB
from tfr_dist.cli.options import COUNT, format_option, new_class_option, opinions_option, precision_option
from tfr_dist.cli.output import print_explanation, print_files, print_update, say
from tfr_dist.errors import redact
from tfr_dist.runs.jobs import ReviewJob
from tfr_dist.runtime.signals import interruptible

if TYPE_CHECKING:
    from tfr_dist.runs.reviewed import RunReview


def opened(run: str, **inputs: Any) -> "RunReview":
    from tfr_dist.runs.reviewed import open_run

    click.get_current_context().meta[JOB] = ReviewJob(out=run)
    return open_run(run, **{name: value for name, value in inputs.items() if value not in (None, ())})


@click.command()
@click.argument("run")
@click.option("--rows", type=COUNT, default=100, show_default=True, metavar="N", help="How many to draw.")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="Draw a different sample.")
@format_option
def audit(run: str, rows: int, seed: int | None, out_format: str | None) -> None:
    """Draw random rows for you to answer, to measure the labels. They go to RUN/audit.csv."""
    (count, name), run = opened(run)._write_audit(rows, seed, out_format), redact(run)
    say(
        f"Wrote {count:,} random rows to {run.rstrip('/')}/{name}."
        + " No more can be drawn." * (count < rows)
    )
    say(f"Fill in its label column from the top, without gaps. Then:\n\n  tfr update {shlex.quote(run)}")


@click.command()
@click.argument("run")
@click.argument("files", nargs=-1, metavar="[FILE]...")
@opinions_option
@click.option("--withdraw", multiple=True, metavar="NAME", help="A file or a model whose opinions should go.")
@new_class_option
@format_option
@precision_option
@click.option(
    "--source",
    multiple=True,
    metavar="FILE",
    help="Each of the fit's sources, if RUN/review is missing or damaged.",
)
@click.option("--target", metavar="FILE", help="The fit's target, likewise.")
@click.option("--label", metavar="COL", help="With --source, if the fit had this flag.")
@click.option("--id", metavar="COL", help="With --source, if the fit had this flag.")
@click.option("--encoding", metavar="NAME", help="With --source, if the fit had this flag.")
def update(
    run: str,
    files: tuple[str, ...],
    precision: float | None,
    new_classes: tuple[str, ...],
    out_format: str | None,
    opinions: tuple[str, ...],
    withdraw: tuple[str, ...],
    **inputs: Any,
) -> None:
    """Learn from your answers, and rewrite the results in RUN.

    It takes the labels in RUN's sheets, such as to_check.csv and audit.csv, and in each FILE of ids and
    labels. Earlier answers are kept, unless a new one replaces them. To withdraw one, remove it from
    RUN/review/answers.csv.
    """
    summary = opened(run, **inputs).update(
        *files,
        precision=precision,
        new_classes=new_classes,
        out_format=out_format,
        opinions=opinions,
        withdraw=withdraw,
    )
    print_update(summary)
    print_files(run, summary)


@click.command()
@click.argument("run")
@click.option("--endpoint", required=True, metavar="URL", help="Such as http://127.0.0.1:8080/v1.")
@click.option("--model", required=True, metavar="NAME", help="The model's name at that endpoint.")
@click.option("--rows", type=COUNT, required=True, metavar="N", help="How many more documents to send.")
@click.option("--dry-run", is_flag=True, help="Count the rows and tokens, and send nothing.")
def ask(run: str, endpoint: str, model: str, rows: int, dry_run: bool) -> None:
    """Have a language model label the least sure rows, and learn from its opinions.

    The endpoint must speak OpenAI's protocol, and the documents go only there. The key is read from
    OPENAI_API_KEY. Each reply is kept at once, and no document is sent to a model twice.
    """
    own = opened(run)
    own._take_in()
    with interruptible():
        found = own.ask(endpoint, model, rows, dry_run=dry_run)
    if dry_run:
        say(f"That would send {found['rows']:,} rows, or about {found['tokens']:,} tokens. Nothing was sent.")
        return
    say(
        f"Opinions added: {found['opinions']:,}."
        + " No other row is left to ask about." * (found["rows"] < rows)
    )
    summary = own.update()
    summary["update"]["warnings"] += found["warnings"]
    print_update(summary)
    print_files(run, summary)


@click.command()
@click.argument("run")
@click.option("--rows", type=COUNT, default=500, show_default=True, metavar="N", help="The most to list.")
def doubts(run: str, rows: int) -> None:
    """List the source's likeliest label errors, in RUN/doubts.csv."""
    count, name = (own := opened(run))._write_doubts(rows)
    say(f"Wrote {count:,} source rows to {redact(run).rstrip('/')}/{name}, the likeliest errors first.")
    if count and "carried" in own._kept.facts:
        say("They came from earlier runs. To correct one, add it to the next file, and answer it there.")
    elif count:
        say("Read from the top while you find errors. Correct them in the source's file, and fit again.")


@click.command()
@click.argument("run")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: a free one]")
@click.option("--as", "person", metavar="NAME", help="Who answers, where several people share the run.")
def review(run: str, port: int, person: str | None) -> None:
    """Correct and measure the labels in a browser. Ctrl-C ends it, and updates RUN."""
    from tfr_dist.runs.page.desk import Desk
    from tfr_dist.runs.page.server import serve

    desk = Desk(opened(run), person)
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
def explain(run: str, ids: tuple[str, ...]) -> None:
    """Show why these target rows have their labels. It lists the decisive words and similar documents."""
    own = opened(run)
    for at, explanation in enumerate([*map(own.explain, ids)]):
        say("\n" * bool(at) + f"Id {explanation['id']}")
        print_explanation(explanation)
