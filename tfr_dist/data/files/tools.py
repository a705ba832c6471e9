"""What the exports of Label Studio, Argilla and Prodigy say of a document's label."""

from collections.abc import Mapping, Sequence
from typing import Any

from tfr_dist.data.cells import Where, agreed, cells_of, chosen_cell, unpacked
from tfr_dist.data.table import UNREAD, ColumnNames, Request, loosely

VERDICT, REFUSALS = "answer", ("reject", "ignore")  # Prodigy's, on the label that it offered
ANNOTATION = "annotation_id"  # in Label Studio's CSV, where it is blank if there is none
RESPONSES, _UNFINISHED = ".responses", ("draft", "discarded")  # Argilla's


def answers(row: tuple[tuple[str, Any], ...], task: str) -> tuple[str, dict[str, str], bool] | None:
    """The name of its text, the agreed cell by question, and whether anyone has read it.

    None if the JSON object, given as its pairs, is no task of Label Studio or record of Argilla.
    """
    fields = dict(row)
    annotations = fields.get("annotations", fields.get("completions"))
    if isinstance(fields.get("data"), tuple) and isinstance(annotations, list):
        finished = [own for own in _objects(annotations) if not own.get("was_cancelled")]
        given = list(map(_choices, [own for own in finished if own.get("ground_truth")] or finished))
        votes = {key: [own.get(key, "") for own in given] for one in given for key in one}
        return "data.text", {key: agreed(own, task) for key, own in votes.items()}, bool(given)
    if isinstance(fields.get("fields"), tuple) and isinstance(fields.get("responses"), tuple):
        votes = {
            f"responses.{key}": [
                chosen_cell(own.get("value"))
                for own in _objects(given)
                if own.get("status") not in _UNFINISHED
            ]
            for key, given in fields["responses"]
        }
        return "fields.text", {key: agreed(own, task) for key, own in votes.items()}, any(votes.values())
    return None


def _objects(items: Any) -> list[dict[str, Any]]:
    return [dict(item) for item in items if isinstance(item, tuple)] if isinstance(items, list) else []


def _choices(annotation: dict[str, Any]) -> dict[str, str]:
    chosen = {}
    for result in _objects(annotation.get("result")):
        fields = dict(value) if isinstance(value := result.get("value"), tuple) else {}
        choices = fields.get("choices") or fields.get("taxonomy") or fields.get("rating")
        if choices and "start" not in fields:  # which is about a span, not the document
            chosen[f"annotations.{result.get('from_name')}"] = chosen_cell(choices)
    return chosen


def usual_label(names: ColumnNames) -> str | None:
    """The column that stands for "label": Prodigy's choices, or Argilla's only question."""
    found = [name for name in names.names if names.all(f"{name}.users") and name.endswith(RESPONSES)]
    found = ["accept"] if names.all("accept") and names.all(VERDICT) else [] if names.all("label") else found
    return found[0] if len(found) == 1 else None


def companions(label: str) -> list[str]:
    """The columns that would say whether this one's labels hold."""
    if loosely(label).endswith(RESPONSES):
        return [f"{label}.users", f"{label}.status"]
    return [ANNOTATION, VERDICT] if loosely(label) in ("label", "accept") else [ANNOTATION]


def wanted(names: ColumnNames, request: Request) -> list[int]:
    """The positions of the columns that a reader must give."""
    beside = [at for name in companions(request.label) for at in names.all(name)] if request.label else []
    return sorted({*beside, *(at for own in names.positions(request).values() for at in own)})


def upheld(
    label: str, values: list[Any], beside: Mapping[str, Sequence[Any]], task: str, where: Where
) -> list[Any]:
    """The values of a column of labels, as its `companions` leave them."""
    if f"{label}.users" in beside:
        states = beside.get(f"{label}.status", [None] * len(values))
        return [_responded(*own, task, where(at)) for at, own in enumerate(zip(values, states, strict=True))]
    for at, verdict in enumerate(beside.get(VERDICT, ())):
        values[at] = UNREAD if verdict in REFUSALS else values[at]
    for at, annotation in enumerate(beside.get(ANNOTATION, ())):
        values[at] = values[at] if values[at] or annotation else UNREAD
    return values


def _responded(responses: Any, states: Any, task: str, row: str) -> str:
    given, states = (unpacked(own, "tags") or [] for own in (responses, states))
    cells = cells_of(given if isinstance(given, list) else [given], "classes", lambda _: row)
    is_final = [state not in _UNFINISHED for state in states] + [True] * len(cells)
    return agreed([cell for at, cell in enumerate(cells) if cell is not None and is_final[at]], task)
