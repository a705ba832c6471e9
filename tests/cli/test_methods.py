"""Every method, through every command that takes one."""

import numpy as np
import pandas as pd
import pytest

from tests.fixtures.problems import EVERY_METHOD
from tests.support.tables import read_csv
from tfr_dist import load, sweep
from tfr_dist.runs.demo import write_demo_corpus


@pytest.fixture(scope="module")
def few_tickets(tmp_path_factory):
    return write_demo_corpus(tmp_path_factory.mktemp("few-tickets"), rows=60)


@pytest.mark.parametrize("method", EVERY_METHOD)
@pytest.mark.slow
def test_a_method_plans_fits_transforms_and_sweeps(tfr, few_tickets, method):
    source, target = map(str, few_tickets)
    assert "driver memory" in tfr("fit", source, target, "--method", method, "--dry-run")
    tfr("fit", source, target, "--method", method, "--out", "run")
    tfr("transform", "run/model.tfr", target, "--out", "features.parquet")
    model, rows = load("run/model.tfr"), read_csv(target)
    written = pd.read_parquet("features.parquet").drop(columns="id")
    np.testing.assert_allclose(written, model.transform(rows), atol=1e-5)

    task = {"source": source, "target": target, "test": source}
    trials = sweep({"tasks": [task], "methods": {method: {}}, "nearest": "source"}, "sweep")
    (trial,) = trials[trials["method"] == method].itertuples()
    labelled_rightly = read_csv("run/predictions.csv").prediction == rows.label
    assert trial.target_accuracy == pytest.approx(labelled_rightly.mean())
    # A source row is its own nearest, unless it takes the target's map.
    assert trial.nearest_accuracy == 1 or method == "sa"


@pytest.mark.parametrize("nearest", ["source", "target"])
def test_nearest_matches_labels_that_are_numbers(tmp_path, nearest):
    rows = tmp_path / "rows.npz"
    np.savez(rows, X=np.random.default_rng(0).normal(size=(20, 3)), y=np.arange(20) % 2)
    task = dict.fromkeys(("source", "target", "test"), str(rows))
    trials = sweep({"tasks": [task], "methods": {"tca": {}}, "nearest": nearest}, tmp_path / "sweep")
    assert (trials["nearest_accuracy"] == 1).all()
