"""report.html: one page that needs no other file, no script and no network."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from tfr_dist.errors import redact
from tfr_dist.report.charts import confusions, curves
from tfr_dist.report.documents import Examples, one_line
from tfr_dist.report.projection import Projection
from tfr_dist.report.summary import Summary


def fit_page(summary: Summary, examples: Examples, projections: Sequence[Projection]) -> bytes:
    source, target = summary["source_shares"], summary["target_shares"]
    return _render(
        "fit.html",
        summary=summary,
        examples=examples,
        projections=projections,
        classes=sorted(summary["classes"], key=lambda name: -max(source[name], target[name])),
        curves=curves(summary["history"]),
        confusions=confusions(summary["scores"]) if "scores" in summary else {},
    )


def mkl_page(summary: Summary) -> bytes:
    return _render("mkl.html", summary=summary)


def sweep_page(summary: Summary, trials: Sequence[Mapping[str, Any]], plot: bytes) -> bytes:
    """`trials` are the rows of the results table, and `plot` is a PNG."""
    return _render("sweep.html", summary=summary, trials=trials, plot=base64.b64encode(plot).decode())


def _render(template: str, **content: object) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tfr_dist.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent="{:.1%}".format, commas="{:,}".format, one_line=one_line, redact=redact
    )
    return environment.get_template(template).render(content).encode(errors="replace")
