"""A saved model at work: routes, drift, and a file that needs no network."""

import re
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.fixtures.hub import using_cache
from tests.support.evidence import FIT, INPUTS, TRUTH, fresh_review
from tests.support.reviews import other_than, tickets
from tests.support.tables import read_csv, read_summary
from tfr_dist import TFR, InputError, TFRWarning, load
from tfr_dist.evaluation.audit import Audit
from tfr_dist.evaluation.routing import Routing
from tfr_dist.labels.classes import ClassGuesses
from tfr_dist.model.drift import Profile
from tfr_dist.model.routes import WATCHED

LATER, OTHER = tickets(1500, "chat", 2), tickets(300, "forum", 3)
HOW_TO = Path(__file__).parents[2] / "docs/how-to/predict.md"


def predicted(tfr, rows):
    rows.to_csv("new.csv", index=False)
    Path("out.csv").unlink(missing_ok=True)
    return tfr("predict", "run/model.tfr", "new.csv", "--out", "out.csv"), read_csv("out.csv")


def test_new_rows_are_routed_and_the_promise_holds(tfr, audited):
    rows = LATER.assign(text=["", *LATER.text[1:]])
    said, found = predicted(tfr, rows)
    is_auto = found.route == "auto"
    assert (found.columns[-1], is_auto[0], "drift" in said) == ("route", False, False)
    assert is_auto.mean() > 0.5
    assert (found.prediction == LATER.label)[is_auto].mean() >= 0.9
    assert f"{(found.prediction[is_auto] == 'fault').sum()} fault" in said
    for model in (load("run/model.tfr"), audited.updated_model()):
        with pytest.warns(TFRWarning, match="empty"):
            assert (
                model.predictions(rows)[["id", "route"]].to_numpy().tolist()
                == found[["id", "route"]].to_numpy().tolist()
            )
    ours = read_csv("run/predictions.csv").query("route == 'auto'")
    unread = ours[~ours.id.isin(audited.answers().id)].prediction.value_counts().to_dict()
    assert read_summary("run")["routing"]["classes"] == unread


@pytest.mark.slow
def test_a_drifted_file_is_named_and_passes_no_row(tfr, audited):
    said, found = predicted(tfr, OTHER)
    assert "drift" in said
    assert "tfr next run new.csv --out" in said
    assert set(found.route) == {"review"}
    with pytest.warns(TFRWarning, match="drift"):
        assert set(load("run/model.tfr").predictions(OTHER.text).route) == {"review"}


@pytest.mark.slow
def test_drift_far_down_a_file_stops_the_routing_before_it(tfr, audited, monkeypatch):
    monkeypatch.setattr("tfr_dist.data.files.header.BATCH_ROWS", 100)
    monkeypatch.setattr("tfr_dist.data.files.open.BATCH_ROWS", 100)
    said, found = predicted(tfr, pd.concat([LATER, tickets(1500, "forum", 3)]))
    assert "drift" in said
    assert (set(found.route[:100]), set(found.route[1500:])) == ({"auto", "review"}, {"review"})


def test_without_a_threshold_there_is_no_route_but_still_a_warning(tfr):
    tfr(*FIT, "--precision", "0.9")
    said, found = predicted(tfr, LATER[LATER.label != "fault"])
    assert "drift" in said
    assert "route" not in found
    assert "have no route" in said


@pytest.mark.slow
@pytest.mark.parametrize(("width", "size"), [(1, 30), (3, 2000), (5000, 100)])
def test_like_rows_are_seldom_taken_for_drift_and_a_shift_is(width, size):
    random = np.random.default_rng(0)

    def profile(shift=0):
        halves = np.split(5 + shift + random.standard_normal((2 * size, width)), 2)
        return Profile.of({"": halves[0]}) + Profile.of({"": halves[1]})

    assert sum(profile().differs_from(profile(), 0.002) for _ in range(40)) <= 1
    assert profile(1).differs_from(profile(), 0.002)


@pytest.mark.slow
def test_a_changed_mix_or_a_flood_of_copies_is_drift_though_the_words_are_not(tfr, audited, monkeypatch):
    monkeypatch.setitem(WATCHED, "profile_", 1)
    for rows in (
        LATER[(LATER.label != "fault") | (LATER.index % 2 == 0)],
        pd.concat([LATER[:200], *[LATER[:1]] * 200]),
    ):
        assert "drift" in predicted(tfr, rows)[0]


