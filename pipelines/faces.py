"""Face recognition across data sets that share no person, through the metric embedding."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

from pipelines.datasets import load_matrix
from pipelines.markdown import print_header, print_row
from tfr_dist import TFR

IMAGES_PER_PERSON = (2, 4, 6)
SEEDS = range(5)
PCA_COMPONENTS = 100

Faces = tuple[np.ndarray, np.ndarray]  # images, and the person in each


@dataclass(frozen=True)
class Trial:
    """Accuracies in percent on the held-out images, and TFR's time."""

    plain: float
    adapted: float
    seconds: float


def choose_training_images(people: np.ndarray, images_per_person: int, seed: int) -> np.ndarray:
    """A mask with that many random images of every person."""
    generator = np.random.default_rng(seed)
    chosen = np.zeros(len(people), dtype=bool)
    for person in np.unique(people):
        chosen[generator.choice(np.flatnonzero(people == person), images_per_person, replace=False)] = True
    return chosen


def run_trial(source: Faces, target: Faces, training: np.ndarray, settings: Mapping[str, Any]) -> Trial:
    (source_images, source_people), (target_images, target_people) = source, target
    # The held-out images shape neither the PCA nor the embedding.
    pca = PCA(PCA_COMPONENTS, svd_solver="full").fit(np.vstack([source_images, target_images[training]]))
    source_rows, target_rows = pca.transform(source_images), pca.transform(target_images)

    start = perf_counter()
    model = TFR(**{"embedding": "metric", **settings}).fit(source_rows, source_people, target_rows[training])
    embedded = model.transform(target_rows)
    seconds = perf_counter() - start

    def accuracy(rows: np.ndarray) -> float:
        nearest = KNeighborsClassifier(1).fit(rows[training], target_people[training])
        return 100 * nearest.score(rows[~training], target_people[~training])

    return Trial(accuracy(target_rows), accuracy(embedded), seconds)


def _load_faces(name: str) -> Faces:
    images, people = load_matrix(f"faces/{name}.npz")
    return normalize(images.astype(np.float64)), people


def _trials_by_task(settings: Mapping[str, Any]) -> Iterator[tuple[str, list[Trial]]]:
    faces = {name: _load_faces(name) for name in ("yale", "orl")}
    for source, target in permutations(faces, 2):
        _, people = faces[target]
        for count in IMAGES_PER_PERSON:
            masks = (choose_training_images(people, count, seed) for seed in SEEDS)
            trials = [run_trial(faces[source], faces[target], mask, settings) for mask in masks]
            yield f"{source} > {target}, {count} images a person", trials


def print_faces_table(settings: Mapping[str, Any]) -> None:
    print_header(f"`faces`, mean of {len(SEEDS)} splits", "1-NN", "TFR, then 1-NN", "difference", "seconds")
    for name, trials in _trials_by_task(settings):
        plain = np.mean([trial.plain for trial in trials])
        adapted = np.mean([trial.adapted for trial in trials])
        seconds = sum(trial.seconds for trial in trials)
        print_row(name, f"{plain:.1f}", f"{adapted:.1f}", f"{adapted - plain:+.1f}", f"{seconds:.1f}")
