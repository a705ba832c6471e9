"""Making a landmark panel, and the small inverses that turn it into kernels."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tfr_dist.arrays import Array, Matrix, squared_norms
from tfr_dist.blocks.factors import Panel
from tfr_dist.blocks.features import Features
from tfr_dist.blocks.shards import ShardedMatrix, given_rows
from tfr_dist.execution.workspace import Job
from tfr_dist.kernels.binding import require_finite
from tfr_dist.kernels.definitions import Base, Kernel
from tfr_dist.kernels.pairs import Pairs
from tfr_dist.numerics.operators import centred, inverse_scales
from tfr_dist.storage.blocks import BlockStore
from tfr_dist.storage.records import Record, fingerprint, unpack_matrix

STAGE = "Computing kernel blocks"
# The panel is float32, so smaller eigenvalues would amplify only its rounding.
RANK_CUTOFF = 1e-6


@dataclass(frozen=True)
class Landmarks:
    panel: Panel
    rows: Matrix
    inverses: list[Array]  # G for each kernel, with its scale


def choose_landmarks(features: Features, count: int) -> Array:
    """Half from each domain, as far as the smaller one allows."""
    layout = features.layout
    from_source = min(layout.n_source, max(count // 2, count - layout.n_target))
    return np.r_[
        features.sample(np.arange(layout.n_source), from_source),
        features.sample(np.arange(layout.n_source, layout.size), count - from_source),
    ]


def build_panel(features: Features, kernels: Sequence[Kernel], chosen: Array) -> Landmarks:
    """For kernels of one base."""
    workspace, layout, base = features.workspace, features.layout, kernels[0].base
    matrix, spread = features.matrix(base), features.summary(base).spread
    # Nothing says whether a function still computes what it did, so its blocks are never reused.
    name = f"panels/{fingerprint(matrix, chosen, uuid.uuid4() if base.function else None)}"
    rows = matrix.take(workspace, chosen)
    workspace.on_driver().build(None, [Job(f"{name}/landmarks", partial(given_rows, rows))])
    square = partial(_make_square, base, name)
    blocks = [
        Job(f"{name}/{shard}", partial(_make_block, base, matrix, shard, name)) for shard in layout.shards
    ]
    workspace.build(STAGE, [Job(f"{name}/square", square), *blocks])
    jobs = [
        Job(
            f"{name}/inverse-{fingerprint(kernel)}", partial(_make_inverse, kernel, name, spread, layout.size)
        )
        for kernel in kernels
    ]
    inverses = [record["inverse"] for record in workspace.build(STAGE, jobs, returns=("inverse",))]
    return Landmarks(Panel(name, layout, tuple(kernels), spread), rows, inverses)


def _pairs(base: Base, left: Matrix, right: Matrix, dtype: type) -> Record:
    with np.errstate(over="ignore", invalid="ignore"):
        block = base.block(left, right, dtype)
    return {"base": block, "left_norms": squared_norms(left), "right_norms": squared_norms(right)}


def _make_block(base: Base, matrix: ShardedMatrix, shard: int, name: str, store: BlockStore) -> Record:
    return _pairs(base, matrix.read(store, shard), unpack_matrix(store.read(f"{name}/landmarks")), np.float32)


def _make_square(base: Base, name: str, store: BlockStore) -> Record:
    landmarks = unpack_matrix(store.read(f"{name}/landmarks"))
    return _pairs(base, landmarks, landmarks, np.float64)


def _make_inverse(kernel: Kernel, name: str, spread: float, size: int, store: BlockStore) -> Record:
    """The pseudo-inverse of the landmarks' own centred kernel, over the scale that they estimate."""
    with np.errstate(over="ignore", invalid="ignore"):
        square = kernel.shifted(Pairs(**store.read(f"{name}/square"), spread=spread))
    require_finite(kernel, square)
    count = len(square)
    # The exact kernel's scale, so that a kernel gains nothing by being poorly approximated.
    scale = inverse_scales(square.diagonal().mean(), square.mean()) * (1 - 1 / count) / (1 - 1 / size)
    values, vectors = np.linalg.eigh(centred(centred(square).T))
    kept = values > RANK_CUTOFF * max(values[-1], 0)
    root = centred(vectors[:, kept]) * np.sqrt(scale / values[kept])
    return {"inverse": root @ root.T}
