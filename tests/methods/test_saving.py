"""Saved models answer as they did: here and in another process."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy.spatial.distance import cdist

from tests.fixtures.problems import blobs, documents
from tfr_dist import TFR, InputError, load
from tfr_dist.kernels import Gaussian, Linear, Polynomial
from tfr_dist.models import METHODS, make_model
from tfr_dist.views import Vectors

NUMBERS, TEXT = blobs(), documents()
FIXTURES = Path(__file__).parents[1] / "fixtures"
ONE_AT_A_TIME = """
import json, sys, tfr_dist
models, texts = map(tfr_dist.load, sys.argv[1:]), json.load(sys.stdin)
print(json.dumps([[model.predict_proba([text])[0].tolist() for text in texts] for model in models]))
"""


def reopened(model, folder):
    model.save(folder / "model.tfr")
    return load(folder / "model.tfr")


def test_a_loaded_model_has_the_same_settings_attributes_and_answers(on_numbers, on_text, tmp_path):
    for model, rows in ((on_numbers, NUMBERS.Xt), (on_text, TEXT.Xt)):
        loaded = reopened(model, tmp_path)
        assert type(loaded) is type(model)
        of_the_target = (
            "to_check_",
            "checked_",
            "transduction_",
            "target_proba_",
            "target_confidence_",
            "target_empty_",
            "unadapted_",
            "_findings",
        )
        assert not vars(loaded).keys() & of_the_target
        apart = dict.fromkeys(("predictor_", "source_map_", *of_the_target))
        assert_equal(vars(loaded) | apart, vars(model) | apart)
        assert_array_equal(loaded.predict(rows), model.predict(rows), strict=True)
        assert_allclose(loaded.transform(rows), model.transform(rows), atol=1e-8)


@pytest.mark.slow
def test_one_row_in_another_process_answers_as_in_a_batch_here(tmp_path):
    models = {tmp_path / method: make_model(method, {}).fit(*TEXT.training) for method in METHODS}
    for path, model in models.items():
        model.save(path)
    printed = subprocess.check_output(
        [sys.executable, "-c", ONE_AT_A_TIME, *models], input=json.dumps(TEXT.Xt[:4]), text=True
    )
    assert_allclose(json.loads(printed), [m.predict_proba(TEXT.Xt)[:4] for m in models.values()], atol=1e-6)


@pytest.mark.parametrize(
    "settings",
    [
        {"kernels": (Linear(), Gaussian(np.float32(2)), Polynomial(columns=[1])), "block_rows": np.int64(99)},
        {"kernels": np.array([Linear(), Gaussian(1)]), "target_prior": {0: 0.3, 1: 0.3, 2: 0.4}},
        {"embedding": "metric", "n_components": 2, "views": {"some": Vectors(["0", "1", "2"])}},
    ],
    ids=["NumPy scalars", "an array of kernels and a prior", "metric embedding of named columns"],
)
def test_other_settings_are_saved(settings, tmp_path):
    target = pd.DataFrame(NUMBERS.Xt)
    model = TFR(**settings).fit(pd.DataFrame(NUMBERS.Xs), NUMBERS.ys, target)
    loaded = reopened(model, tmp_path)
    assert_equal(loaded.get_params(), model.get_params())
    assert_allclose(loaded.predict_proba(target), model.predict_proba(target))


@pytest.mark.parametrize(
    "names",
    [
        np.array([False, True]),
        np.array([b"no", b"yes"]),
        np.array(["no", "yes"], np.dtypes.StringDType()),
        pd.Categorical(["no", "yes"]),
    ],
    ids=lambda names: str(names.dtype),
)
def test_labels_of_other_types_are_saved(names, tmp_path):
    problem = blobs(n_classes=2)
    model = TFR([Linear()]).fit(problem.Xs, names[problem.ys], problem.Xt)
    assert reopened(model, tmp_path).predict(problem.Xt).tolist() == names[problem.yt].tolist()


def test_a_model_outlives_its_store_and_does_not_name_it(tmp_path):
    model = TFR([Gaussian(1)], store=tmp_path / "private-store").fit(*NUMBERS.training)
    (tmp_path / "private-store").rename(tmp_path / "gone")
    assert reopened(model, tmp_path).score(NUMBERS.Xt, NUMBERS.yt) > 0.9
    with zipfile.ZipFile(tmp_path / "model.tfr") as archive:
        assert b"private-store" not in archive.read("zarr.json")


def test_a_model_goes_to_a_url_and_back(tmp_path):
    model, url = load(FIXTURES / "format-1/text.tfr"), f"memory://{tmp_path.name}/model.tfr"
    model.save(url)
    assert_array_equal(load(url).transform(TEXT.Xt), model.transform(TEXT.Xt))


@pytest.mark.parametrize("path", ["folder", "file/model.tfr"])
def test_a_path_that_cannot_be_written_is_named(path, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=f"Cannot write .*{path}"):
        load(FIXTURES / "format-1/numeric.tfr").save(tmp_path / path)
    assert {path.name for path in tmp_path.rglob("*")} == {"folder", "file"}


@pytest.mark.parametrize("form", ["tiles", "landmarks"])
def test_a_default_text_model_holds_no_rows_own_vector(form):
    texts = documents()
    model = TFR(form=form).fit(*texts.training)
    (anchors,) = (term.anchors for term in model.predictor_.feature_map.terms if hasattr(term, "anchors"))
    rows = model.predictor_.encoders["embedding"].encode(pa.array([*texts.Xs, *texts.Xt]))
    assert len(anchors) <= len(rows) / 5
    assert cdist(anchors, rows).min() > 0.1 * np.sort(cdist(rows, rows))[:, 1].mean()
    assert_allclose(model.predict_proba(texts.Xt), model.target_proba_, atol=1e-3)
