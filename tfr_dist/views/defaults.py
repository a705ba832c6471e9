"""The views of a fit: those that the user gave, or those that suit the table."""

from collections.abc import Collection, Mapping

from tfr_dist.data.table import RESERVED, TEXT_COLUMN, Table
from tfr_dist.errors import InputError
from tfr_dist.views.base import View
from tfr_dist.views.terms import Words
from tfr_dist.views.vectors import Vectors


def resolve_views(given: object, table: Table, reserved: Collection[str] = RESERVED) -> dict[str, View]:
    """With every column named."""
    if given is None:
        given = {"words": Words()} if holds_text(table, reserved) else {"features": Vectors()}
    if not (isinstance(given, Mapping) and given and all(isinstance(view, View) for view in given.values())):
        raise InputError(f'views must map names to views, such as {{"words": Words()}}, not {given!r}.')
    return {str(name): view.resolved(table, reserved) for name, view in given.items()}


def holds_text(table: Table, reserved: Collection[str]) -> bool:
    return table.find(TEXT_COLUMN) is not None or "text" in table.columns_except(reserved).values()
