"""Files, folders and globs, read as a stream of batches."""

from tfr_dist.data.files.pieces import open_table

__all__ = ["open_table"]
