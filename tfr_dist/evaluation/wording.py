"""Estimates and routing in sentences, which the terminal and the report share."""

from collections.abc import Mapping
from typing import Any


def figure(estimate: Mapping[str, float | None]) -> str:
    """With its interval, if it has one."""
    value, low, high = estimate["value"], estimate["low"], estimate["high"]
    if value is None:
        return "none"
    return f"{value:.1%}" + ("" if low is None or high is None else f" ({100 * low:.1f} to {100 * high:.1f})")


def basis(audit: Mapping[str, int], how: str) -> str:
    """`how` is what starts an audit."""
    said = (
        f"With 95% intervals, from {audit['rows']:,} random rows that you answered."
        if audit["rows"]
        else f"These are the model's own guesses, and may be far off. To measure them, use {how}."
    )
    if audit["blank"]:
        said += f" Left blank among them: {audit['blank']:,}. Answer those to narrow the intervals."
    if audit["not_counted"]:
        said += (
            f" Audit answers that do not count yet: {audit['not_counted']:,}. An audit counts from its tenth "
            "row, in the order drawn, and only as far as most rows are answered."
        )
    return said


def routing(found: Mapping[str, Any]) -> str:
    precision, more = f"{100 * found['precision']:g}%", found["more_audit_rows"]
    if found["unread"]:
        return (
            f"{found['unread']:,} rows can go through unread, beside those that you answered, and "
            f"{found['review']:,} need review. With {found['confidence']:.0%} confidence, at least "
            f"{precision} of the unread ones are right."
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
    return f"No row can go through unread at {precision} precision yet. {advice}"


def payoff(update: Mapping[str, Any]) -> str:
    if not update["learns"]:
        return (
            "With this method an answer corrects its own row alone. The default method learns from answers."
        )
    if (last := update["last_round"]) is None:
        return "More answers should pay: the model learns little from fewer than twenty."
    verdict = "More answers still pay" if last["pays"] else "More answers now add little"
    return (
        f"{verdict}: the last {last['answers']} changed {last['changed']:,} labels, and mended about "
        f"{last['mended']:,}."
    )
