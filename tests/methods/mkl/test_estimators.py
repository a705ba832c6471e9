import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import euclidean_distances
from sklearn.utils.estimator_checks import parametrize_with_checks

from tfr_dist import InputError, MKLClassifier, MKLRegressor, ResourceError, load
from tfr_dist.kernels import Gaussian, Linear, Polynomial
from tfr_dist.kernels.batched import KernelSet

ROWS, LABELS = make_classification(90, 6, n_informative=4, n_classes=3, random_state=0)
KERNELS = [Polynomial(2, columns=[0, 1]), Gaussian(1), Linear(), Gaussian(2, columns=[3])]


@parametrize_with_checks(
    [MKLClassifier(), MKLRegressor(), MKLClassifier(p=1.5, solver="smo", precompute=False)]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_each_class_has_the_weights_of_its_own_problem():
    model = MKLClassifier(KERNELS).fit(ROWS, LABELS)
    assert model.kernel_weights_.shape == (3, 4)
    alone = MKLClassifier(KERNELS).fit(ROWS, LABELS == 2)
    assert model.kernel_weights_[2] == pytest.approx(alone.kernel_weights_)
    assert model.decision_function(ROWS)[:, 2] == pytest.approx(alone.decision_function(ROWS))


def test_p_of_one_keeps_few_of_many_kernels_and_ignores_lam():
    rows = np.random.default_rng(0).normal(size=(80, 120))
    kernels = [Gaussian(1, columns=[column]) for column in range(120)]
    weights = [
        MKLClassifier(kernels, p=1, lam=lam).fit(rows, rows[:, 77] > 0).kernel_weights_ for lam in (1, 9)
    ]
    assert weights[0][77] > 0.5
    assert np.count_nonzero(weights[0]) < 40
    assert np.array_equal(*weights)


@pytest.mark.parametrize(
    "model", [MKLClassifier(KERNELS), MKLRegressor(KERNELS, p=1), MKLRegressor(epsilon=9)]
)
def test_a_saved_model_answers_alike(model, tmp_path):
    model.fit(ROWS, LABELS).save(tmp_path / "model.tfr")
    loaded = load(tmp_path / "model.tfr")
    assert loaded.predict(ROWS) == pytest.approx(model.predict(ROWS))
    assert np.array_equal(loaded.duality_gap_, model.duality_gap_)


@pytest.mark.parametrize("settings", [{"solver": "smo"}, {"solver": "newton"}, {"p": 1}])
def test_an_iteration_cap_warns_with_the_gap(settings):
    with pytest.warns(ConvergenceWarning) as caught:
        model = MKLClassifier(KERNELS, max_iter=1, tol=1e-9, **settings).fit(ROWS, LABELS > 0)
    assert f"gap of {model.duality_gap_:.3g}" in str(caught[0].message)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"p": 0.5}, "p must be a number of at least 1"),
        ({"C": 0}, "C must be"),
        ({"solver": "sgd"}, "solver must be"),
        ({"class_weight": {0: -1}}, "class weight"),
        ({"class_weight": {"spam": 2}}, "the classes are"),
        ({"kernels": [lambda a, b: a @ b.T + a[:, :1]]}, "not symmetric"),
        ({"kernels": [euclidean_distances]}, "distances, not similarities"),
        ({"kernels": [Gaussian(1e-30)]}, "too small for float32"),
        ({"kernels": [Linear(columns=[6])]}, "column 6"),
        ({"kernels": [lambda a, b: a @ b.T * np.nan]}, "NaN"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        MKLClassifier(**settings).fit(ROWS, LABELS)


@pytest.mark.parametrize(
    ("gram", "labels", "message"),
    [
        ([[1, 0.5], [0, 1]], [0, 1], "Gram matrix 1 is not symmetric"),
        ([[1, np.nan], [np.nan, 1]], [0, 1], "Gram matrix 1 has NaN"),
        ([[0, 1], [1, 0]], [0, 1], "distances"),
        ([[1, 0], [0, 1]], [0, 1, 1], r"shape \(kernels, 3, 3\)"),
        ([[1, 0], [0, 1]], [1, 1], "one class"),
    ],
)
def test_bad_data_is_named(gram, labels, message):
    with pytest.raises(InputError, match=message):
        MKLClassifier("precomputed").fit([np.eye(2), gram], labels)


@pytest.mark.parametrize("factor", [1e-25, 1e25])
def test_scales_beyond_float32_are_refused(factor):
    with pytest.raises(InputError, match="Scale the data"):
        MKLClassifier([Gaussian(1)], solver="smo").fit(factor * ROWS, LABELS)


@pytest.mark.parametrize("labels", [LABELS, LABELS.astype(str)])
def test_class_weights_may_name_digits_as_text(labels):
    model = MKLClassifier(KERNELS, C=1, class_weight={"1": 3}).fit(ROWS, labels)
    assert np.abs(model.dual_coef_).max() == pytest.approx(3)


@pytest.mark.parametrize("cost", [1, 10])
def test_p_of_one_converges_on_kernels_of_low_rank(cost):
    random = np.random.default_rng(0)
    rows = random.normal(size=(30, 5)) * (random.random((30, 5)) < 0.7)
    model = MKLClassifier([Linear(columns=[column]) for column in range(5)], p=1, C=cost)
    model.fit(rows, np.digitize(rows[:, 0] + rows[:, 1], [-0.5, 0.5]))
    assert model.duality_gap_.max() <= model.tol
    assert model.kernel_weights_.sum(axis=1) == pytest.approx(1)


def test_a_bank_that_cannot_fit_is_refused():
    with pytest.raises(ResourceError, match="90 rows and 11 kernels need"):
        MKLClassifier(precompute=True, memory="100kB").fit(ROWS, LABELS)


def test_folds_and_trials_share_the_stored_bank(tmp_path, monkeypatch):
    monkeypatch.setattr("tfr_dist.methods.mkl.stored_bank.MOST_TILE_ROWS", 32)
    fold = np.r_[np.random.default_rng(0).permutation(90)[:60], 5, 5]
    expected = MKLClassifier(KERNELS, tol=1e-7).fit(ROWS[fold], LABELS[fold]).decision_function(ROWS)
    model = MKLClassifier(KERNELS, tol=1e-7, store=tmp_path).fill_store(ROWS)
    files = sorted(tmp_path.rglob("*"))
    with monkeypatch.context() as patch:
        patch.delattr(KernelSet, "measure")
        model.fit(ROWS[fold], LABELS[fold])
    assert sorted(tmp_path.rglob("*")) == files
    assert model.decision_function(ROWS) == pytest.approx(expected, abs=1e-3)

    chunk = next(tmp_path.glob("mkl/*/*/1-0/values/c*"))
    chunk.write_bytes(chunk.read_bytes()[::-1])
    assert model.fit(ROWS[fold], LABELS[fold]).decision_function(ROWS) == pytest.approx(expected, abs=1e-3)

    other = MKLClassifier(KERNELS, tol=1e-7).fit(2 * ROWS, LABELS)
    assert model.fit(2 * ROWS, LABELS).kernel_weights_ == pytest.approx(other.kernel_weights_, rel=1e-2)
