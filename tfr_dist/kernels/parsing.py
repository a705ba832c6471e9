"""Kernels written as text, for flags and sweep files."""

from tfr_dist.errors import InputError
from tfr_dist.kernels.definitions import Gaussian, Kernel, Linear, Polynomial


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
