"""The plan, and the Dask tasks behind the kernel operators."""
