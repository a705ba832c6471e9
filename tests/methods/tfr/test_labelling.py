import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support.banks import shifted_classes
from tfr_dist import TFR
from tfr_dist.kernels import Linear
from tfr_dist.methods.tfr import labelling
from tfr_dist.methods.tfr.evidence import Diagnosis
from tfr_dist.methods.tfr.shares import mixture_shares, shares_of
from tfr_dist.methods.tfr.strong import Labelling, Settled, StrongRule
from tfr_dist.numerics.graphs import Neighbours


def two_class_scores(counts, gap, offset=0):
    random = np.random.default_rng(0)
    lead = np.repeat([gap / 2, -gap / 2], counts) + offset + random.standard_normal(sum(counts))
    return np.column_stack([lead, -lead])


def rule(size, known=None):
    return StrongRule(None, 0.95, known, np.ones(size, bool))


def test_the_mixture_takes_back_a_rare_classs_false_positives():
    scores = two_class_scores((4500, 500), gap=3)
    assert 0.1 < mixture_shares(scores, 0.8)[1] < 0.9 * shares_of(scores)[1]


def test_the_mixture_finds_a_boundary_that_has_moved():
    scores = two_class_scores((2500, 2500), gap=5, offset=1.5)
    assert shares_of(scores)[0] > 0.57
    assert mixture_shares(scores, 0.8)[0] == pytest.approx(0.5, abs=0.01)


def test_rows_on_the_boundary_do_not_count_in_the_means():
    scores = two_class_scores((500, 500), gap=2)
    labelling = rule(1000, known=np.array([0.5, 0.5])).label(scores)
    by_margin = labelling.weights[np.argsort(np.abs(scores[:, 0] + labelling.bias[0]))]
    assert not by_margin[:20].any()
    assert (by_margin[400:] == 1).all()


@pytest.mark.parametrize("scores", [[[0.3, -0.1, -0.2]], [[0.0, 0.0, 0.0]] * 4, [[1, 0, -1], [0, 1, -1]]])
def test_a_tiny_target_shuts_no_class_out(scores):
    labelling = rule(len(scores)).label(np.array(scores, float))
    assert np.abs(labelling.bias).max() < 0.1
    assert (labelling.weights > 0).all()


def test_overlapping_classes_are_adapted_cautiously_and_without_a_warning():
    source, labels, target, _ = shifted_classes((150, 150), (240, 60), width=30, noise=2)
    model, unadapted = (TFR(mmd_weight=weight).fit(source, labels, target) for weight in (10, 0))
    assert (model.adaptation_, model.warnings_) == ("cautious", [])
    assert 0.8 < np.mean(model.transduction_ == unadapted.transduction_) < 1


def test_a_rare_class_is_found():
    source, labels, target, truth = shifted_classes((100, 100), (380, 20), noise=0.5)
    assert TFR().fit(source, labels, target).score(target, truth) > 0.98


def two_groups(slant, seed=0):
    """The source tells its classes by the first feature. The target's two tight groups lie along the second.

    `slant` is how far apart those groups lie in the first.
    """
    random, labels = np.random.default_rng(seed), np.arange(400) % 2
    signs, (source, target) = 2 * labels - 1, random.normal(scale=0.4, size=(2, 400, 20))
    source[:, 0] += 1.5 * signs
    target[:, 0] += slant * signs
    target[:, 1:4] += 1.5 * signs[:, None]
    return source, labels, target


@pytest.mark.slow
def test_groups_that_the_source_recognises_are_followed():
    source, labels, target = two_groups(slant=0.3)
    model = TFR().fit(source, labels, target)
    assert model.adaptation_ == "strong"
    assert TFR(mmd_weight=0, graph_weight=0).fit(source, labels, target).score(target, labels) < 0.9
    assert model.score(target, labels) > 0.99


def diagnosis(unadapted, source_homophily=0.9, cautious=None, source_shares=(0.5, 0.5)):
    """Of rows on a ring, each a neighbour of the next."""
    following = (np.arange(len(unadapted))[:, None] + 1) % len(unadapted)
    lists = {"view": Neighbours(following, np.ones(following.shape))}
    cautious = unadapted.argmax(axis=1) if cautious is None else cautious
    return Diagnosis(lists, unadapted, cautious, source_homophily, np.array(source_shares))


