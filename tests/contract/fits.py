"""Seeded fits of every method. Views and adaptation are explicit, so a new default changes none of them."""

from functools import partial

import numpy as np
from sklearn.base import clone

from tests.fixtures.make import FIXTURES
from tests.fixtures.problems import Problem, blobs, documents
from tfr_dist import TFR, MKLClassifier, MKLRegressor, PaperTFR
from tfr_dist.baselines import CDML, IGML, JDA, SSTCA, TCA, NoAdaptation, SourceMKL, SubspaceAlignment, TrFLDA
from tfr_dist.kernels import Gaussian, Linear, Polynomial
from tfr_dist.views import Characters, Embedding, Vectors, Words

TWO = [Linear(), Gaussian(1)]
THREE = [*TWO, Polynomial(2, columns=[0, 1])]
# At its default tolerance, where an SVM stops depends on how the processor rounds.
TIGHT = 1e-9
VECTORS, WORDS = {"vectors": Vectors()}, {"words": Words()}
MEANING = {"meaning": Embedding(FIXTURES / "format-1/network")}


def numbers(n_classes=3):
    """The classes overlap, since any method would label clean ones alike."""
    clean, noise = blobs(n_classes).stacked(), np.random.default_rng(1).standard_normal
    X, y, is_source = clean[0] + 1.2 * noise(clean[0].shape), clean[1], clean[2] > 0
    return Problem(X[is_source], y[is_source], X[~is_source], y[~is_source])


def texts():
    """Likewise: each document has some words of its neighbour, which is on another topic."""
    clean = documents()

    def blur(rows):
        words = [row.split() for row in rows]
        return [" ".join(own[7:] + words[at - 1][: at % 4]) for at, own in enumerate(words)]

    return Problem(blur(clean.Xs), clean.ys, blur(clean.Xt), clean.yt)


strong_tfr = partial(TFR, adaptation="strong")
NUMBERS, TEXTS = numbers(), texts()
FITS = {
    "tfr": (strong_tfr(views=VECTORS), NUMBERS),
    "tfr-words": (strong_tfr(views=WORDS), TEXTS),
    "tfr-views": (
        strong_tfr([Linear()], views=WORDS | {"characters": Characters(ngrams=3)} | MEANING),
        TEXTS,
    ),
    "tfr-two-classes": (strong_tfr(THREE, views=VECTORS), numbers(2)),
    "tfr-checked": (strong_tfr(TWO, views=VECTORS), NUMBERS),
    "tfr-prior": (strong_tfr(TWO, target_prior={0: 0.5, 1: 0.3, 2: 0.2}, views=VECTORS), NUMBERS),
    "tfr-iterative": (strong_tfr(TWO, solver="iterative", step="reduced-gradient", views=VECTORS), NUMBERS),
    "tfr-landmarks": (strong_tfr(TWO, form="landmarks", n_landmarks=20, views=VECTORS), NUMBERS),
    "tfr-landmarks-words": (strong_tfr(TWO, form="landmarks", graph="approximate", views=WORDS), TEXTS),
    "tfr-metric": (TFR(embedding="metric", n_components=3, views=VECTORS), NUMBERS),
    "paper": (PaperTFR(views=VECTORS), NUMBERS),
    # With its default kernels it gives every row one label, which would hide a change.
    "paper-linear": (PaperTFR([Linear()], views=VECTORS), NUMBERS),
    "paper-avg": (PaperTFR(learn_weights=False, views=VECTORS), NUMBERS),
    "none": (NoAdaptation(views=VECTORS), NUMBERS),
    "none-words": (NoAdaptation(views=WORDS), TEXTS),
    "mkl": (SourceMKL(THREE, tol=TIGHT, views=VECTORS), NUMBERS),
    "tca": (TCA(n_components=3, views=VECTORS), NUMBERS),
    "sstca": (SSTCA(n_components=3, views=VECTORS), NUMBERS),
    "jda": (JDA(n_components=3, kernel=Gaussian(1), views=VECTORS), NUMBERS),
    "cdml": (CDML(n_components=3, views=VECTORS), NUMBERS),
    "igml": (IGML(n_components=3, views=VECTORS), NUMBERS),
    "trflda": (TrFLDA(n_components=2, views=VECTORS), NUMBERS),
    "sa": (SubspaceAlignment(n_components=3, views=VECTORS), NUMBERS),
    "mkl-classifier": (MKLClassifier(THREE, tol=TIGHT), NUMBERS),
    "mkl-regressor": (MKLRegressor(THREE, tol=TIGHT), NUMBERS),
}


def fit(name):
    """The fitted model, and its answers on the target."""
    model, problem = FITS[name]
    extra = {"checked": dict(enumerate(problem.yt[:6].tolist()))} if name == "tfr-checked" else {}
    model = clone(model).fit(*problem.training[: 3 if hasattr(model, "transform") else 2], **extra)
    # Not `transform`: the sign of an eigenvector differs between machines.
    methods = [name for name in ("predict", "decision_function", "predict_proba") if hasattr(model, name)]
    answers = {method: getattr(model, method)(problem.Xt).tolist() for method in methods}
    if hasattr(model, "kernel_weights_"):
        answers["kernel_weights_"] = model.kernel_weights_.tolist()
    return model, answers
