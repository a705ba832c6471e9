"""What fit accepts, and what it says about the rest."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from tests.fixtures.problems import blobs, documents
from tfr_dist import TFR, InputError
from tfr_dist.data import memory
from tfr_dist.numerics.arrays import to_dense
from tfr_dist.problem.arguments import read_arguments
from tfr_dist.runtime.workspace import open_workspace
from tfr_dist.views import Words

TEXT = documents()
Xs, ys, Xt = blobs().training
X, y, DOMAIN = blobs().stacked()


def features_of(X, y, Xt=None, sample_domain=None):
    with open_workspace(None) as workspace:
        data = read_arguments(workspace, None, X, y, Xt, sample_domain, None)
        (matrix,) = data.vectorise(workspace, 20, seed=0)[0].views.values()
        return to_dense(matrix.take(workspace, np.arange(matrix.layout.size)))


def spoiled(matrix, value):
    matrix = matrix.copy()
    matrix[7, 2] = value
    return matrix


@pytest.mark.parametrize("form", [np.asfortranarray, np.ndarray.tolist, pd.DataFrame, sparse.lil_matrix])
def test_numbers_in_any_container(form):
    assert_array_equal(features_of(form(Xs), ys, form(Xt)), X)


@pytest.mark.parametrize(
    "form",
    [iter, np.array, pd.Series, lambda texts: pd.DataFrame({"Text": texts, "year": 2015})],
    ids=["iterator", "array", "series", "frame"],
)
def test_text_in_any_container(form):
    assert_array_equal(features_of(form(TEXT.Xs), TEXT.ys, form(TEXT.Xt)), features_of(*TEXT.training))


def test_frame_columns_are_matched_by_name():
    assert_array_equal(features_of(pd.DataFrame(Xs), ys, pd.DataFrame(Xt).iloc[:, ::-1]), X)


def test_mixed_domains_are_parted_across_batches(monkeypatch):
    monkeypatch.setattr(memory, "BATCH_ROWS", 13)
    domain = np.random.default_rng(0).choice([1, 2, -1, -3], len(X))
    assert_array_equal(features_of(X, y, sample_domain=domain), np.r_[X[domain > 0], X[domain < 0]])


REFUSALS = {
    "no target": ((Xs, ys), None, r"Call fit\(Xs, ys, Xt\)"),
    "both conventions": ((X, y, Xt), DOMAIN, "not both"),
    "no source": ((X, y), -abs(DOMAIN), "no source row"),
    "named domains": ((X, y), np.where(DOMAIN > 0, "source", "target"), "must hold numbers"),
    "missing domain": ((X, y), np.r_[DOMAIN[:-1], np.nan], "sample_domain has no value in row 53"),
    "short domain": ((X, y), DOMAIN[1:], r"Expected shape \(54,\)"),
    "short y": ((Xs, ys[1:], Xt), None, r"Expected shape \(30,\)"),
    "one class": ((Xs, 0 * ys, Xt), None, "only one class, 0"),
    "no labels": ((Xs, [None] * 30, Xt), None, "no labelled row"),
    "mixed labels": ((Xs, ["a", 1] * 15, Xt), None, "mixed types"),
    "a label for each row": ((np.ones((1001, 5)), range(1001), Xt), None, "1,001 different labels"),
    "empty target": ((Xs, ys, Xt[:0]), None, "Xt has no rows"),
    "narrow target": ((Xs, ys, Xt[:, :3]), None, "Xt has 3 features where 5"),
    "flat target": ((Xs, ys, Xt[0]), None, r"reshape\(1, -1\)"),
    "ragged rows": (([[1, 2], [3]], [0, 1], Xt), None, "differ in length"),
    "NaN": ((Xs, ys, spoiled(Xt, np.nan)), None, "Xt has NaN or infinity in row 7"),
    "sparse infinity": ((sparse.csr_array(spoiled(Xs, np.inf)), ys, Xt), None, "infinity in row 7"),
    "complex": ((Xs * 1j, ys, Xt), None, "complex"),
    "one string": ((TEXT.Xs, ys, "a text"), None, "single string"),
    "text against numbers": ((TEXT.Xs, ys, Xt), None, "Xt holds numbers"),
    "missing column": ((pd.DataFrame(Xs), ys, pd.DataFrame(Xt[:, :4])), None, "Xt.*'4'"),
    "only empty documents": ((["", ""], [0, 1], [""]), None, "no usable term"),
}


@pytest.mark.parametrize(("arguments", "domain", "message"), REFUSALS.values(), ids=REFUSALS)
def test_bad_input_gets_one_clear_message(arguments, domain, message):
    with pytest.raises(InputError, match=message):
        TFR().fit(*arguments, sample_domain=domain)


@pytest.mark.parametrize("views", [{}, [Words()], {"words": Words}])
def test_views_must_be_named_views(views):
    with pytest.raises(InputError, match="views must map names"):
        TFR(views=views).fit(*TEXT.training)


def test_documents_that_share_no_term_are_refused():
    with pytest.raises(InputError, match="no usable term"):
        TFR(embed=False).fit(["aa", "bb"], [0, 1], ["cc"])