def test_the_model_keeps_no_promise_that_rests_on_other_labels_than_its_own():
    def threshold(review):
        review.answer(TRUTH[review.audit(300).id], origin="audit")
        assert review.routing(0.9)["unread"]
        return review.updated_model(0.9).routing_["threshold"]

    advised, supplied = fresh_review(), fresh_review()
    advised.add_opinions({"one": TRUTH, "two": TRUTH})
    assert threshold(advised) is None
    noisy = TRUTH.where(np.arange(len(TRUTH)) % 5 > 0, TRUTH.map(other_than))
    supplied.answer(noisy, origin="picked")
    supplied.answer(noisy[supplied.audit(300).id], origin="audit")
    assert supplied.routing(0.95)["unread"] == 200
    assert supplied.updated_model(0.95).routing_["threshold"] is None


@pytest.mark.parametrize(("mended", "holds"), [(0, True), (60, False)])
def test_mistakes_that_were_mended_before_the_audit_count_against_new_rows(mended, holds):
    rows = np.arange(1000)
    guesses, none = ClassGuesses(np.arange(2), np.tile([0.999, 0.001], (1000, 1))), rows < 0
    audit = Audit(guesses, (rows < mended).astype(int), rows < 400, rows[100:400], is_settled=rows < 100)
    routing = Routing.of(audit, none, 0.95)
    assert routing.unread == 600
    assert (routing.for_new_rows(none) < 0.999) == holds


def test_a_few_audited_rows_prove_nothing_of_new_ones():
    """They are the surest, and leave no unread row among them that could be wrong."""
    rows = np.arange(300)
    chances = np.where(rows < 5, 0.999, 0.6)
    guesses = ClassGuesses(np.arange(2), np.c_[chances, 1 - chances])
    audit = Audit(guesses, (rows >= 5) * (rows % 2), rows < 200, rows[:200])
    assert Routing.of(audit, rows < 0, 0.95).for_new_rows(rows < 0) == np.inf


@pytest.mark.slow
def test_an_exported_model_needs_no_hub_and_serves_the_web(tfr, tmp_path, monkeypatch):
    tfr("fit", "source.csv", "target.csv", "--out", "run")
    tfr("export", "run", "--out", "exported.tfr")
    tfr("export", "run", "--out", "exported.tfr", refused="already exists")
    expected = load("run/model.tfr").predictions(LATER.text[:5])
    Path("service.py").write_text(re.search(r"(?s)```py\n(.*?)```", HOW_TO.read_text("utf-8"))[1])
    monkeypatch.setenv("TFR_CACHE", str(tmp_path / "cache"))
    with using_cache(tmp_path / "no hub", offline=True):
        tfr("predict", "run/model.tfr", "target.csv", "--out", "a.csv", refused="cannot be reached")
        tfr("predict", "exported.tfr", "target.csv", "--out", "a.csv")
        client = runpy.run_path("service.py")["app"].test_client()
        reply = pd.DataFrame(client.post("/label", json=LATER.text[:5].tolist()).json)
        assert client.post("/label", json={"text": 1}).status_code == 400
    pd.testing.assert_frame_equal(reply, expected, check_like=True, atol=1e-5)


@pytest.mark.slow
def test_a_cascades_encoder_is_exported_too(tmp_path):
    model = TFR(token_budget=3000).fit(*INPUTS, report=False)
    assert model.predictor_.cascade
    model.export("exported.tfr")
    with using_cache(tmp_path / "no hub", offline=True):
        found = load("exported.tfr").predict_proba(LATER.text[:200])
    np.testing.assert_allclose(found, model.predict_proba(LATER.text[:200]), atol=1e-5)


def test_loading_imports_only_what_prediction_needs():
    TFR().fit(*INPUTS, report=False).export("exported.tfr")
    script = "import sys, tfr_dist; tfr_dist.load('exported.tfr').predictions(['a']); print(*sys.modules)"
    found = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    heavy = {
        "numba",
        "distributed",
        "matplotlib",
        "huggingface_hub",
        "onnx",
        "sklearn",
        "tfr_dist.baselines",
    }
    assert heavy & set(found.split()) == set()


def test_an_exported_encoder_that_was_swapped_or_lost_is_noticed():
    TFR().fit(*INPUTS, report=False).export("exported.tfr")
    for name, content, message in [
        ("lost.tfr", None, "lost its encoder"),
        ("swapped.tfr", b"x", "not one that"),
    ]:
        with zipfile.ZipFile("exported.tfr") as whole, zipfile.ZipFile(name, "w") as changed:
            for member in whole.namelist():
                if own := content if member.startswith("parcels/") else whole.read(member):
                    changed.writestr(member, own)
        with pytest.raises(InputError, match=message):
            load(name)
