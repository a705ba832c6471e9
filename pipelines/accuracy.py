"""Print TFR's accuracy on the benchmark suites, beside that of a linear SVM trained on the source."""

import argparse
import ast
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from statistics import fmean
from typing import Any
from unittest.mock import patch

from pipelines import markdown
from pipelines.datasets import MissingDataError
from pipelines.measurements import WITH_UNADAPTED, EncoderScript, Fits, Measurement, Plain
from pipelines.records import Record
from pipelines.scores import SURE
from pipelines.tasks import SUITES
from tfr_dist import TFR
from tfr_dist.views import Embedding

# A task is named if it ends this many points under plain, or under the better of plain and no adaptation.
UNDER_PLAIN, UNDER_EITHER = 2, 1
COLUMNS = (
    "plain (macro-F1)",
    "TFR (macro-F1)",
    "worst task against plain",
    "adapted strongly",
    "warned",
    "confidence off by",
    f"right at {SURE} or more (share of rows)",
)


@dataclass(frozen=True)
class Result:
    name: str
    plain: Record
    tfr: Record

    @property
    def gain(self) -> float:
        return self.tfr["accuracy"] - self.plain["accuracy"]

    def harm(self) -> str | None:
        """In words, if the task ends under its yardstick."""
        unadapted = self.tfr.get("unadapted_accuracy")
        if unadapted is None or unadapted <= self.plain["accuracy"]:
            yardstick, gain = "plain", self.gain
        else:
            yardstick, gain = "no adaptation", self.tfr["accuracy"] - unadapted
        if round(gain, 3) >= -(UNDER_PLAIN if unadapted is None else UNDER_EITHER):
            return None
        return f"{gain:+.1f} against {yardstick}, {'with' if self.tfr['warned'] else 'without'} a warning"


def _mean_cell(scores: Sequence[Record], prefix: str = "") -> str:
    if f"{prefix}accuracy" not in scores[0]:
        return ""
    accuracy, f1 = (fmean(own[prefix + name] for own in scores) for name in ("accuracy", "macro_f1"))
    return f"{accuracy:.1f} ({f1:.1f})"


def summarise(results: Sequence[Result]) -> tuple[str, ...]:
    """The cells under `COLUMNS`. Scores are means over tasks, and the sure rows are pooled."""
    fits = [result.tfr for result in results]
    strong, warned, rows, sure, right = (
        sum(own[name] for own in fits) for name in ("strong", "warned", "rows", "sure", "sure_and_right")
    )
    return (
        _mean_cell([result.plain for result in results]),
        _mean_cell(fits),
        f"{min(result.gain for result in results):+.1f}",
        f"{strong} of {len(fits)}",
        f"{warned}",
        f"{fmean(abs(own['confidence'] - own['accuracy']) for own in fits):.1f}",
        f"{100 * right / sure:.1f} ({sure / rows:.0%})" if sure else "none",
    )


