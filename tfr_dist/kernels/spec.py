"""From the kernels that a user lists, as objects or as text, to kernels that each name their view."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tfr_dist.errors import InputError
from tfr_dist.kernels.formulas import Base, Custom, Gaussian, Kernel, Linear, Polynomial, paper_kernels
from tfr_dist.numerics.arrays import Array, Matrix

Views = Mapping[str, Matrix]


def bind_kernels(given: object, views: Sequence[str], *, relative: bool = True) -> tuple[Kernel, ...]:
    """A kernel that names no view is repeated for every view."""
    if given is None:
        return tuple(kernel for view in views for kernel in paper_kernels(relative=relative, view=view))
    bound: list[Kernel] = []
    for kernel in listed_kernels(given):
        if kernel.view is not None and kernel.view not in views:
            raise InputError(f"The kernel {kernel.name} names a view that is not one of {list(views)}.")
        bound += [kernel] if kernel.view is not None else [replace(kernel, view=view) for view in views]
    return tuple(bound)


def listed_kernels(given: object) -> tuple[Kernel, ...]:
    if given is None:
        return tuple(paper_kernels())
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not listed:
        raise InputError("kernels is empty. List at least one, or pass None for the default eleven.")
    return tuple(map(_as_kernel, listed))


def _as_kernel(entry: object) -> Kernel:
    if isinstance(entry, Kernel):
        return entry
    if callable(entry) and not isinstance(entry, type):
        return Custom(entry)
    raise InputError(
        f"{entry!r} is not a kernel. Use Linear(), Gaussian(width) or Polynomial(degree) from "
        "tfr_dist.kernels, or a function of two matrices."
    )


def group_by_base(kernels: Sequence[Kernel], chosen: Iterable[int] | None = None) -> dict[Base, list[int]]:
    """Positions in `kernels`, by the block that they map."""
    groups: dict[Base, list[int]] = {}
    for position in range(len(kernels)) if chosen is None else chosen:
        groups.setdefault(kernels[position].base, []).append(int(position))
    return groups


def require_finite(kernel: Kernel, values: Array | float) -> None:
    if not np.isfinite(values).all():
        raise InputError(f"The kernel {kernel.name} has values that are NaN or too large. Scale the data.")


def require_columns(kernels: Sequence[Kernel], views: Views) -> None:
    for kernel in kernels:
        if kernel.columns and max(kernel.columns) >= (width := view_rows(views, kernel.view).shape[1]):
            raise InputError(
                f"The kernel {kernel.name} asks for column {max(kernel.columns)}, but there are only "
                f"{width}, counted from 0."
            )


def parse_kernels(text: str, *, relative: bool = True) -> list[Kernel]:
    return [_parse(entry.strip().lower(), relative) for entry in text.split(",")]


def _parse(entry: str, relative: bool) -> Kernel:
    name, _, number = entry.partition(":")
    try:
        if entry == "linear":
            return Linear()
        if name == "gaussian":
            return Gaussian(float(number or 1), relative)
        if name == "polynomial":
            return Polynomial(int(number or 2))
    except ValueError as error:
        raise InputError(f"The kernel {entry!r} is not valid: {error}") from error
    raise InputError(f"{entry!r} is not a kernel. Write linear, gaussian:WIDTH or polynomial:DEGREE.")


def view_rows(views: Views, name: str | None) -> Matrix:
    return next(iter(views.values())) if name is None else views[name]