HALVES = np.repeat([0, 1], 500)


@pytest.mark.parametrize(
    ("gap", "offset", "is_taken"),
    [(1, 0, True), (0.5, 0, True), (0, 0, False), (1.5, 1, False), (1.5, 0.75, False), (3, 2, True)],
)
def test_smooth_labels_are_taken_only_if_the_source_recognises_them(gap, offset, is_taken):
    """With the offsets, the source has no clear name for the second group, or gives it that of the first."""
    evidence = diagnosis(two_class_scores((500, 500), gap, offset)).compare(HALVES)
    assert evidence.discord < 0.1
    assert evidence.is_for_strong == is_taken


def test_a_class_that_is_small_in_the_source_needs_fewer_votes():
    scores = two_class_scores((500, 500), 1.5, 1)
    assert diagnosis(scores, source_shares=(0.8, 0.2)).compare(HALVES).is_for_strong
    assert not diagnosis(scores, source_shares=(0.2, 0.8)).compare(HALVES).is_for_strong


def test_groups_far_cleaner_than_the_sources_classes_are_not_taken_for_them():
    assert not diagnosis(two_class_scores((500, 500), gap=1), 0.5).compare(HALVES).is_for_strong


def test_labels_as_smooth_as_the_sources_own_are_left_alone():
    scores = two_class_scores((500, 500), gap=3)
    assert diagnosis(scores, 0.9).leaves_room
    assert not diagnosis(scores, 0.7).leaves_room
    assert not diagnosis(scores[490:509], 1).leaves_room


def test_a_handful_of_rows_is_no_evidence():
    cautious = HALVES.copy()
    cautious[10:100:10] = 1
    evidence = diagnosis(two_class_scores((500, 500), gap=1), cautious=cautious).compare(HALVES)
    assert evidence.discord < 0.2
    assert not evidence.is_for_strong


def test_labels_that_are_no_smoother_are_not_taken():
    scores = two_class_scores((500, 500), gap=1)
    assert not diagnosis(scores).compare(np.roll(scores.argmax(axis=1), 1)).is_for_strong


def place(value, labels):
    return Settled(Labelling(labels, None, np.zeros(2)), None, None, [{"objective": value}])


def chosen(*places, source_shares=(0.5, 0.5)):
    """The positions of the best and of any rival."""
    best = diagnosis(two_class_scores((500, 500), 1.5), source_shares=source_shares).best_of(places)
    return [[id(own) for own in places].index(id(own)) for own in best]


def test_a_later_start_wins_only_clearly_and_with_smooth_labels_that_the_source_recognises():
    first, shifted = place(1, HALVES), np.roll(HALVES, 1)
    assert chosen(first, place(0.5, np.arange(1000) % 2)) == [0]
    assert chosen(first, place(0.7, 1 - HALVES)) == [0]
    assert chosen(first, place(0.99, shifted)) == [0]
    assert chosen(first, place(0.9, shifted)) == [1]


def test_a_different_labelling_that_is_not_clearly_worse_is_a_rival():
    uneven = np.repeat([0, 1], [440, 560])
    assert chosen(place(1, HALVES), place(0.97, uneven)) == [0, 1]
    assert chosen(place(1, HALVES), place(1.2, uneven)) == [0]


def test_a_labelling_that_the_source_does_not_recognise_is_no_rival():
    best, judge = place(1, HALVES), diagnosis(two_class_scores((500, 500), 1.5))
    swapped = place(np.exp(judge.cost(best) - judge.cost(place(1, 1 - HALVES))), 1 - HALVES)
    assert judge.cost(swapped) == pytest.approx(judge.cost(best))
    assert chosen(best, swapped) == [0]


def test_one_class_wins_only_where_the_source_is_as_lopsided():
    places = place(1, HALVES), place(0.1, np.repeat([0, 1], [990, 10]))
    assert chosen(*places) == [0]
    assert chosen(*places, source_shares=(0.98, 0.02)) == [1]


def test_rivals_are_named_only_if_their_shares_differ():
    labels, classes = np.repeat([0, 1], [90, 10]), np.array(["usual", "rare"])
    assert not labelling.rival_labellings([labels, labels[::-1]], classes)
    (note,) = labelling.rival_labellings([labels, np.repeat([0, 1], [80, 20])], classes)
    assert "'rare' gets 10% of it in one, and 20% in the other" in note


