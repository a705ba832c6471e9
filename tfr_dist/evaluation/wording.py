"""Estimates and routing in sentences, which the terminal, the review page and the report share."""

from collections.abc import Mapping
from typing import Any

Estimate = Mapping[str, float | None]

MEASURES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "micro_f1": "Micro-F1",
    "macro_f1": "Macro-F1",
    "mean_absolute_error": "Mean absolute error",
    "root_mean_squared_error": "Root mean squared error",
    "mean": "Mean",
}
# By which two models are compared: the first of these that their scores have.
HEADLINES = ("mean_absolute_error", "micro_f1", "accuracy")
MOST_NAMED = 5
SOURCE_COLUMNS = ["Source", "rows", "consistency", "agreement", "nearest", "used"]
UNMEASURED = "A figure without one is the model's own guess, which tfr audit can measure."
OPINION_COLUMNS = ["Opinions", "rows", "same as the labels", "right", "the labels on those rows"]


def figure(estimate: Estimate) -> str:
    """A share and its interval, as far as it has them."""
    value, low, high = estimate["value"], estimate["low"], estimate["high"]
    if low is None or high is None:
        return "" if value is None else f"{value:.1%}"
    if value is None:
        return f"{low:.1%} to {high:.1%}"
    return f"{value:.1%} ({100 * low:.1f} to {100 * high:.1f})"


def amount(estimate: Estimate) -> str:
    """A number and its interval, as far as it has them."""
    value, low, high = estimate["value"], estimate["low"], estimate["high"]
    bounds = "" if low is None or high is None else f"{number(low)} to {number(high)}"
    return bounds if value is None else number(value) + (bounds and f" ({bounds})")


def largest_first(predicted: Mapping[str, float], estimated: Mapping[str, Estimate]) -> list[str]:
    """The classes or tags, by the best figure that there is for their share."""

    def size(name: str) -> tuple[float, float]:
        own = estimated.get(name, {})
        known = (own.get("value"), own.get("low"), predicted[name])
        return next(share for share in known if share is not None), predicted[name]

    return sorted(predicted, key=size, reverse=True)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def score(measure: str, value: float) -> str:
    return number(value) if measure.endswith("error") else f"{value:.1%}"


