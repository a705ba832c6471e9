"""Problems that a user can act on. The command line prints these without a traceback.

A message names an argument as Python does, in backticks: `store`. `Job.worded` turns that into the flag.
"""

import errno
import re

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


class CancelledError(TFRError):
    """`tfr cancel` stopped a run that Python had started."""


class TFRWarning(UserWarning):
    """The result is usable, but deserves a second look."""


def explain(error: BaseException) -> str | None:
    """The message for a failure that the user can act on, or None for a bug."""
    if isinstance(error, TFRError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"Out of memory ({str(error) or 'no size given'}). Free some, or pass `form='landmarks'`."
    if isinstance(error, OSError) and not isinstance(error, BrokenPipeError):
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            advice = "Make room and add `resume=True`, or use another `store`."
            return f"The disk is full ({error.strerror}). {advice}"
        return redact(str(error)) or type(error).__name__
    return None
