"""What a setting may be. A method's fields are annotated with these rules."""

import math
from collections.abc import Callable, Collection, Iterable
from functools import partial
from numbers import Integral, Real
from typing import Annotated

from tfr_dist.errors import InputError

Rule = Callable[[str, object], None]  # takes a setting's name and value, and raises if it is wrong


def require_number(name: str, value: object, *, least: float = 0, strict: bool = False) -> None:
    """Refuse anything but a finite number from `least` up; `strict` leaves `least` itself out."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not least <= number < math.inf or (strict and number == least):
        raise InputError(
            f"{name} must be a number {'above' if strict else 'of at least'} {least:g}, not {value!r}."
        )


def require_names(name: str, value: object) -> None:
    names = [value] if isinstance(value, str) else value
    if not (isinstance(names, Collection) and all(isinstance(own, str) for own in names)):
        raise InputError(f"{name} must be a column's name, or a list of names, not {value!r}.")


def require_flag(name: str, value: object) -> None:
    """Any text would count as true, "no" included."""
    if value not in (True, False):
        raise InputError(f"{name} must be true or false, not {value!r}.")


def require_count(name: str, value: object, *, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_choice(name: str, value: object, choices: Iterable[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


require_positive = partial(require_number, strict=True)
require_whole = partial(require_count, least=0)


def require_share(name: str, value: object) -> None:
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must be from 0 to 1, not {value!r}.")


def one_of(*choices: str) -> Rule:
    return partial(require_choice, choices=choices)


def unless(special: str | None, rule: Rule) -> Rule:
    """The rule, or else that one value."""

    def check(name: str, value: object) -> None:
        if not (isinstance(value, str | None) and value == special):
            rule(name if special is None else f'{name}, unless "{special}",', value)

    return check


Count = Annotated[int, require_count]
Whole = Annotated[int, require_whole]
Flag = Annotated[bool, require_flag]
Positive = Annotated[float, require_positive]
NonNegative = Annotated[float, require_number]
