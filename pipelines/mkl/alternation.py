"""The baseline solver: SVC in turn with the closed-form update of the weights (Kloft et al.)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVC

MOST_ROUNDS = 500


def gram_matrices(rows: np.ndarray, kernels: Sequence[Any]) -> np.ndarray:
    """At unit trace, for polynomials and for Gaussians of absolute width."""
    grams = np.empty((len(kernels), len(rows), len(rows)))
    columns: object = "none yet"
    for gram, kernel in zip(grams, kernels, strict=True):
        if kernel.columns != columns:
            columns = kernel.columns
            own = rows if kernel.columns is None else rows[:, list(kernel.columns)]
            distances, inner = euclidean_distances(own, squared=True), own @ own.T
        if hasattr(kernel, "width"):
            np.exp(distances / (-2 * kernel.width**2), out=gram)
        else:
            gram[:] = shifted = inner + kernel.offset
            for _ in range(1, kernel.degree):
                gram *= shifted
        gram /= np.trace(gram)
    return grams


def alternate(grams: np.ndarray, labels: np.ndarray, p: float, cost: float, tol: float) -> tuple[float, int]:
    """The dual objective at lam = 1, and the rounds that it took to bring the gap under `tol`."""
    count, size, _ = grams.shape
    weights = np.full(count, count ** (-1 / p))
    for done in range(1, MOST_ROUNDS + 1):
        svm = SVC(C=cost, kernel="precomputed", tol=tol / 100).fit(np.tensordot(weights, grams, 1), labels)
        beta = np.zeros(size)
        beta[svm.support_] = svm.dual_coef_[0]
        products = (grams.reshape(-1, size) @ beta).reshape(count, size)
        energies = np.maximum(products @ beta / 2, 0)
        hinge = np.maximum(0, 1 - labels * (weights @ products + svm.intercept_)).sum()
        primal = weights @ energies + cost * hinge + np.linalg.norm(weights, p) ** 2 / 2
        dual = labels @ beta - np.linalg.norm(energies, p / (p - 1)) ** 2 / 2
        if primal - dual <= tol * primal:
            return float(dual), done
        norms = 2 * weights**2 * energies
        shape = norms ** (1 / (p + 1))
        shape /= np.linalg.norm(shape, p)
        weights = shape * ((norms[shape > 0] / shape[shape > 0]).sum() / 2) ** (1 / 3)
    raise RuntimeError(f"Alternation did not reach a gap of {tol} in {MOST_ROUNDS} rounds.")
