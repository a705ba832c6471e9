"""Face recognition across data sets that share no person, through the metric embedding."""

import sys
from collections.abc import Iterator, Mapping
from itertools import permutations
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from pipelines.datasets import MissingDataError, load_matrix
from pipelines.markdown import print_header, print_row
from pipelines.splits import Split
from pipelines.tasks import Task
from tfr_dist import TFR

IMAGES_PER_PERSON = (2, 4, 6)
SEEDS = range(10)
PCA_COMPONENTS = 100

Faces = tuple[np.ndarray, np.ndarray]  # images, and the person in each


def choose_training_images(people: np.ndarray, images_per_person: int, seed: int) -> np.ndarray:
    """A mask with that many random images of every person."""
    generator = np.random.default_rng(seed)
    chosen = np.zeros(len(people), dtype=bool)
    for person in np.unique(people):
        chosen[generator.choice(np.flatnonzero(people == person), images_per_person, replace=False)] = True
    return chosen


def split_faces(name: str, source: Faces, target: Faces, images_per_person: int, seed: int) -> Split:
    (source_images, source_people), (images, people) = source, target
    seen = choose_training_images(people, images_per_person, seed)
    # The held-out images shape neither the PCA nor the embedding.
    reduce = PCA(PCA_COMPONENTS, svd_solver="full").fit(np.vstack([source_images, images[seen]])).transform
    task = Task(name, reduce(source_images), source_people, reduce(images[seen]), people[seen])
    return Split(task, images_per_person, reduce(images[~seen]), people[~seen])


def face_splits(seed: int) -> Iterator[Split]:
    faces = {}
    for name in ("yale", "orl"):
        images, people = load_matrix(f"faces/{name}.npz")
        faces[name] = normalize(images.astype(np.float64)), people
    for source, target in permutations(faces, 2):
        for count in IMAGES_PER_PERSON:
            yield split_faces(f"{source} > {target}", faces[source], faces[target], count, seed)


def accuracies(split: Split, settings: Mapping[str, Any]) -> list[float]:
    """Of 1-NN from the target's training images: on the rows, on their directions, and on TFR's features."""
    task = split.task
    embed = (
        TFR(**{"embedding": "metric", **settings}).fit(task.source, task.source_labels, task.target).transform
    )
    maps = np.asarray, normalize, embed
    return [100 - split.error(own(task.target), task.target_labels, own(split.test)) for own in maps]


def print_faces_table(settings: Mapping[str, Any]) -> None:
    print_header(f"`faces`, mean of {len(SEEDS)} splits", "1-NN", "1-NN by cosine", "TFR, then 1-NN")
    for splits in zip(*map(face_splits, SEEDS), strict=True):
        means = np.mean([accuracies(split, settings) for split in splits], axis=0)
        name = f"{splits[0].task.name}, {splits[0].size} images a person"
        print_row(name, *(f"{mean:.1f}" for mean in means))


if __name__ == "__main__":
    try:
        print_faces_table({})
    except MissingDataError as error:
        sys.exit(str(error))
