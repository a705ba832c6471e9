"""Files, folders and globs, read as a stream of batches."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfr_dist.data.files.pieces import open_table

__all__ = ["open_table"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that the command line can import `parsing` without waiting for pandas."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tfr_dist.data.files.pieces import open_table

    return open_table
