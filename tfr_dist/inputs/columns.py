"""Which columns each view reads."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from tfr_dist.corpus.batch import MATRIX_COLUMN, TEXT_COLUMN, Request
from tfr_dist.corpus.files.names import ColumnNames
from tfr_dist.corpus.staging import Key
from tfr_dist.errors import InputError
from tfr_dist.inputs.rows import Rows
from tfr_dist.views import Vectors, View, Words

# Never features by default: a target's labels must not reach the fit.
RESERVED = ("id", "label")


def resolve_views(given: object, rows: Rows, reserved: Collection[str] = RESERVED) -> dict[str, View]:
    """The user's views or the default one, with every column named."""
    if given is None:
        return _default_views(rows, reserved)
    if (
        not isinstance(given, Mapping)
        or not given
        or not all(isinstance(view, View) for view in given.values())
    ):
        raise InputError(f'views must map names to views, such as {{"words": Words()}}, not {given!r}.')
    return {
        str(name): replace(view, column=_numeric_columns(rows, reserved))
        if isinstance(view, Vectors) and view.column is None and not rows.bare
        else view
        for name, view in given.items()
    }


def _default_views(rows: Rows, reserved: Collection[str]) -> dict[str, View]:
    names = ColumnNames(rows.columns, rows.name)
    if names.find(TEXT_COLUMN) is None and "text" not in _unreserved(rows, reserved).values():
        return {"features": Vectors(None if rows.bare else _numeric_columns(rows, reserved))}
    names.require(TEXT_COLUMN, "--text")
    return {"words": Words()}


def _unreserved(rows: Rows, reserved: Collection[str]) -> dict[str, str]:
    folded = {name.strip().casefold() for name in reserved}
    # A column without a name is the row index that pandas saves.
    return {name: kind for name, kind in rows.columns.items() if name.strip().casefold() not in {*folded, ""}}


def _numeric_columns(rows: Rows, reserved: Collection[str]) -> tuple[str, ...]:
    columns = tuple(name for name, kind in _unreserved(rows, reserved).items() if kind != "text")
    if not columns:
        raise InputError(
            f"{rows.name} has neither a {TEXT_COLUMN!r} column nor numeric ones; it has {list(rows.columns)}."
        )
    return columns


def bind_columns(views: Mapping[str, View], rows: Rows) -> dict[str, Key]:
    """For each view, the key under which a batch of these rows holds its input."""
    keys = {name: _key(view, rows) for name, view in views.items()}
    if rows.bare and len({view.column for view in views.values()}) > 1:
        raise InputError(f"The views read several columns, but {rows.name} has only one. Pass a data frame.")
    return keys


def _key(view: View, rows: Rows) -> Key:
    names = ColumnNames(rows.columns, rows.name)
    is_text = not isinstance(view, Vectors)
    if rows.bare:
        if is_text != (TEXT_COLUMN in rows.columns):
            expected, found = ("text", "numbers") if is_text else ("numbers", "text")
            raise InputError(
                f"Expected {expected}, as the model's views read, but {rows.name} holds {found}."
            )
        return TEXT_COLUMN if is_text else (MATRIX_COLUMN,)
    if not isinstance(view, Vectors):
        return names.names[names.require(view.column, "--text")]
    columns = (
        (view.column,) if isinstance(view.column, str) else view.column or _numeric_columns(rows, RESERVED)
    )
    return tuple(names.names[names.require(column, "--vectors")] for column in columns)


def request_for(
    keys: Iterable[Key], *, id_column: str | None = None, label_column: str | None = None
) -> Request:
    distinct = list(dict.fromkeys(keys))
    return Request(
        texts=tuple(key for key in distinct if isinstance(key, str)),
        vectors=tuple(key for key in distinct if not isinstance(key, str)),
        id=id_column,
        label=label_column,
    )
