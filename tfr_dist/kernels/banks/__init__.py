"""Kernels on the training rows, as Dask tasks over the store."""
