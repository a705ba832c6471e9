"""Summaries on standard output."""

from collections.abc import Mapping
from typing import Any

import click

from tfr_dist.errors import redact
from tfr_dist.evaluation import wording

MOST_LINES, MOST_LETTERS = 12, 200


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return "".join(
        letter if letter.isprintable() or letter == "\n" else repr(letter)[1:-1] for letter in text
    )


def say(line: str = "") -> None:
    click.echo(printable(line))


def print_table(header: list[str], rows: list[list[str]]) -> None:
    shown = [
        header,
        *([printable(cell).replace("\n", " ")[:MOST_LETTERS] for cell in row] for row in rows[:MOST_LINES]),
    ]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    say()
    for first, *others in shown:
        say("  ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]))
    if len(rows) > MOST_LINES:
        say(f"... and {len(rows) - MOST_LINES} more")


def print_plan(plan: Mapping[str, Any], resources: Mapping[str, int | None]) -> None:
    from dask.utils import format_bytes

    choices = (
        "form",
        "landmarks",
        "solver",
        "unknowns",
        "placement",
        "graph",
        "block_rows",
        "weight_sample",
        "source_held_out",
        "target_held_out",
    )
    print_table(["Plan", ""], [[name.replace("_", " "), str(plan[name])] for name in choices if plan[name]])
    rows = [
        [
            name.replace("_", " "),
            format_bytes(plan[name]),
            "unknown" if (free := resources[name]) is None else format_bytes(free),
        ]
        for name in ("driver_memory", "worker_memory", "disk")
    ]
    print_table(["", "at most, about", "available"], rows)


def print_findings(summary: Mapping[str, Any]) -> None:
    """Whichever of sources, shares, estimates, scores and warnings the summary has."""
    if sources := summary.get("sources"):
        print_table(wording.SOURCE_COLUMNS, list(map(wording.source_cells, sources)))
    if "support_rows" in summary:  # the weights are what tfr mkl is run for
        ranked = sorted(summary["kernel_weights"].items(), key=lambda entry: -entry[1])
        rows = [[name, f"{weight:.3f}"] for name, weight in ranked if weight >= 5e-4]
        print_table([f"Kernel ({len(rows)} of {len(ranked)} in use)", "weight"], rows)
    print_estimates(summary)
    print_scores(summary)
    for note in summary.get("warnings", ()):
        say(f"\nWarning: {note}")


def print_scores(summary: Mapping[str, Any]) -> None:
    scores = summary.get("scores") or {}
    if "rows" not in scores:
        return
    measure = next(name for name in wording.HEADLINES if name in scores["adapted"])
    adapted, *others = (
        wording.score(measure, scores[own][measure]) for own in ("adapted", "unadapted") if own in scores
    )
    beside = "".join(f" (no adaptation: {own})" for own in others)
    say(f"\n{wording.MEASURES[measure]} on {scores['rows']:,} labelled rows: {adapted}{beside}")


def print_shares(summary: Mapping[str, Any]) -> None:
    if not (predicted := summary.get("target_shares")):
        return
    estimated = summary.get("estimates", {}).get("shares", {})
    columns = {
        "source": {name: f"{share:.1%}" for name, share in summary.get("source_shares", {}).items()},
        "predicted": {name: f"{share:.1%}" for name, share in predicted.items()},
        "estimated true share": {name: wording.figure(share) for name, share in estimated.items()},
    }
    if not any(summary.get("source_shares", {}).values()):
        del columns["source"]
    columns = {title: cells for title, cells in columns.items() if any(cells.values())}
    names = wording.largest_first(predicted, estimated)
    rows = [[name, *(cells.get(name, "") for cells in columns.values())] for name in names]
    print_table(["Tag" if summary.get("task") == "tags" else "Class", *columns], rows)


def print_estimates(summary: Mapping[str, Any]) -> None:
    print_shares(summary)
    if estimates := summary.get("estimates"):
        say()
        if accuracy := wording.figure(estimates["accuracy"]):
            say(f"Estimated accuracy: {accuracy}")
            if meaning := wording.right(summary.get("task", ""), summary.get("tolerance")):
                say(meaning)
        for measure, figure in wording.measures(estimates):
            say(f"Estimated {measure[0].lower()}{measure[1:]}: {figure}")
        if audit := summary.get("audit"):
            say(wording.basis(audit, estimates["accuracy"], "use tfr audit or tfr review"))
        if opinions := estimates.get("opinions"):
            rows = [wording.opinion_cells(*own) for own in opinions.items()]
            shown = 5 if estimates["accuracy"]["low"] is not None else 3
            print_table(wording.OPINION_COLUMNS[:shown], [row[:shown] for row in rows])
    if routing := summary.get("routing"):
        say(f"\n{wording.routing(routing)}")
    if routes := summary.get("routes"):
        say(f"\n{wording.routes(routes)}")
    if team := wording.team(summary.get("reviewers")):
        say(f"\n{team}")


def print_update(summary: Mapping[str, Any]) -> None:
    update, about = summary["update"], "about " * summary.get("is_large", False)
    say(
        f"Answers used: {update['answers']:,}, of which {update['new_answers']:,} are new. "
        f"Labels changed: {about}{update['changed']:,} of {summary['rows']['target']:,}, "
        "compared with the previous predictions."
    )
    if update["new_classes"]:
        noun = "tags" if summary["task"] == "tags" else "classes"
        say(f"New {noun}: {', '.join(map(repr, update['new_classes']))}. To undo one, change its answers.")
    if update["superseded"]:
        say(f"Answers in your files that have since been replaced: {update['superseded']:,}.")
    say(wording.payoff(update))
    if update["doubtful"]:
        say(
            f"Answers that the model doubts: {update['doubtful']}. Look at them again in "
            f"{wording.sheet(summary, 'to_recheck')}."
        )
    print_estimates(summary)
    print_scores(summary)
    for note in update["warnings"]:
        say(f"\nWarning: {note}")


def print_explanation(found: Mapping[str, Any]) -> None:
    if found["text"] is not None:
        say("  " + " ".join(found["text"].split())[:300])
    sureness = "your answer" if found["answered"] else f"{found['confidence']:.0%} sure"
    rival = "" if found["runner_up"] is None else f" Next likeliest: {found['runner_up']}."
    say(f"Label: {found['prediction']} ({sureness}).{rival}")
    for label, words in wording.sides(found):
        say(f"Words for {label}: {', '.join(words)}")
    say("Nearest labelled documents:" if found["nearest"] else "It is empty, or has no known word.")
    for near in found["nearest"]:
        say(f"  {near['label']} ({near['from']})" + (f": {near['text'][:160]}" if near["text"] else ""))


def print_files(out: str, summary: Mapping[str, Any]) -> None:
    say(f"\nWrote to {redact(out)}: {', '.join(summary.get('files', ()))}")
    if "blocks" in summary:
        say(f"Kept the blocks in {summary['blocks']}")
