"""The solver on the workers, against the same iterations on the driver."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.fixtures.problems import blobs, documents
from tfr_dist import TFR
from tfr_dist.kernels import Gaussian, Linear
from tfr_dist.kernels.banks.spread import SpreadKernel


@pytest.mark.parametrize("problem", [blobs(), documents()], ids=["dense", "sparse"])
@pytest.mark.parametrize("adaptation", ["cautious", "strong"])
def test_a_spread_fit_is_the_drivers_fit(problem, adaptation, monkeypatch):
    model = TFR(
        [Linear(), Gaussian(1)], form="landmarks", block_rows=10, graph_weight=1, adaptation=adaptation
    )
    expected, plan, iterate, parts = (
        model.fit(*problem.training).target_proba_,
        TFR._plan,
        SpreadKernel.iterate,
        [],
    )
    monkeypatch.setattr(TFR, "_plan", lambda *given: replace(plan(*given), spread=True))
    monkeypatch.setattr(
        "tfr_dist.kernels.banks.landmarks.parts_of", lambda layout, _: np.array_split(layout.shards, 5)
    )
    monkeypatch.setattr(
        SpreadKernel, "iterate", lambda own, *given: parts.append(len(own.spans)) or iterate(own, *given)
    )
    assert_allclose(model.fit(*problem.training).target_proba_, expected, atol=1e-2)
    assert_allclose(model.predict_proba(problem.Xt), model.target_proba_, atol=1e-3)
    assert set(parts) == {5}
