"""Summaries on standard output."""

from collections.abc import Mapping
from typing import Any

import click

from tfr_dist.errors import redact
from tfr_dist.evaluation import wording

MOST_LINES = 12


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return "".join(
        letter if letter.isprintable() or letter == "\n" else repr(letter)[1:-1] for letter in text
    )


def say(line: str = "") -> None:
    click.echo(printable(redact(line)))


def print_table(header: list[str], rows: list[list[str]]) -> None:
    shown = [
        header,
        *([printable(cell).replace("\n", " ")[:60] for cell in row] for row in rows[:MOST_LINES]),
    ]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    say()
    for first, *others in shown:
        say("  ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]))
    if len(rows) > MOST_LINES:
        say(f"... and {len(rows) - MOST_LINES} more")


def print_plan(plan: Mapping[str, Any], resources: Mapping[str, int | None]) -> None:
    from dask.utils import format_bytes

    choices = ("form", "landmarks", "solver", "graph", "block_rows")
    print_table(["Plan", ""], [[name.replace("_", " "), str(plan[name])] for name in choices if plan[name]])
    rows = [
        [name.replace("_", " "), format_bytes(plan[name]), "unknown" if free is None else format_bytes(free)]
        for name, free in resources.items()
    ]
    print_table(["", "at most, about", "available"], rows)


def print_findings(summary: Mapping[str, Any]) -> None:
    """Whichever of class shares, kernel weights, scores and warnings the summary has."""
    if predicted := summary.get("target_shares"):
        sides = {"source": summary.get("source_shares"), "predicted": predicted}
        sides = {side: shares for side, shares in sides.items() if shares}
        rows = [[name, *(f"{shares.get(name, 0):.1%}" for shares in sides.values())] for name in predicted]
        print_table(["Class", *sides], rows)
    if weights := summary.get("kernel_weights"):
        ranked = sorted(weights.items(), key=lambda entry: -entry[1])
        rows = [[name, f"{weight:.3f}"] for name, weight in ranked if weight >= 5e-4]
        print_table([f"Kernel ({len(rows)} of {len(ranked)} in use)", "weight"], rows)
    print_estimates(summary)
    print_scores(summary)
    for note in summary.get("warnings", ()):
        say(f"\nWarning: {note}")


def print_scores(summary: Mapping[str, Any]) -> None:
    scores = summary.get("scores") or {}
    adapted, unadapted = (scores.get(name, {}).get("accuracy") for name in ("adapted", "unadapted"))
    if adapted is not None and "rows" in scores:
        beside = "" if unadapted is None else f" (no adaptation: {unadapted:.1%})"
        say(f"\nAccuracy on {scores['rows']:,} labelled rows: {adapted:.1%}{beside}")


def print_estimates(summary: Mapping[str, Any]) -> None:
    if estimates := summary.get("estimates"):
        measures = {"share": "shares", "precision": "precision", "recall": "recall"}
        names = sorted(estimates["shares"], key=lambda name: -estimates["shares"][name]["value"])
        rows = [
            [name, *(wording.figure(estimates[own][name]) for own in measures.values())] for name in names
        ]
        print_table(["Estimated", *measures], rows)
        say(f"\nEstimated accuracy: {wording.figure(estimates['accuracy'])}")
        if audit := summary.get("audit"):
            say(wording.basis(audit, "tfr audit or tfr review"))
    if routing := summary.get("routing"):
        say(f"\n{wording.routing(routing)}")


def print_update(summary: Mapping[str, Any]) -> None:
    update = summary["update"]
    say(
        f"Answers used: {update['answers']:,}, of which {update['new_answers']:,} are new. "
        f"Labels changed: {update['changed']:,} of {summary['rows']['target']:,}."
    )
    if update["superseded"]:
        say(f"Answers in your files that have since been replaced: {update['superseded']:,}.")
    say(wording.payoff(update))
    if update["doubtful"]:
        say(f"Answers that the model doubts: {update['doubtful']}. Look at them again in to_recheck.csv.")
    print_estimates(summary)
    print_scores(summary)


def print_explanation(found: Mapping[str, Any]) -> None:
    if found["text"] is not None:
        say("  " + " ".join(found["text"].split())[:300])
    sureness = "your answer" if found["answered"] else f"{found['confidence']:.0%} sure"
    say(f"Label: {found['prediction']} ({sureness}). Next likeliest: {found['runner_up']}.")
    for side, label in (("words_for", found["prediction"]), ("words_against", found["runner_up"])):
        if found[side]:
            say(f"Words for {label}: {', '.join(own['word'] for own in found[side])}")
    say("Nearest labelled documents:" if found["nearest"] else "It is empty, or has no known word.")
    for near in found["nearest"]:
        say(f"  {near['label']} ({near['from']})" + (f": {near['text'][:160]}" if near["text"] else ""))


def print_files(out: str, summary: Mapping[str, Any]) -> None:
    say(f"\nWrote to {out}: {', '.join(summary.get('files', ()))}")
    if "blocks" in summary:
        say(f"Kept the blocks in {summary['blocks']}")
