import numpy as np
import pytest

from pipelines import faces

PEOPLE = np.repeat(np.arange(20), 6)


def test_every_person_gets_the_same_number_of_training_images():
    first, second = (faces.choose_training_images(PEOPLE, 2, seed) for seed in (0, 1))

    assert np.bincount(PEOPLE[first]).tolist() == [2] * 20
    assert not np.array_equal(first, second)


def test_the_embedding_recognises_people_that_the_source_lacks():
    generator = np.random.default_rng(0)
    source, target = generator.normal(size=(2, 20, 128))[:, PEOPLE] + generator.normal(0, 0.1, (2, 120, 128))
    split = faces.split_faces("strangers", (source, PEOPLE), (target, PEOPLE + 100), 2, seed=0)

    plain, _, adapted = faces.accuracies(split, {})

    assert plain == 100
    assert adapted > 90


@pytest.mark.slow
def test_the_embedding_beats_plain_nearest_neighbours_at_each_size(data_dir):
    scores = np.mean(
        [[faces.accuracies(split, {}) for split in faces.face_splits(seed)] for seed in faces.SEEDS], axis=0
    )
    assert (scores[:, 2] >= scores[:, 0]).all()
