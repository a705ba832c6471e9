"""The commands that hand a run on: report, compare and export."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import click

from tfr_dist.cli.jobs import JOB
from tfr_dist.cli.output import print_table, say
from tfr_dist.cli.review import opened
from tfr_dist.errors import InputError, redact
from tfr_dist.evaluation import wording
from tfr_dist.runs.jobs import ReviewJob

SHOWN_SHARES = 3


def _figure(row: Mapping[Any, Any], name: str, measure: str) -> str:
    cells = (row[f"{name}{suffix}"] for suffix in ("", "_low", "_high"))
    estimate = {
        end: None if math.isnan(own) else own
        for end, own in zip(("value", "low", "high"), cells, strict=True)
    }
    return (wording.amount if measure == "mean" else wording.figure)(estimate)


@click.command()
@click.argument("run")
@click.option("--by", required=True, metavar="COL", help="A column of the target, such as product or month.")
@click.option("--target", metavar="FILE", help="The target's file, if it has moved or lacked the column.")
@click.option("--out", metavar="FILE", help="A new file for the table.  [default: RUN/segments.csv]")
def report(run: str, by: str, target: str | None, out: str | None) -> None:
    """Estimate the accuracy and the shares for each value of a column."""
    table, file = opened(run)._write_segments(by, target, out)
    measures = [name for name in table if f"{name}_low" in table]
    shares = sorted(
        (name for name in measures if name.startswith("share_")), key=lambda name: -table[name].sum()
    )
    shown = [name for name in measures if name not in shares[SHOWN_SHARES:]]
    rows = [
        [str(row[table.columns[0]]), f"{row['rows']:,}", f"{row['audited']:,}"]
        + [_figure(row, name, name) for name in shown]
        for row in table.nlargest(len(table), "rows").sort_index().to_dict("records")
    ]
    print_table([by, "rows", "audited", *(name.removeprefix("share_") for name in shown)], rows)
    say(f"\nEach interval holds with 95% confidence. {wording.UNMEASURED}")
    say(f"Wrote the whole table to {redact(file)}.")


@click.command()
@click.argument("run")
@click.argument("later", metavar="RUN2")
def compare(run: str, later: str) -> None:
    """Show how each share moved from RUN to RUN2. It writes RUN2/comparison.csv and a plot."""
    table, files = opened(later)._write_comparison(opened(run))
    order = table.assign(size=table["change"].abs()).sort_values("size", ascending=False, kind="stable")
    rows = [
        [
            row["measure"].removeprefix("share_"),
            *(_figure(row, side, row["measure"]) for side in ("before", "after", "change")),
            "yes" if row["change_low"] > 0 or row["change_high"] < 0 else "",
        ]
        for row in order.to_dict("records")
    ]
    print_table(["", "before", "after", "change", "beyond chance"], rows)
    say(f"\nEach interval holds with 95% confidence. {wording.UNMEASURED}")
    say(f"Wrote to {redact(later)}: {', '.join(files)}")


@click.command()
@click.argument("run")
@click.option("--out", required=True, metavar="FILE", help="A new model file.")
@click.option("--embed", metavar="NAME", help="Allow the download of an encoder that is not a default one.")
def export(run: str, out: str, embed: str | None) -> None:
    """Write the model of RUN with its encoders inside, so that it predicts without a network."""
    from tfr_dist.model.file import Model
    from tfr_dist.model.predictor import fetch_encoder
    from tfr_dist.runs.folder import MODEL
    from tfr_dist.runtime.paths import Location

    click.get_current_context().meta[JOB] = ReviewJob(out=run)
    home, file = Location.of(run), Location.of(out)
    if file.exists():
        raise InputError(f"{file} already exists. Choose another `out`, or remove it first.")
    model = Model.read(home / MODEL if (home / MODEL).exists() else home)
    if "predictor_" not in model.fitted:
        raise InputError(f"{home} is a multiple kernel SVM from Python, which needs no network as it is.")
    if embed is not None:
        fetch_encoder(model.predictor, embed)
    replace(model, is_exported=True).write(file)
    say(f"Wrote {redact(out)}, which tfr predict and tfr_dist.load open without a network.")
