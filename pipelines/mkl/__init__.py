"""The experiments of the SMO-MKL slides."""
