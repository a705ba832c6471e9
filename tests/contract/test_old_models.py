"""Model files of every format version open, and answer as they did."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tfr_dist
from tests.fixtures.make import FIXTURES, MODELS, format_version, header
from tfr_dist import baselines, load

FORMAT_1 = {
    *("text", "characters", "embedding", "numeric", "landmarks", "metric", "paper", "none", "mkl"),
    *("mkl-classifier", "mkl-regressor", "tca", "sstca", "jda", "cdml", "igml", "trflda", "sa"),
}
FILES = sorted(FIXTURES.glob("format-*/*.tfr"))


def test_no_file_of_the_first_format_is_lost():
    assert {path.stem for path in FILES if path.parent.name == "format-1"} >= FORMAT_1


def test_every_estimator_has_a_file_in_the_current_format(tmp_path):
    version = format_version(tmp_path)
    current = [path for path in FILES if header(path)["format_version"] == version]
    assert {path.stem for path in current} >= MODELS.keys(), "Run python -m tests.fixtures.make models"
    public = [getattr(module, name) for module in (tfr_dist, baselines) for name in module.__all__]
    assert {type(model) for model, _ in MODELS.values()} >= {kind for kind in public if hasattr(kind, "save")}


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_an_old_file_answers_as_recorded_and_can_be_saved_again(path, tmp_path, monkeypatch):
    # An embedding model finds its network relative to the current folder.
    monkeypatch.chdir(path.parent)
    expected = json.loads(path.with_suffix(".json").read_bytes())
    rows, model = expected.pop("rows"), load(path)
    assert expected
    model.save(tmp_path / "again.tfr")
    for opened in (model, load(tmp_path / "again.tfr")):
        for method, answers in expected.items():
            actual = getattr(opened, method)(rows)
            if np.asarray(answers).dtype.kind == "f":
                assert_allclose(actual, answers, rtol=1e-4, atol=1e-6, err_msg=method)
            else:
                assert np.asarray(actual).tolist() == answers, method
