from collections import Counter

import numpy as np
import pytest
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier

from pipelines.datasets import load_matrix
from pipelines.plain import read_table
from pipelines.tasks import SUITES, Task

LABELS = np.array([1, 2])


def test_text_survives_being_written(tmp_path):
    source, target = ['a "quote", and\na line', "NA"], ["lone\rreturn", ""]
    paths = Task("text", source, LABELS, target, LABELS[::-1]).write(tmp_path)

    assert [read_table(path).to_dict("list") for path in paths] == [
        {"id": ["0", "1"], "text": source, "label": ["1", "2"]},
        {"id": ["0", "1"], "text": target, "label": ["2", "1"]},
    ]


@pytest.mark.parametrize("container", [np.array, sparse.csr_matrix])
def test_matrices_survive_being_written(tmp_path, monkeypatch, container):
    monkeypatch.setenv("TFR_DATA", str(tmp_path))
    target = container([[0.0, 1.0], [2.0, 0.0]])
    _, path = Task("numbers", 2 * target, LABELS, target, LABELS[::-1]).write(tmp_path)

    rows, labels = load_matrix(path.name)

    assert type(rows) is type(target)
    assert abs(rows - target).sum() == 0
    assert labels.tolist() == [2, 1]


def test_the_vocabulary_comes_from_both_sides_and_can_hold_word_pairs():
    sides = (["the red fox", "the owl"], LABELS, ["the red fox", "the elk"], LABELS)

    assert Task("words", *sides).matrices()[1].shape == (2, 2)  # red, fox
    assert Task("pairs", *sides, ngrams=2).matrices()[1].shape == (2, 4)  # and: the red, red fox


@pytest.mark.usefixtures("data_dir")
class TestRealData:
    def test_four_topics_hold_all_their_posts(self):
        (task,) = SUITES["newsgroups-4"]()
        assert len(task.source) + len(task.target) == 15_087

    @pytest.mark.parametrize(
        ("suite", "source_steps", "target_steps"),
        [
            ("newsgroups-skewed", (1, 1), (4, 1)),
            ("newsgroups-rare", (1, 1), (1, 9)),
            ("newsgroups-skewed-source", (4, 1), (1, 1)),
            ("newsgroups-skewed-both", (4, 1), (4, 1)),
        ],
    )
    def test_thinning_keeps_every_nth_post_of_one_topic(self, suite, source_steps, target_steps):
        def posts_on(topic, texts, labels):
            return [text for text, label in zip(texts, labels, strict=True) if label == topic]

        whole, thinned = next(SUITES["newsgroups"]()), next(SUITES[suite]())
        for topic, source_step, target_step in zip(("comp", "rec"), source_steps, target_steps, strict=True):
            source = posts_on(topic, whole.source, whole.source_labels)
            target = posts_on(topic, whole.target, whole.target_labels)
            assert posts_on(topic, thinned.source, thinned.source_labels) == source[::source_step]
            assert posts_on(topic, thinned.target, thinned.target_labels) == target[::target_step]

    def test_a_topic_can_be_absent_from_the_target(self):
        *_, task = SUITES["newsgroups-4-skewed"]()
        assert set(task.source_labels) - set(task.target_labels) == {"sci"}

    def test_skewed_reviews_lose_negative_ones(self):
        *_, task = SUITES["amazon-skewed"]()
        assert (task.name, task.ngrams) == ("kitchen > books", 2)
        assert Counter(task.source_labels) == {0: 1000, 1: 1000}
        assert Counter(task.target_labels) == {0: 250, 1: 1000}

    def test_digits_reproduce_the_published_nearest_neighbour_figures(self):
        accuracies = [
            KNeighborsClassifier(1)
            .fit(task.source, task.source_labels)
            .score(task.target, task.target_labels)
            for task in SUITES["digits"]()
        ]
        assert accuracies == pytest.approx([0.447, 0.659], abs=1e-3)

    @pytest.mark.slow
    def test_only_labelled_film_reviews_are_scored(self):
        (task,) = SUITES["reviews-108k"]()
        assert (len(task.source), len(task.target)) == (8_000, 100_000)
        assert Counter(task.scored(task.target_labels)) == {0: 25_000, 1: 25_000}
