"""Where tasks run: the current Dask client, or threads."""
