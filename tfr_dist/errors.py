"""Problems that a user can act on. The command line prints these without a traceback."""

import errno
import math
import re
from collections.abc import Iterable
from numbers import Integral, Real

_URL_USER = re.compile(r"(?<=://)[^\s\"/@:]*(:[^\s\"@]*)?@([^\s\"/@]*@)*")
_URL_QUERY = re.compile(r"(://[^\s\"?]*\?)[^\s\"\\=]+=[^\s\"\\]*")


def redact(text: str) -> str:
    """Without the user, password and query of any URL, which is where credentials go."""
    return _URL_QUERY.sub(r"\1***", _URL_USER.sub("***@", text))


class TFRError(Exception):
    """Base of every error whose message is written for the user."""

    def __str__(self) -> str:
        return redact(super().__str__())

    def __repr__(self) -> str:
        # Dask's workers log this form.
        return f"{type(self).__name__}({str(self)!r})"


class InputError(TFRError, ValueError):
    """The data, a file or a setting is wrong."""


class ResourceError(TFRError, RuntimeError):
    """The job does not fit the memory, the disk or the cluster at hand."""


class RefusedError(ResourceError):
    """Found by a check before any work, so there is nothing to resume."""


class TFRWarning(UserWarning):
    """The result is usable, but deserves a second look."""


def require_number(name: str, value: object, *, least: float = 0, strict: bool = False) -> None:
    """Refuse anything but a finite number from `least` up; `strict` leaves `least` itself out."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not least <= number < math.inf or (strict and number == least):
        raise InputError(
            f"{name} must be a number {'above' if strict else 'of at least'} {least:g}, not {value!r}."
        )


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


def explain(error: BaseException) -> str | None:
    """The message for a failure that the user can act on, or None for a bug."""
    if isinstance(error, TFRError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"Out of memory ({str(error) or 'no size given'}). Free some, or pass --form landmarks."
    if isinstance(error, OSError) and not isinstance(error, BrokenPipeError):
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return f"The disk is full ({error.strerror}). Make room and add --resume, or use another --store."
        return redact(str(error)) or type(error).__name__
    return None