def test_rows_on_which_rivals_disagree_are_the_unsure_ones():
    source, labels, target = two_groups(slant=0.3)
    target[:100:2, 5:8] += 3  # a third group, which might be of either class
    model = TFR().fit(source, labels, target)
    assert model.target_confidence_[:100:2].mean() < 0.7 < 0.85 < model.target_confidence_[100:].mean()
    assert np.mean(model.transduction_ == labels) > 0.95
    np.testing.assert_allclose(model.predict_proba(target), model.target_proba_, atol=1e-3)
    assert any("Two labellings" in note for note in model.warnings_)


def test_two_clusters_of_one_class_stay_one_class():
    source, labels, target = two_groups(slant=0.2)
    target[:, 0] += 0.5
    assert np.mean(TFR(adaptation="cautious").fit(source, labels, target).transduction_ == 1) > 0.8
    assert np.mean(TFR().fit(source, labels, target).transduction_ == 1) > 0.8


def test_a_class_that_the_target_does_not_get_is_mentioned_unless_the_shares_were_given():
    source, labels, target, truth = shifted_classes((60, 60, 60), (60, 60, 60), noise=0.3)
    (note,) = TFR(adaptation="cautious").fit(source, labels, source[labels != 2] + 0.01).warnings_
    assert "2 has 33% of the source, but gets 0.0%" in note
    assert not TFR(target_prior={0: 0.5, 1: 0.5, 2: 0}).fit(source, labels, target[truth != 2]).warnings_


def test_a_target_as_lopsided_as_its_source_has_not_collapsed():
    source, labels, target, _ = shifted_classes((490, 10), (490, 10), noise=0.2)
    model = TFR().fit(source, labels, target)
    assert model.target_shares_[0] > 0.97
    assert not model.warnings_


@pytest.mark.parametrize("size", [1, 2, 3, 5, 8])
@pytest.mark.parametrize("seed", range(3))
def test_a_tiny_target_keeps_its_obvious_labels(size, seed):
    source, labels, _ = two_groups(0, seed)
    model = TFR([Linear()]).fit(source[:100], labels[:100], source[-size:])
    assert_array_equal(model.transduction_, labels[-size:])


def reviews_with_words_of_their_own(size, domain, seed):
    """A few telling words are shared, and many more belong to one domain."""
    random, labels = np.random.default_rng(seed), np.arange(size) % 2

    def words(stem, count, each):
        sides = labels[:, None] ^ (random.random((size, each)) < 0.3)
        return np.char.add(
            np.char.add(stem, sides.astype(str)), random.integers(count, size=sides.shape).astype(str)
        )

    return [" ".join(row) for row in np.hstack([words("shared", 20, 5), words(domain, 600, 25)])], labels


@pytest.mark.slow
@pytest.mark.parametrize("form", ["tiles", "landmarks"])
def test_all_of_a_large_target_teaches_cautious_labels_and_the_model_keeps_the_gain(monkeypatch, form):
    monkeypatch.setattr("tfr_dist.problem.plan.MOST_INVERTED_ROWS", 100)
    source, (target, truth), (new, new_truth) = (
        reviews_with_words_of_their_own(size, domain, seed)
        for seed, (size, domain) in enumerate([(300, "book"), (1500, "film"), (1000, "film")])
    )
    settings = {"kernels": [Linear()], "form": form, "adaptation": "cautious", "graph_weight": 0}
    model, unadapted = (
        TFR(**settings, mmd_weight=weight).fit(*source, target, report=False) for weight in (1, 0)
    )
    assert np.mean(model.transduction_ == truth) > np.mean(unadapted.transduction_ == truth) + 0.02
    assert model.score(new, new_truth) > unadapted.score(new, new_truth) + 0.02
    np.testing.assert_allclose(model.predict_proba(target), model.target_proba_, atol=1e-3)
    backwards = TFR(**settings, mmd_weight=1).fit(*source, target[::-1], report=False)
    np.testing.assert_allclose(backwards.target_proba_[::-1], model.target_proba_, atol=1e-2)
