"""The tasks of a Label Studio export, whose labels lie deep among the annotations."""

from collections import Counter, defaultdict
from typing import Any


def answers(task: tuple[tuple[str, Any], ...]) -> dict[str, list[str]] | None:
    """By question, the classes chosen. None if the JSON object, given as its pairs, is not a task."""
    fields = dict(task)
    annotations = fields.get("annotations", fields.get("completions"))
    if not (isinstance(fields.get("data"), tuple) and isinstance(annotations, list)):
        return None
    finished = [own for own in _objects(annotations) if not own.get("was_cancelled")]
    votes: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    for annotation in [own for own in finished if own.get("ground_truth")] or finished:
        for result in _objects(annotation.get("result")):
            if chosen := _chosen(result.get("value")):
                votes[str(result.get("from_name"))][chosen] += 1
    return {question: _winner(counts) for question, counts in votes.items()}


def _objects(items: Any) -> list[dict[str, Any]]:
    return [dict(item) for item in items if isinstance(item, tuple)] if isinstance(items, list) else []


def _chosen(value: Any) -> tuple[str, ...]:
    fields = dict(value) if isinstance(value, tuple) else {}
    choices = fields.get("choices") or fields.get("taxonomy") or fields.get("rating")
    if "start" in fields or choices is None:  # about a span, not the document
        return ()
    paths = choices if isinstance(choices, list) else [choices]
    return tuple(sorted("/".join(map(str, path)) if isinstance(path, list) else str(path) for path in paths))


def _winner(votes: Counter[tuple[str, ...]]) -> list[str]:
    """A tie leaves the row without a label."""
    (first, most), *others = votes.most_common(2)
    return [] if others and others[0][1] == most else list(first)
