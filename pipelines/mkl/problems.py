"""The data and kernels of the SMO-MKL experiments."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from pipelines.datasets import data_file
from tfr_dist.kernels import Gaussian, Kernel, Polynomial

SONAR_WIDTHS = (0.5, 1, 2, 5, 7, 10, 12, 15, 17, 20)
SONAR_FEATURES = 60


def load_sonar() -> tuple[np.ndarray, np.ndarray]:
    """Unscaled rows, and labels of 1 and -1."""
    table = pd.read_csv(data_file("uci/sonar.csv"))
    labels = np.where(table.pop("label") == "R", 1, -1)
    return table.to_numpy(), labels


def load_web() -> tuple[sparse.csr_matrix, np.ndarray]:
    rows, labels = load_svmlight_file(data_file("libsvm/w8a.gz"))
    rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)  # for SVC
    return rows, labels


def sonar_kernels() -> list[Kernel]:
    """793: ten Gaussians and three polynomials, on all the features and on each alone."""
    kernels: list[Kernel] = []
    for columns in (None, *([column] for column in range(SONAR_FEATURES))):
        kernels += [Gaussian(width, relative=False, columns=columns) for width in SONAR_WIDTHS]
        kernels += [Polynomial(degree, columns=columns) for degree in (1, 2, 3)]
    return kernels


def subset_kernels(count: int) -> list[Kernel]:
    """Each on 1 to 30 random features, and from half to twice as wide as their spread."""
    random = np.random.default_rng(0)
    sizes, widths = random.integers(1, 31, count), 2 ** random.uniform(-1, 1, count)
    return [
        Gaussian(width, columns=random.permutation(SONAR_FEATURES)[:size].tolist())
        for size, width in zip(sizes, widths.tolist(), strict=True)
    ]


def web_kernels() -> list[Kernel]:
    return [Gaussian(width, relative=False) for width in np.geomspace(1, 20, 50).tolist()]
