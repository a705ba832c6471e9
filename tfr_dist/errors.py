"""Problems that a user can act on. The command line prints these without a traceback."""


class TFRError(Exception):
    """Base of every error whose message is written for the user."""


class InputError(TFRError, ValueError):
    """The data, a file or a setting is wrong."""


class ResourceError(TFRError, RuntimeError):
    """The job does not fit the memory, the disk or the cluster at hand."""


class TFRWarning(UserWarning):
    """The result is usable, but deserves a second look."""
