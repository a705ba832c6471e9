"""The settings that each method is tried with. Every grid has the paper's 45 points or more."""

from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid

from tfr_dist.kernels.formulas import PAPER_WIDTHS
from tfr_dist.models import make_model

PAPER_POINTS = 45
KERNELS = ["linear", *(f"gaussian:{width:g}" for width in PAPER_WIDTHS)]
DECADES = [0.01, 0.1, 1, 10, 100]
HALF_DECADES = [0.01, 0.03, 0.1, 0.3, 0.5, 1, 3, 10, 100]
WIDTHS = [20, 40, 60, 80, 100]
PAPER_GRID = {"diffusion": [0.1, 1, 10], "edge_width": DECADES, "mmd_weight": [0.1, 1, 10]}
GRIDS: dict[str, dict[str, Any]] = {
    "tca": {"kernel": KERNELS, "mu": DECADES},
    "sstca": {"kernel": KERNELS, "mu": [0.1, 1, 10], "lam": [1, 1e3, 1e6]},
    "cdml": PAPER_GRID,
    "jda": {"lam": HALF_DECADES, "n_components": WIDTHS},
    "igml": {"lam": HALF_DECADES, "n_components": WIDTHS},
    "trflda": {"lam": HALF_DECADES, "n_components": WIDTHS},
    "sa": {"n_components": list(range(2, 92, 2))},
    "paper": PAPER_GRID,
    "paper-avg": PAPER_GRID,
    "tfr": {"alpha": DECADES, "mmd_weight": [1, 10, 100], "n_neighbors": [3, 5, 10]},
}


def grid_points(method: str, count: int) -> list[dict[str, Any]]:
    """The defaults, and then other points of the grid in a fixed random order."""
    defaults = make_model(method, {}).get_params()
    defaults["kernel"] = "linear"
    others = [
        point for point in ParameterGrid(GRIDS[method]) if any(defaults[k] != v for k, v in point.items())
    ]
    return [{}, *(others[at] for at in np.random.default_rng(0).permutation(len(others))[: count - 1])]
