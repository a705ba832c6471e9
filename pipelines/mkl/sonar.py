"""Sonar with 793 kernels: the slides' table, and the solvers' speed beside alternation. One thread."""

from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from threadpoolctl import threadpool_limits

from pipelines.markdown import print_header, print_row
from pipelines.mkl.alternation import alternate, gram_matrices
from pipelines.mkl.problems import load_sonar, sonar_kernels
from tfr_dist import MKLClassifier
from tfr_dist.methods.mkl.dual import Loss
from tfr_dist.methods.mkl.engine import Trainer
from tfr_dist.methods.mkl.kernel_values import ComputedKernels, PackedBank

# For each p, the slides' seconds and selected kernels.
QUOTED = {1.1: (4.95, 91.2), 2.0: (3.31, 661.2), 3.0: (3.96, 786.0)}
THRESHOLDS = (1e-5, 1e-3)
COST, GAP, REPEATS = 100.0, 1e-3, 5


def print_slides_table() -> None:
    rows, labels = load_sonar()
    counts = (f"d > {threshold:g}" for threshold in THRESHOLDS)
    print_header("p", "seconds, quoted", "selected, quoted", "seconds by SMO", *counts, "accuracy")
    MKLClassifier(solver="smo").fit(rows, labels)  # so that loading the compiled code is not timed
    for p, quoted in QUOTED.items():
        model = make_pipeline(StandardScaler(), MKLClassifier(sonar_kernels(), p=p, C=COST, solver="smo"))
        with threadpool_limits(1):
            splits = StratifiedKFold(5, shuffle=True, random_state=0)
            folds = cross_validate(model, rows, labels, cv=splits, return_estimator=True)
        weights = np.array([fitted[-1].kernel_weights_ for fitted in folds["estimator"]])
        selected = (f"{(weights > threshold).sum(axis=1).mean():.1f}" for threshold in THRESHOLDS)
        seconds, accuracy = folds["fit_time"].mean(), 100 * folds["test_score"].mean()
        print_row(f"{p:g}", *map(str, quoted), f"{seconds:.2f}", *selected, f"{accuracy:.1f}")


def print_speed_table() -> None:
    rows, labels = load_sonar()
    rows, kernels = scale(rows), sonar_kernels()
    source = ComputedKernels(kernels, {"features": rows}, unit_trace=True)
    bank, grams = PackedBank(source.size, source.count, source.blocks()), gram_matrices(rows, kernels)
    losses = [Loss.hinge(labels > 0, np.full(len(labels), COST))]

    def alternate_from_rows(p: float) -> None:
        alternate(gram_matrices(rows, kernels), labels, p, COST, GAP)

    print_header(
        "p", "solver", "dual", "iterations", "solving, s", "times faster", "whole fit, s", "times faster"
    )
    for p in QUOTED:
        solving, (dual, rounds) = _timed(partial(alternate, grams, labels, p, COST, GAP))
        whole, _ = _timed(partial(alternate_from_rows, p))
        print_row(
            f"{p:g}", "alternation", f"{dual:.4f}", str(rounds), f"{solving:.3f}", "", f"{whole:.2f}", ""
        )
        for solver in ("newton", "smo"):
            model = MKLClassifier(kernels, p=p, C=COST, tol=GAP, solver=solver)
            trainer = Trainer.of(model)
            alone, _ = _timed(
                partial(trainer.solve, source, bank, losses, trainer.route(bank.size, bank.count))
            )
            fit, _ = _timed(partial(model.fit, rows, labels))
            cells = f"{alone:.3f}", f"{solving / alone:.1f}", f"{fit:.2f}", f"{whole / fit:.1f}"
            print_row(f"{p:g}", solver, f"{model.dual_objective_:.4f}", str(model.n_iter_), *cells)


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    seconds = []
    with threadpool_limits(1):
        for _ in range(REPEATS):
            start = perf_counter()
            value = call()
            seconds.append(perf_counter() - start)
    return float(np.median(seconds)), value
