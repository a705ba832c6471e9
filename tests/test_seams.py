"""New kinds of column, evidence and rows need no change to the package."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.fixtures.problems import documents
from tfr_dist import TFR
from tfr_dist.fit import fit, label, plan_fit
from tfr_dist.methods.tfr.fit import ClassTFR
from tfr_dist.problem.arguments import read_arguments
from tfr_dist.problem.dataset import Supervision
from tfr_dist.problem.preparation import DISTINCT, Problem, prepare
from tfr_dist.review.corpus import Records
from tfr_dist.review.state import ReviewState
from tfr_dist.runtime.records import pack_matrix
from tfr_dist.runtime.workspace import Resources, open_workspace
from tfr_dist.views import Words
from tfr_dist.views.base import Encoder, Size, View


@dataclass(frozen=True)
class Categories(View):
    reads = "category"
    column: str
    known: tuple

    def key(self, table):
        return table.require(self.column, "category")

    def estimate(self, column):
        return Size(8 * len(self.known) * len(column), len(self.known))

    def fit(self, workspace, column, matrix):
        def shard(segments, store):
            return pack_matrix(encoder.flags([cell for own in segments for cell in own.read_texts(store)]))

        encoder = OneHot(self, len(self.known))
        matrix.build(workspace, None, [partial(shard, segments) for segments in column.shards(matrix.layout)])
        return encoder


@dataclass(frozen=True)
class OneHot(Encoder):
    view: Categories
    width: int

    def flags(self, cells):
        return (np.array(cells)[:, None] == self.view.known).astype(float)

    def encode(self, values):
        return self.flags(values.to_pylist())


def test_a_category_view_counts_beside_the_words_and_is_shown_by_its_name():
    random = np.random.default_rng(0)
    labels = random.choice(["urgent", "routine"], 100)
    texts = [" ".join(f"word{own}" for own in random.integers(30, size=6)) for _ in labels]
    rows = pd.DataFrame({"text": texts, "plan": np.where(labels == "urgent", "gold", "free")})
    views = {"words": Words(), "plan": Categories("plan", ("gold", "free"))}
    model = TFR(views=views).fit(rows[:60], labels[:60], rows[60:])
    assert (model.transduction_ == labels[60:]).all()
    assert (model.predict(rows[60:]) == labels[60:]).all()
    shown = {own.text.partition(" | ")[2] for own in model._findings.examples.to_check}
    assert shown == {"plan: gold", "plan: free"}


def supervised_state(source, labels, target, supervision):
    with open_workspace(None) as workspace:
        data = read_arguments(workspace, None, source, labels, target, None, None)
        method = ClassTFR(embed=False)
        problem = prepare(replace(data, supervision=supervision), method.preparation, workspace)
        plan = plan_fit(problem, method, Resources.of(workspace))
        return ReviewState(fit(problem, method, plan, workspace).batch)


@pytest.mark.parametrize("says", [0, 1])
def test_a_rules_opinions_reach_rows_that_the_rule_says_nothing_of(says):
    """The source has neither 'voucher' nor 'coupon'. A duplicate shifts the rows' positions."""
    source = [f"{topic} about item{row}" for row in range(20) for topic in ("invoice", "parcel")]
    target = [
        source[0],
        *source[:20],
        *(f"{word} promo code{row}" for row in range(10) for word in ("voucher", "coupon")),
    ]
    rows = np.flatnonzero(["voucher" in text for text in target])
    opinions = Supervision(rows, np.eye(2)[[says] * len(rows)], 1, "a rule")
    state = supervised_state(source, ["billing", "delivery"] * 20, target, [opinions])
    assert set(state.guesses.values[21:]) == {says}
    assert state.guesses.labels[1:21].tolist() == ["billing", "delivery"] * 10
    assert not state.is_answered.any()
    assert state.estimates["accuracy"]["low"] is None


def test_a_second_batch_is_labelled_and_answered_like_the_first():
    first, later = documents(), documents(n_target=60)
    model = TFR(embed=False).fit(*first.training)
    predictor = model.predictor_
    with open_workspace(None) as workspace:
        data = read_arguments(workspace, predictor.views, first.Xs, first.ys, later.Xt[24:], None, None)
        batch = label(predictor, Problem.of(data, DISTINCT), workspace, Records())
    before, after = ReviewState(batch), ReviewState(batch, {0: "tundra"})
    assert_allclose(before.guesses.expected(), model.predict_proba(later.Xt[24:]), atol=1e-5)
    assert after.guesses.labels.tolist() == ["tundra", *later.yt[25:]]
    assert 0 in before.to_check
    assert 0 not in after.to_check
    assert after.predictor.classes[-1] == "tundra"
