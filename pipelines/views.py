"""Print what each view adds: accuracy, kernel weight by view, and each view's homophily on the source."""

import sys
import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd

from pipelines.datasets import MissingDataError
from pipelines.markdown import print_header, print_row
from pipelines.tasks import SUITES, Task
from tfr_dist import TFR, TFRError, TFRWarning
from tfr_dist.kernels.formulas import Gaussian, Kernel, Linear, paper_kernels
from tfr_dist.views import Characters, Vectors, Words
from tfr_dist.views.base import View
from tfr_dist.views.embedding import Embedding, EmbeddingEncoder

ROWS_A_SIDE = 800
NOISE_WIDTH = 20
NOISE_KERNELS = [Linear(view="noise"), *(Gaussian(width, view="noise") for width in (0.25, 0.5, 1, 2, 4))]
COMBINATIONS = (["words"], ["words", "characters"], ["MiniLM"], ["words", "MiniLM"], ["words", "noise"])


def sample(documents: list[str], labels: np.ndarray, random: np.random.Generator) -> pd.DataFrame:
    """Embedded here, once, and not in each fit."""
    table = pd.DataFrame({"text": documents, "label": labels}).sample(ROWS_A_SIDE, random_state=random)
    table["MiniLM"] = list(
        EmbeddingEncoder.of(Embedding("all-MiniLM-L6-v2", excerpts=0)).embed(table["text"].tolist())
    )
    table["noise"] = list(random.standard_normal((len(table), NOISE_WIDTH)))
    return table


def kernels_of(view: str) -> list[Kernel]:
    return NOISE_KERNELS if view == "noise" else paper_kernels(view=view)


def by_view(values: Mapping[str, float], form: str) -> str:
    return " / ".join(format(value, form) for value in values.values())


def print_task(task: Task) -> None:
    random = np.random.default_rng(0)
    source = sample(list(task.source), task.source_labels, random)
    target = sample(list(task.target), task.target_labels, random)
    truth = target.pop("label")
    views: dict[str, View] = {"words": Words(ngrams=task.ngrams), "characters": Characters()}
    for names in COMBINATIONS:
        model = TFR(
            [kernel for name in names for kernel in kernels_of(name)],
            views={name: views.get(name, Vectors(name)) for name in names},
        ).fit(source, source["label"], target)
        weights: dict[str, float] = dict.fromkeys(names, 0.0)
        for kernel, weight in zip(model.kernels_, model.kernel_weights_, strict=True):
            weights[str(kernel.view)] += weight
        accuracy = 100 * np.mean(model.predict(target) == truth)
        homophily = {name: model.homophily_[name] for name in names}
        print_row(
            task.name,
            " + ".join(names),
            f"{accuracy:.1f}",
            by_view(weights, ".1%"),
            by_view(homophily, ".2f"),
        )


def main() -> None:
    warnings.simplefilter("ignore", TFRWarning)
    print_header("Task", "Views", "Accuracy", "Weight by view", "h by view")
    try:
        for suite in ("amazon", "newsgroups"):
            print_task(next(SUITES[suite]()))
    except (MissingDataError, TFRError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
