"""Awkward but ordinary input, for every method."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests.fixtures.problems import blobs, documents
from tfr_dist import TFR, InputError, PaperTFR, ResourceError, TFRWarning
from tfr_dist.baselines import SourceMKL, SubspaceAlignment
from tfr_dist.runtime.workspace import Resources
from tfr_dist.views import Words

NUMBERS, TEXT = blobs(), documents()


def assert_same_answers(model, other, rows):
    assert_array_equal(model.predict(rows), other.predict(rows))
    assert_allclose(model.predict_proba(rows), other.predict_proba(rows), atol=2e-3)


def test_the_source_is_labelled_well(on_numbers, on_text):
    assert on_numbers.score(NUMBERS.Xs, NUMBERS.ys) > 0.9
    assert on_text.score(TEXT.Xs, TEXT.ys) > 0.9


@pytest.mark.parametrize("problem", [NUMBERS, TEXT], ids=["numbers", "text"])
def test_the_default_labels_a_shifted_target_well(problem):
    assert TFR().fit(*problem.training).score(problem.Xt, problem.yt) > 0.9


def test_shuffling_the_domains_together_changes_nothing(new_model, on_numbers):
    order = np.random.default_rng(1).permutation(54)
    X, y, domain = (part[order] for part in NUMBERS.stacked())
    model = new_model()
    features = model.fit_transform(X, y, sample_domain=domain)
    assert_same_answers(model, on_numbers, X)
    told = {"sample_domain": domain[::-1]} if isinstance(model, SubspaceAlignment) else {}
    assert_allclose(features[::-1], model.transform(X[::-1], **told), atol=1e-6)


def test_y_of_target_rows_is_never_read(new_model, on_numbers):
    X, _, domain = NUMBERS.stacked()
    model = new_model().fit(X, [*NUMBERS.ys.tolist(), *["unknown", None, 9.5] * 8], sample_domain=domain)
    assert_array_equal(model.transform(X), on_numbers.transform(X))
    assert model.classes_.tolist() == [0, 1, 2]


def test_id_and_label_columns_are_never_features(new_model, on_numbers):
    source = pd.DataFrame(NUMBERS.Xs).assign(Label=NUMBERS.ys, id=range(30))
    target = pd.DataFrame(NUMBERS.Xt).assign(Label=100 * NUMBERS.yt[::-1], id=range(24))
    model = new_model().fit(source, source["Label"], target)
    assert_allclose(model.transform(target), on_numbers.transform(NUMBERS.Xt), atol=1e-6)


@pytest.mark.parametrize("names", [["ant", "bee", "wasp"], [-1, 0, 1]], ids=str)
def test_labels_come_back_as_they_were_given(new_model, on_numbers, names):
    model = new_model().fit(NUMBERS.Xs, [names[k] for k in NUMBERS.ys], NUMBERS.Xt)
    assert model.predict(NUMBERS.Xt).tolist() == [names[k] for k in on_numbers.predict(NUMBERS.Xt)]


def test_two_classes_in_read_only_arrays(new_model):
    problem = blobs(n_classes=2)
    Xs, ys, Xt = problem.Xs, 3 + 4 * problem.ys, problem.Xt
    for array in (Xs, ys, Xt):
        array.setflags(write=False)
    model = new_model().fit(Xs, ys, Xt)
    assert model.classes_.tolist() == [3, 7]
    assert_array_equal(np.where(model.decision_function(Xt) > 0, 7, 3), model.predict(Xt))


def test_sparse_rows_answer_as_dense_ones_and_are_left_unchanged(new_model, on_numbers):
    # Columns in descending order, which SciPy likes to sort in place.
    Xs = sparse.csr_matrix((NUMBERS.Xs[:, ::-1].ravel(), np.tile([4, 3, 2, 1, 0], 30), range(0, 151, 5)))
    model = new_model().fit(Xs, NUMBERS.ys, sparse.coo_array(NUMBERS.Xt))
    assert_same_answers(model, on_numbers, NUMBERS.Xt)
    assert_same_answers(model, on_numbers, Xs)
    assert Xs.indices[:5].tolist() == [4, 3, 2, 1, 0]


def test_domains_coded_zero_and_one_are_refused(new_model):
    X, y, domain = NUMBERS.stacked()
    with pytest.raises(InputError, match=r"no target row.*negative"):
        new_model().fit(X, y, sample_domain=(domain < 0).astype(int))


def test_a_class_may_be_absent_from_the_target(new_model):
    present = NUMBERS.yt < 2
    model = new_model().fit(NUMBERS.Xs, NUMBERS.ys, NUMBERS.Xt[present])
    assert model.predict_proba(NUMBERS.Xt).shape == (24, 3)
    # The printed objective tells little about the target rows that it was fitted on.
    rows, labels = (NUMBERS.Xs, NUMBERS.ys) if isinstance(model, PaperTFR) else (NUMBERS.Xt, NUMBERS.yt)
    assert model.score(rows[labels < 2], labels[labels < 2]) > 0.9


def test_one_class_taking_the_whole_target_gets_a_warning(new_model):
    with pytest.warns(TFRWarning, match=r"takes 100\.0% of the target"):
        new_model().fit(NUMBERS.Xs, NUMBERS.ys, NUMBERS.Xs[[0] * 12])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::tfr_dist.TFRWarning")
@pytest.mark.parametrize(
    ("Xs", "ys", "Xt"),
    [
        pytest.param(NUMBERS.Xs, np.r_[7, NUMBERS.ys[1:]], NUMBERS.Xt[:2], id="lone source row, two targets"),
        pytest.param(NUMBERS.Xs[:2], NUMBERS.ys[:2], NUMBERS.Xt[:1], id="three rows in all"),
        pytest.param(
            np.c_[np.tile(NUMBERS.Xs[:3], (5, 1)), np.ones(15)],
            NUMBERS.ys[:15],
            np.c_[np.tile(NUMBERS.Xs[:3], (4, 1)), np.ones(12)],
            id="duplicates and a constant feature",
        ),
        pytest.param(np.ones((8, 2)), np.arange(8) % 2, np.ones((6, 2)), id="all rows equal"),
    ],
)
def test_degenerate_data_gives_finite_real_answers(new_model, Xs, ys, Xt):
    model = new_model().fit(Xs, ys, Xt)
    features = model.transform(Xt)
    assert features.dtype.kind == "f"
    assert np.isfinite(features).all()
    assert_allclose(model.predict_proba(Xt).sum(axis=1), 1)


def test_empty_documents_are_answered_and_counted(new_model):
    with pytest.warns(TFRWarning, match="no known word: 3"):
        model = new_model(views={"words": Words()}).fit(TEXT.Xs, TEXT.ys, [*TEXT.Xt, "", None, "unheard"])
    assert model.n_empty_ == 3
    with pytest.warns(TFRWarning, match="no known word: 2"):
        assert_allclose(model.predict_proba(["", TEXT.Xt[0], "zebra quartz"]).sum(axis=1), 1)


def test_no_rows_give_empty_output_with_the_right_columns(on_numbers, on_text):
    for model, rows, nothing in [
        (on_numbers, NUMBERS.Xt, NUMBERS.Xt[:0]),
        (on_text, TEXT.Xt, []),
        (on_text, TEXT.Xt, pd.DataFrame({"text": []})),
    ]:
        for answer in (model.transform, model.predict, model.predict_proba, model.decision_function):
            assert answer(nothing).shape == (0, *answer(rows).shape[1:])
            assert answer(nothing).dtype == answer(rows).dtype


@pytest.mark.slow
def test_the_block_size_changes_nothing(new_model, on_text):
    assert_same_answers(new_model(block_rows=25).fit(*TEXT.training), on_text, TEXT.Xt)


@pytest.mark.parametrize(
    ("resources", "message"),
    [
        (Resources(10, 2**40, None), r"about \d.*B of memory.*(Pass|Raise|Use)"),
        (Resources(2**40, 2**40, 10), r"B of disk.*`store`"),
    ],
)
def test_a_job_too_large_is_refused_before_any_block_is_written(
    new_model, monkeypatch, tmp_path, resources, message
):
    monkeypatch.setattr(Resources, "of", lambda workspace: resources)
    with pytest.raises(ResourceError, match=message):
        new_model(store=tmp_path).fit(*NUMBERS.training)
    assert not any(path.is_dir() for path in tmp_path.iterdir())


@pytest.mark.usefixtures("with_kernels")
def test_there_is_one_weight_for_each_kernel_whatever_the_classes(on_numbers):
    if isinstance(on_numbers, SourceMKL):
        pytest.skip("each class has its own weights")
    assert on_numbers.kernel_weights_.shape == (len(on_numbers.kernels_),)
    assert on_numbers.kernel_weights_.min() >= 0
    assert on_numbers.kernel_weights_.sum() == pytest.approx(1)


def test_new_rows_of_the_wrong_kind_are_refused(on_numbers, on_text):
    with pytest.raises(InputError, match=r"shape \(rows, 5\)"):
        on_numbers.predict(NUMBERS.Xt[:, :4])
    with pytest.raises(InputError, match="Expected numbers"):
        on_numbers.predict(TEXT.Xt)
    with pytest.raises(InputError, match="Expected text"):
        on_text.predict(NUMBERS.Xt)
