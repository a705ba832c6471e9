"""Basis kernels as small values. Any function `f(X, Z) -> matrix` can stand beside them."""

from tfr_dist.kernels.formulas import Custom, Gaussian, Kernel, Linear, Polynomial, paper_kernels

__all__ = ["Custom", "Gaussian", "Kernel", "Linear", "Polynomial", "paper_kernels"]
