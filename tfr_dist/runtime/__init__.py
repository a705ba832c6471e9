"""Where work runs and where it is kept: paths, the block store, workers and progress."""
