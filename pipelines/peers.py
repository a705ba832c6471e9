"""Other methods on the benchmark suites. Each gets its best setting on a suite, judged by target labels."""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from pipelines.datasets import MissingDataError
from pipelines.markdown import print_header, print_row
from pipelines.tasks import SUITES, Task
from tfr_dist import TFRWarning
from tfr_dist.baselines import JDA, TCA, SubspaceAlignment

TEXT_COMPONENTS = 300
WIDTHS = (10, 30, 100)
# Entropic transport would need 8,000 x 100,000 matrices there.
COMPARED = [suite for suite in SUITES if suite != "reviews-108k"]


def adapters() -> Iterator[tuple[str, str, Callable[[], Any]]]:
    """Each method's name, a setting in words, and its maker."""
    try:
        from skada import CORALAdapter, EntropicOTMappingAdapter
    except ImportError:
        sys.exit("CORAL and entropic transport need skada: pip install -e '.[bench]'")

    class Transport(EntropicOTMappingAdapter):
        def _create_transport_estimator(self) -> Any:
            # The same plan as in the default log domain, many times sooner. Unit rows cannot underflow.
            return (
                super()
                ._create_transport_estimator()
                .set_params(method="sinkhorn", out_of_sample_map="ferradans")
            )

    for name, kind in (("JDA", JDA), ("TCA", TCA), ("Subspace alignment", SubspaceAlignment)):
        for width in WIDTHS:
            yield name, f"{width} components", partial(kind, n_components=width)
    for shrinkage in ("auto", 0.5, 0.9):
        yield "CORAL", f"reg {shrinkage}", partial(CORALAdapter, reg=shrinkage)
    for entropy in (0.02, 0.05, 0.2):
        yield (
            "Entropic transport",
            f"reg_e {entropy}",
            partial(Transport, reg_e=entropy, max_iter=1000, tol=1e-5),
        )


def accuracies(task: Task) -> dict[tuple[str, str], float]:
    source, target = task.matrices()
    if sparse.issparse(source):
        rows = TruncatedSVD(TEXT_COMPONENTS, n_iter=3, random_state=0).fit_transform(
            sparse.vstack([source, target])
        )
    else:
        rows = np.vstack([source, target])
    rows, n_source = normalize(rows).astype(np.float64), source.shape[0]
    classes, labels = np.unique(task.source_labels, return_inverse=True)
    domain = np.repeat([1, -1], [n_source, target.shape[0]])
    masked, scores = np.r_[labels, domain[n_source:]], {}
    for name, setting, make in adapters():
        features = make().fit_transform(rows, masked, sample_domain=domain)
        # One scale for all, so that the SVM's penalty means the same to each.
        features = features - features[:n_source].mean(axis=0)
        features /= np.sqrt(np.square(features[:n_source]).sum(axis=1).mean())
        for classifier_name, classifier in (
            ("1-NN", KNeighborsClassifier(1)),
            ("SVM", LinearSVC(random_state=0)),
        ):
            predicted = classifier.fit(features[:n_source], labels).predict(features[n_source:])
            scores[name, f"{setting}, {classifier_name}"] = 100 * np.mean(
                classes[predicted] == task.target_labels
            )
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pipelines.peers", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=COMPARED, default=COMPARED)
    suites = parser.parse_args().suites
    names = list(dict.fromkeys(name for name, _, _ in adapters()))
    warnings.simplefilter("ignore", TFRWarning)
    print_header("suite", *names)
    try:
        for suite in suites:
            means = pd.DataFrame(pd.Series(accuracies(task)) for task in SUITES[suite]()).mean()
            print_row(f"`{suite}`", *(f"{means[name].max():.1f} ({means[name].idxmax()})" for name in names))
    except MissingDataError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
