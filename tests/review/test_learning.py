"""What answers teach, by how they came."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.reviews import CLASSES, other_than, tickets
from tests.support.wider import TAGS, rated, tagged, topics
from tfr_dist import TFR, Review, TFRRegressor, TFRTagger
from tfr_dist.review.learning import Origin
from tfr_dist.review.state import ReviewState

AUDIT, SUGGESTED, PICKED = Origin.AUDIT, Origin.SUGGESTED, Origin.PICKED
pytestmark = pytest.mark.filterwarnings("ignore::tfr_dist.TFRWarning")


class Job:
    def __init__(self, model, source, labels, target, truth):
        self.review = Review(model.fit(source, labels, target, report=False), source, labels, target)
        self.before, self.truth = self.review._state, np.array(truth)

    def after(self, rows, origin):
        given = {int(row): str(self.truth[row]) for row in rows}
        return ReviewState(self.before.batch, given, dict.fromkeys(given, origin))

    def is_right(self, state):
        return state.guesses.labels == self.truth

    def gain(self, state):
        """On the rows that have no answer."""
        others = ~state.is_answered
        return self.is_right(state)[others].mean() - self.is_right(self.before)[others].mean()

    @property
    def mistakes(self):
        return np.flatnonzero(~self.is_right(self.before))


def text_job(source, target):
    model = TFR(embed=False, adaptation="cautious")
    return Job(model, source.text.tolist(), source.label, target.text.tolist(), target.label)


@cache
def skewed():
    """One row in seven is of the class "fault"."""
    return text_job(tickets(240, "mail", 0), tickets(500, "chat", 1, [*CLASSES[:2]] * 3 + ["fault"]))


def shares(state, rows):
    return state.guesses.probabilities[rows].mean(axis=0)


@pytest.mark.parametrize("origin", Origin)
def test_true_answers_do_not_swamp_a_source_of_few_rows_and_many_classes(origin):
    job = many_classes()
    rows = job.before.to_check[:20] if origin == SUGGESTED else np.arange(20)
    assert job.is_right(job.after(rows, origin)).mean() > job.is_right(job.before).mean() - 0.01


@cache
def many_classes():
    names = [f"queue{at}-" for at in range(30)]
    source = topics(900, "mail", 0, names).groupby("label").head(3)
    target = topics(400, "chat", 1, names)
    return text_job(source, target.assign(text=target.text.str.split().str[6:].str.join(" ")))


def test_picked_rows_of_one_class_leave_the_shares_and_an_audits_move_them():
    job = skewed()
    rows = np.flatnonzero(job.truth == "fault")[:20]
    others, after = np.setdiff1d(range(500), rows), job.after(rows, PICKED)
    assert_allclose(shares(after, others), shares(job.before, others), atol=0.015)
    assert job.gain(after) > -0.01
    assert shares(job.after(rows, AUDIT), others)[2] > shares(job.before, others)[2] + 0.05


def test_picked_mistakes_do_not_calibrate():
    job = skewed()
    after = job.after(job.mistakes[:30], PICKED)
    others = ~after.is_answered
    assert after.predictor.readout.temperature == job.before.predictor.readout.temperature
    assert after.guesses.confidence[others].mean() > job.before.guesses.confidence[others].mean() - 0.03
    assert job.gain(after) > -0.04


def test_a_large_picked_file_teaches_the_other_rows():
    assert skewed().gain(skewed().after(range(250), PICKED)) > 0.07


def test_picked_rows_label_their_like():
    """The target has a subject of its own, whose few known words are those of the wrong class."""
    source, target, subject = topics(150, "mail", 0), topics(300, "chat", 1), topics(40, "chat", 2, ["wifi"])
    cues = topics(40, "chat", 3, ["delivery"]).text.str.split().str[0]
    texts, truth = [*target.text, *(subject.text + " " + cues)], [*target.label, *["billing"] * 40]
    job = Job(TFR(embed=False, adaptation="cautious"), source.text.tolist(), source.label, texts, truth)
    is_right = job.is_right(job.after(range(300, 320), PICKED))
    assert job.is_right(job.before)[320:].mean() < 0.2
    assert is_right[320:].mean() > 0.8
    assert is_right[:300].mean() > 0.98


@pytest.mark.parametrize("kind", ["mistakes", "one class"])
def test_picked_rows_do_no_harm_where_features_are_few(kind):
    random = np.random.default_rng(0)
    labels = (random.random(800) < 0.3).astype(int)
    X = random.normal(size=(800, 2)) + 1.5 * labels[:, None]
    job = Job(TFR(adaptation="cautious"), X[:200], labels[:200], X[200:], labels[200:])
    rows = job.mistakes if kind == "mistakes" else np.flatnonzero(job.truth)
    assert job.is_right(job.after(rows[:20], PICKED)).mean() >= job.is_right(job.before).mean()


@pytest.mark.parametrize("count", [30, 400], ids=["one by one", "in folds"])
def test_an_audited_row_is_scored_without_its_own_answer(count):
    job, row = skewed(), 17
    origins = {own: PICKED if own < 10 else AUDIT for own in range(count)}
    given = {own: job.truth[own] for own in origins}
    one, other = (
        ReviewState(job.before.batch, given | {row: label}, origins).scores
        for label in (job.truth[row], other_than(job.truth[row]))
    )
    assert_allclose(one[row], other[row], atol=1e-6)
    assert np.abs(one - other).max() > 0.01
    assert np.abs(one[row] - job.before.scores[row]).max() > 0.01


def test_an_empty_document_has_the_shares_as_they_now_stand():
    source, target = tickets(240, "mail", 0), tickets(300, "chat", 1, ["billing"] * 4 + [*CLASSES[1:]])
    job = Job(TFR(embed=False), source.text.tolist(), source.label, [*target.text, ""], [*target.label, ""])
    job.review.answer({row: job.truth[row] for row in job.review.audit(100, seed=0).id if row < 300})
    table = job.review.predictions().filter(like="p_").to_numpy()
    assert_allclose(table[300], table[:300].mean(axis=0), atol=0.005)
    assert table[300, 0] == pytest.approx(np.mean(target.label == "billing"), abs=0.06)
    assert_allclose(job.review.updated_model().predict_proba([""])[0], table[300], atol=1e-6)


def test_a_small_new_class_stays_small():
    """Its documents are those with one word, and are otherwise like any other."""
    source, target = tickets(240, "mail", 0), tickets(600, "chat", 1)
    is_new = np.arange(600) < 45
    target = target.assign(
        text=target.text.mask(is_new, target.text + " lostbag"), label=target.label.mask(is_new, "luggage")
    )
    job = text_job(source, target)
    after = job.after(range(15), PICKED)
    given = after.guesses.labels == "luggage"
    assert 30 <= given[is_new].sum() <= given.sum() <= 60
    assert job.gain(after) > 0


@cache
def tags_job():
    source, target = tagged(200, "mail", 0, TAGS[:3]), tagged(400, "chat", 1)
    labels = [own.split(";") if own else [] for own in source.label]
    return Job(TFRTagger(embed=False), source.text.tolist(), labels, target.text.tolist(), target.label)


def test_picked_rows_leave_a_tags_share():
    job = tags_job()
    rows = np.flatnonzero(job.truth == "billing")[:20]
    after = job.after(rows, PICKED)
    others = ~after.is_answered
    assert_allclose(after.scores[others].mean(axis=0), job.before.scores[others].mean(axis=0), atol=0.002)
    assert_allclose(shares(after, others), shares(job.before, others), atol=0.02)
    assert after.predictor.readout == job.before.predictor.readout


@pytest.mark.parametrize("count", [10, 40])
def test_a_new_tag_spreads_to_its_like_and_no_further(count):
    job = tags_job()
    has = np.char.find(job.truth.astype(str), "urgent") >= 0
    given = job.after(np.flatnonzero(has)[:count], PICKED).guesses.values[:, 3]
    assert (given & has).sum() > count + 25
    assert (given & has).sum() > 0.65 * given.sum()


def test_picked_numbers_leave_the_level_and_an_audits_move_it():
    source, target = rated(200, "mail", 0), rated(400, "chat", 1)
    job = Job(
        TFRRegressor(embed=False), source.text.tolist(), source.label, target.text.tolist(), target.label
    )
    rows = np.flatnonzero(job.truth - job.before.guesses.values > 0.5)[:20]
    picked, audited = job.after(rows, PICKED), job.after(rows, AUDIT)
    level = job.before.scores[~picked.is_answered].mean()
    assert picked.scores[~picked.is_answered].mean() == pytest.approx(level, abs=0.01)
    assert audited.scores[~picked.is_answered].mean() > level + 0.2
    assert_allclose(picked.predictor.readout.errors, job.before.predictor.readout.errors)


@pytest.mark.parametrize(("wrong", "pays"), [(2, False), (8, True)])
def test_a_round_is_judged_by_what_its_answers_showed(wrong, pays):
    job = skewed()
    rows = np.r_[job.mistakes[:wrong], np.flatnonzero(job.is_right(job.before))[: 20 - wrong]]
    after = job.after(rows, SUGGESTED)
    changed = np.sum(after.guesses.labels != job.before.guesses.labels)
    assert after.last_round == {"answers": 20, "changed": changed, "corrected": wrong, "pays": pays}
    assert job.after(rows[:19], SUGGESTED).last_round is None


@pytest.mark.parametrize("origin", Origin)
def test_answers_leave_how_unlike_every_class_a_row_is(origin):
    job = skewed()
    assert_allclose(
        job.after(range(50), origin).scores.mean(axis=1), job.before.scores.mean(axis=1), atol=1e-5
    )