@dataclass(frozen=True)
class Table:
    suites: Sequence[str]
    settings: dict[str, Any]
    rivals: Sequence[str] = ()  # the suites on which the encoder script is shown
    each: bool = False

    @classmethod
    def of(cls, options: argparse.Namespace) -> "Table":
        chosen = SUITES if "all" in options.suites else options.suites or ["newsgroups"]
        suites = [name for name in chosen if name not in options.skip]
        rivals = [] if options.rivals is None else options.rivals or suites
        return cls(suites, dict(options.settings), [name for name in suites if name in rivals], options.each)

    def measurements(self) -> list[Measurement]:
        pairs = [own for suite in self.suites for own in (Plain(suite), Fits(suite, self.settings))]
        return [*pairs, *map(EncoderScript, self.rivals)]

    def results(self, suite: str, *, stored: bool) -> Iterator[Result]:
        plain, fits = Plain(suite), Fits(suite, self.settings)
        if stored:
            yardsticks = plain.stored()["tasks"]
            # While a changed suite is being measured, one record may have a task that the other lacks.
            tasks = ((name, own) for name, own in fits.stored()["tasks"].items() if name in yardsticks)
            return (Result(name, yardsticks[name], own) for name, own in tasks)
        return (Result(task.name, plain.of_task(task), fits.of_task(task)) for task in SUITES[suite]())

    def lines(self, *, stored: bool) -> Iterator[str]:
        """As they come, from the stored results or from new fits."""
        extras = {"no adaptation": set(self.suites) & set(WITH_UNADAPTED), "encoder script": self.rivals}
        yield markdown.header("suite", *COLUMNS, *(title for title, suites in extras.items() if suites))

        def row(title: str, results: Sequence[Result], rival: Record) -> str:
            cells = _mean_cell([result.tfr for result in results], "unadapted_"), _mean_cell([rival])
            shown = (cell for cell, suites in zip(cells, extras.values(), strict=True) if suites)
            return markdown.row(title, *summarise(results), *shown)

        lowest, harmed = [], []
        for suite in self.suites:
            results = []
            rival: Record = {}
            for result in self.results(suite, stored=stored):
                results.append(result)
                if harm := result.harm():
                    harmed.append(f"- `{suite}`, {result.name}: {harm}")
                if self.each:
                    yield row(f"{suite}: {result.name}", [result], {})
            if suite in self.rivals:
                rival = EncoderScript(suite).stored()["mean"] if stored else EncoderScript(suite).mean()
                worst = min(results, key=lambda result: result.tfr["accuracy"])
                scores = f"{worst.tfr['accuracy']:.1f} (plain: {worst.plain['accuracy']:.1f})"
                lowest.append(f"- `{suite}`, {worst.name}: {scores}")
            yield row(f"`{suite}`", results, rival)
        for title, items in (("The lowest scores:", lowest), ("Tasks that lose:", harmed)):
            yield from ["", title, "", *items] if items else []


def _in_the_library(model: str, column: str, backend: str) -> Embedding:
    return Embedding(model, column, backend="sentence-transformers")


def parse_setting(text: str) -> tuple[str, Any]:
    name, separator, value = text.partition("=")
    known = TFR().get_params(deep=False)
    if not separator or name not in known:
        raise argparse.ArgumentTypeError(
            f"expected KEY=VALUE with a key from {', '.join(known)}; got {text!r}"
        )
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        # The shell strips quotes, so a bare word such as solver=dense is meant as a string.
        return name, value


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m pipelines.accuracy", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"all, or any of {', '.join(SUITES)} (default: newsgroups)"
    )
    parser.add_argument("--skip", nargs="+", choices=SUITES, default=[], metavar="SUITE", help="not these")
    parser.add_argument("--each", action="store_true", help="add a row for every task")
    parser.add_argument(
        "--rivals", nargs="*", choices=SUITES, metavar="SUITE", help="add the encoder script, on these or all"
    )
    origin = parser.add_mutually_exclusive_group()
    origin.add_argument("--stored", action="store_true", help="print the stored results, and fit nothing")
    origin.add_argument(
        "--exact-encoder", action="store_true", help="run the encoder in sentence-transformers, unquantised"
    )
    parser.add_argument(
        "--set",
        dest="settings",
        action="extend",
        nargs="+",
        default=[],
        type=parse_setting,
        metavar="KEY=VALUE",
        help="settings of TFR as Python literals, for example embed=False",
    )
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.suites if name not in ("all", *SUITES)]:
        parser.error(f"no suite named {', '.join(unknown)}; choose from all, {', '.join(SUITES)}")
    return options


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse(arguments)
    table = Table.of(options)
    if options.stored and (missing := [own.name for own in table.measurements() if not own.stored()]):
        sys.exit(f"Nothing is stored for {', '.join(missing)}. Leave out --stored to fit.")
    exactly = patch("tfr_dist.problem.views.Embedding", _in_the_library)
    try:
        with exactly if options.exact_encoder else nullcontext():
            for line in table.lines(stored=options.stored):
                print(line, flush=True)
    except MissingDataError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
