"""The slides' large runs. Each is a process of its own, so that its time and memory are its own."""

import json
import sys
import tempfile
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from time import perf_counter
from typing import Any

from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from pipelines.markdown import print_header, print_row
from pipelines.measure import measure
from pipelines.mkl.problems import load_sonar, load_web, subset_kernels, web_kernels
from tfr_dist import MKLClassifier

P = 1.33
WEB_COST = 1000.0
# For each run, the slides' bound in minutes, and the settings.
RUNS: dict[str, tuple[int, dict[str, Any]]] = {
    "web": (30, {"C": WEB_COST, "tol": 1e-2, "precompute": False}),
    "sonar-precomputed": (7, {"precompute": True}),
    "sonar-on-demand": (30, {"precompute": False}),
    "sonar-precomputed-smo": (7, {"precompute": True, "solver": "smo"}),
    "sonar-on-demand-smo": (30, {"precompute": False, "solver": "smo"}),
}


def print_large_table(names: Sequence[str]) -> None:
    print_header("run", "minutes, quoted", "seconds", "memory, GiB", "solver", "iterations", "dual", "gap")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder, "report.json")
            run = measure([sys.executable, "-m", "pipelines.mkl.large", name, report])
            cells = json.loads(report.read_text())
        print_row(name, f"< {RUNS[name][0]}", f"{run.seconds:.0f}", f"{run.peak_bytes / 2**30:.2f}", *cells)


def print_web_accuracy() -> None:
    """SVC is tuned on the held-out rows themselves, which favours it."""
    rows, labels = load_web()
    train, test, known, hidden = train_test_split(
        rows, labels, test_size=0.2, stratify=labels, random_state=0
    )
    models = {
        f"SVC, C = {cost}, gamma = {gamma}": SVC(C=cost, gamma=gamma, cache_size=2000)
        for cost, gamma in product((10, 100), (0.01, 0.03, 0.1))
    }
    models[f"MKL, C = {WEB_COST:g}"] = MKLClassifier(web_kernels(), p=P, **RUNS["web"][1])
    print_header("model", "seconds", "held-out accuracy")
    for name, model in models.items():
        start = perf_counter()
        model.fit(train, known)
        print_row(name, f"{perf_counter() - start:.0f}", f"{100 * model.score(test, hidden):.2f}")


def _fit(name: str) -> list[str]:
    if name == "web":
        (rows, labels), kernels = load_web(), web_kernels()
    else:
        rows, labels = load_sonar()
        rows, _, labels, _ = train_test_split(rows, labels, train_size=166, stratify=labels, random_state=0)
        rows, kernels = StandardScaler().fit_transform(rows), subset_kernels(100_000)
    model = MKLClassifier(kernels, p=P, **RUNS[name][1]).fit(rows, labels)
    return [model.solver_, f"{model.n_iter_:,}", f"{model.dual_objective_:.6g}", f"{model.duality_gap_:.1e}"]


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(_fit(sys.argv[1])))
