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
    """Base of every error whose message is written for the user.

    The message leaves out the user, password and query of any URL, which is where credentials go.

    See Also
    --------
    InputError, ResourceError : Its two main kinds.

    Examples
    --------
    >>> from tfr_dist import TFR, TFRError
    >>> try:
    ...     TFR().fit(["refund me", "wrong invoice"], ["billing", "billing"], ["late parcel"])
    ... except TFRError as error:
    ...     print(error)
    X has only one class, 'billing'. At least two classes are needed.
    """

    def __str__(self) -> str:
        return redact(super().__str__())

    def __repr__(self) -> str:
        # Dask's workers log this form.
        return f"{type(self).__name__}({str(self)!r})"


class InputError(TFRError, ValueError):
    """The data, a file or a setting is wrong. It is a `TFRError` and a `ValueError`.

    See Also
    --------
    ResourceError : For a job that is valid but too large.

    Examples
    --------
    >>> from tfr_dist import TFR, InputError
    >>> try:
    ...     TFR().fit(["refund me", "late parcel"], ["billing"], ["wrong invoice"])
    ... except InputError as error:
    ...     print(error)
    y has shape (1,), but X has 2 rows. Expected shape (2,).
    """


class ResourceError(TFRError, RuntimeError):
    """The job does not fit the memory, the disk or the cluster at hand.

    It is a `TFRError` and a `RuntimeError`. A fit checks its needs before any heavy work.

    See Also
    --------
    InputError : For wrong data or settings.

    Examples
    --------
    >>> from tfr_dist import TFR, ResourceError
    >>> try:
    ...     TFR(memory="100B").fit([[0], [1], [4], [5]], ["a", "a", "b", "b"], [[1], [6]])
    ... except ResourceError as error:
    ...     print(error)  # doctest: +ELLIPSIS
    This job needs about ... of memory on the driver, ...
    """


class RefusedError(ResourceError):
    """Found by a check before any work, so there is nothing to resume."""


class ClusterError(ResourceError):
    """The workers or the scheduler are gone. Nothing is wrong with the job, so it can be tried again."""


class CancelledError(TFRError):
    """`tfr cancel` stopped a run that Python had started."""


class TFRWarning(UserWarning):
    """The result is usable, but deserves a second look. It is a `UserWarning`.

    A fitted model keeps the warnings of its fit in `warnings_`.

    See Also
    --------
    TFRError : For what stops a job.

    Examples
    --------
    >>> import warnings
    >>> from tfr_dist import TFRWarning
    >>> from tfr_dist.baselines import NoAdaptation
    >>> with warnings.catch_warnings(action="ignore", category=TFRWarning):
    ...     model = NoAdaptation().fit([[0], [2], [5]], ["a", None, "b"], [[0], [6]])
    >>> model.warnings_
    ['Source rows without a label, left out: 1.']
    """


def explain(error: BaseException, *, has_settings: bool = False) -> str | None:
    """The message for a failure that the user can act on, or None for a bug.

    A job that `has_settings` can be resumed, or run in another form. A review has neither choice.
    """
    if isinstance(error, TFRError):
        return str(error)
    if isinstance(error, MemoryError):
        advice = "or pass `form='landmarks'`" if has_settings else "and try again"
        return f"Out of memory ({str(error) or 'no size given'}). Free some, {advice}."
    if isinstance(error, OSError) and not isinstance(error, BrokenPipeError):
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            advice = "add `resume=True`, or use another `store`" if has_settings else "try again"
            return f"The disk is full ({error.strerror}). Make room and {advice}."
        return redact(str(error)) or type(error).__name__
    return None