def measures(estimates: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Those that tags and numbers have beside their accuracy, where there is a figure."""
    forms = {"micro_f1": figure, "mean_absolute_error": amount, "mean": amount}
    return [
        (MEASURES[name], text)
        for name, form in forms.items()
        if name in estimates and (text := form(estimates[name]))
    ]


def right(task: str, tolerance: float | None) -> str:
    """What the accuracy counts, where that needs saying."""
    if tolerance is not None:
        return f"A number counts as right within {tolerance:g} of the truth."
    return "A row counts as right only if all its tags are, and none is missing." * (task == "tags")


def sides(explanation: Mapping[str, Any]) -> list[tuple[str, list[str]]]:
    """What the weightiest words speak for."""
    names = (
        explanation["prediction"],
        "fewer tags" if explanation["runner_up"] is None else explanation["runner_up"],
    )
    names = (
        ("a higher number", "a lower number")
        if isinstance(names[0], float) and explanation["runner_up"] is None
        else names
    )
    words = ([own["word"] for own in explanation[side]] for side in ("words_for", "words_against"))
    return [(str(name), own) for name, own in zip(names, words, strict=True) if own]


def sheet(summary: Mapping[str, Any], name: str) -> str:
    return f"{name}.{'xlsx' if summary.get('out_format') == 'xlsx' else 'csv'}"


def source_cells(source: Mapping[str, Any]) -> list[str]:
    """Under SOURCE_COLUMNS."""
    judged = [
        "" if source.get(name) is None else f"{source[name]:.2f}" for name in ("consistency", "agreement")
    ]
    nearest = f"{source['nearest']:.0%}" if "nearest" in source else ""
    return [source["name"], f"{source['rows']:,}", *judged, nearest, "yes" if source["used"] else "no"]


def basis(audit: Mapping[str, int], accuracy: Estimate, how: str) -> str:
    """What the estimates rest on, or why there are none. `how` says how to start an audit."""
    if accuracy["low"] is not None:
        said = [f"With 95% intervals, from {audit['rows']:,} random rows that you answered."]
        if size := audit.get("narrows_at"):
            said.append(f"They narrow next at {size:,} rows.")
    elif accuracy["value"] is not None:
        said = [f"These are the model's own guesses, and may be far off. To measure them, {how}."]
    else:
        whose = "its labels, and of those that you supplied," if audit.get("picked") else "its labels"
        said = [f"The model cannot tell how many of {whose} are right. To measure that, {how}."]
    gain = "get a single figure" if accuracy["value"] is None else "narrow the intervals"
    notes = {
        "blank": f"Left blank in the audit: {{:,}}. Answer those to {gain}.",
        "replaced": f"Labels that you replaced after the audit began: {{:,}}. Audit more rows to {gain}.",
        "not_counted": "Audit answers that do not count yet: {:,}. An audit counts from its tenth answer, "
        "and in the order drawn.",
    }
    return " ".join(said + [note.format(audit[name]) for name, note in notes.items() if audit.get(name)])


def routing(found: Mapping[str, Any]) -> str:
    precision, more = f"{100 * found['precision']:g}%", found["more_audit_rows"]
    if found["unread"]:
        return (
            f"{found['unread']:,} rows can be used without review, beside those that you answered when "
            f"asked, and {found['review']:,} need review. With {found['confidence']:.0%} confidence, at "
            f"least {precision} of the unread ones are right.{_passing(found.get('classes', {}))}"
        )
    if not found["review"]:
        return "Every row has your answer, so none needs review."
    advice = (
        "Too few labels are that sure for an audit to show it. Answer more rows, or ask for less."
        if more is None
        else f"That needs about {more:,} more audited rows."
    )
    if found["blank"]:
        advice = f"First answer the audit's rows that you left blank: {found['blank']:,}."
    return f"No row can be used without review at {precision} precision yet. {advice}"


def routes(found: Mapping[str, Any]) -> str:
    """Of a new file."""
    said = f"{found['auto']:,} rows can be used without review, and {found['review']:,} need review."
    promise = (
        f" In files like the audited one, at least {100 * found['precision']:g}% of such rows are right."
    )
    return said + (promise + _passing(found["classes"])) * bool(found["auto"])


def _passing(counts: Mapping[str, int]) -> str:
    """The promise is of them all together, and a class may have no row among them."""
    ranked = sorted(filter(counts.get, counts), key=lambda name: -counts[name])
    said = [f"{counts[name]:,} {name}" for name in ranked[:MOST_NAMED]] + ["others"] * (
        len(ranked) > MOST_NAMED
    )
    absent = [name for name in counts if not counts[name]]
    none = f" None is {' or '.join(absent)}." * (0 < len(absent) <= MOST_NAMED)
    return f" Their labels: {', '.join(said)}.{none}" * bool(said)


def team(found: Mapping[str, Any] | None) -> str:
    if not found:
        return ""
    said = "Answers by " + ", ".join(f"{name}: {count:,}" for name, count in found["answers"].items()) + "."
    agreement = (
        f" On {found['shared']:,} rows that two have answered, they agree on {figure(found['agreement'])}."
    )
    return said + agreement * bool(found["shared"])


def opinion_cells(name: str, found: Mapping[str, Any]) -> list[str]:
    """Under OPINION_COLUMNS."""
    agreement = "" if found["agreement"] is None else f"{found['agreement']:.1%}"
    return [
        name,
        f"{found['rows']:,}",
        agreement,
        figure(found["accuracy"]),
        figure(found["labels_accuracy"]),
    ]


def asking(plan: Mapping[str, int], model: str, endpoint: str) -> str:
    return f"Asking {model} at {endpoint} about {plan['rows']:,} rows, or about {plan['tokens']:,} tokens."


def payoff(update: Mapping[str, Any]) -> str:
    if not update["learns"]:
        return (
            "With this method an answer corrects its own row alone. The default method learns from answers."
        )
    if (last := update["last_round"]) is None:
        return "It takes twenty answers to tell whether more will help."
    verdict = "More answers should still help" if last["pays"] else "More answers now add little"
    return (
        f"{verdict}: the model had {last['corrected']:,} of the last {last['answers']} wrong, and those "
        f"answers changed {last['changed']:,} labels in all."
    )
