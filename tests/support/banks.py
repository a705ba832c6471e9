"""Small problems, and the one place where tests build a kernel bank."""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from tfr_dist.kernels import Custom, Gaussian, Linear, Polynomial
from tfr_dist.kernels.features import Features
from tfr_dist.kernels.formulas import bind_kernels
from tfr_dist.kernels.landmarks import LandmarkBank
from tfr_dist.kernels.tiles import TileBank, Tiles
from tfr_dist.problem.plan import Plan
from tfr_dist.runtime.shards import Layout, ShardedMatrix, given_rows
from tfr_dist.runtime.workspace import open_workspace

VIEW = "x"


def laplace(left, right):
    return np.exp(-cdist(left, right, "cityblock") / 4)


# Every formula, each of the Gaussian's numerical routes, and a second base.
EVERY_KERNEL = (
    Linear(),
    Gaussian(0.1),
    Gaussian(1),
    Gaussian(3),
    Gaussian(20),
    Gaussian(1000),
    Gaussian(2, relative=False),
    Polynomial(2),
    Polynomial(3, offset=0.5),
    Custom(laplace),
    Linear(columns=(0, 2)),
    Gaussian(0.7, columns=(0, 2)),
)


def shifted_classes(source_counts=(16, 12, 8), target_counts=(9, 10, 11), width=4, noise=0.6, seed=0):
    """Source rows and labels, then target rows and labels: a blob for each class, moved in the target."""
    random = np.random.default_rng(seed)

    def domain(counts, shift):
        labels = random.permutation(np.repeat(np.arange(len(counts)), counts))
        return 2 * np.eye(width)[labels] + shift + noise * random.standard_normal(
            (len(labels), width)
        ), labels

    return (*domain(source_counts, 0), *domain(target_counts, 0.4 * random.standard_normal(width)))


def make_features(folder, rows, n_source, block_rows=1000):
    layout = Layout.even(n_source, rows.shape[0] - n_source, block_rows)
    matrix = ShardedMatrix(f"features/{block_rows}", layout, rows.shape[1])
    # A named store outlives the block.
    with open_workspace(folder) as workspace:
        matrix.build(workspace, None, [partial(given_rows, rows[layout.rows(s)]) for s in layout.shards])
        return Features(workspace, {VIEW: matrix}, seed=0)


def make_tiles(folder, rows, n_source, kernels, block_rows=1000, shifted=True, dtype=np.float32):
    features = make_features(folder, rows, n_source, block_rows)
    return Tiles(features, bind_kernels(kernels, [VIEW]), n_neighbors=5, shifted=shifted, dtype=dtype)


def _tile_bank(*arguments):
    return TileBank(make_tiles(*arguments))


def landmark_bank(features, kernels, placement, unknowns, held_panels=0):
    """Every row is a landmark."""
    choices = {"placement": placement, "unknowns": unknowns, "held_panels": held_panels}
    plan = Plan("landmarks", "iterative", 0, 0, 0, 0, landmarks=features.layout.size, **choices)
    return LandmarkBank(features, bind_kernels(kernels, [VIEW]), plan)


def _placed(choices, folder, rows, n_source, kernels, block_rows):
    return landmark_bank(make_features(folder, rows, n_source, block_rows), kernels, *choices)


# A form listed here runs every test of the KernelBank protocol.
FORMS = {
    "tiles": _tile_bank,
    "rows, three panels held": partial(_placed, ("driver", "rows", 3)),
    "features, three panels held": partial(_placed, ("driver", "features", 3)),
    "rows, in the store": partial(_placed, ("store", "rows")),
}


def make_bank(folder, rows, n_source, kernels, block_rows=1000, form="tiles"):
    """`folder` must be new for each set of rows."""
    return FORMS[form](folder, rows, n_source, kernels, block_rows)
