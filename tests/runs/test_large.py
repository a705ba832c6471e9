"""A target that lies in shards. The limits are lowered, so that 1,500 rows count as large."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.cli.conftest import tfr as tfr
from tests.fixtures.commands import contents, shared_scheduler
from tests.fixtures.endpoint import serving
from tests.fixtures.make import FIXTURES
from tests.runs.harness import CrashAt, CrashError, execute, stamps
from tests.support.evidence import opinions
from tests.support.reviews import fill, labels_in, other_than, tickets, write_answers
from tests.support.tables import read_csv
from tests.support.wider import rated, tagged, topics
from tfr_dist import TFR, InputError, load, open_run
from tfr_dist.runs import apply
from tfr_dist.runs.execute import open_job
from tfr_dist.runs.jobs import ApplyJob, FitJob, ReadOptions
from tfr_dist.runs.page.desk import Desk
from tfr_dist.runs.page.tab import Tab

ROWS, FITTED, REVIEWED = 1500, 200, 400
FIT = ("fit", "source.csv", "target.csv", "--no-embed", "--fit-rows", FITTED, "--out")
SOURCE, TARGET = tickets(240, "mail", 0), tickets(ROWS, "chat", 1)
TARGET.loc[1400:1419, "text"], TARGET.loc[1420:1424, "text"] = TARGET.text[700], ["", " ", "zzz", "", "?"]
TARGET.loc[1400:1419, "label"] = TARGET.label[700]
TRUTH = TARGET.set_index("id").label


def lower_limits(patch):
    patch.setattr("tfr_dist.runs.large.REVIEWED_ROWS", REVIEWED)
    patch.setattr("tfr_dist.runs.large.STORED_SHARD_ROWS", 1)
    patch.setattr("tfr_dist.data.files.open.PIECE_BYTES", 20_000)


def write_inputs(source=SOURCE, target=TARGET):
    source.to_csv("source.csv", index=False)
    target.to_csv("target.csv", index=False)


def job(out, **changes):
    options = {"settings": {"fit_rows": FITTED}, "reading": ReadOptions(no_embed=True)} | changes
    return FitJob("source.csv", "target.csv", out=out, **options)


@pytest.fixture(autouse=True)
def _large(monkeypatch, tmp_path):
    lower_limits(monkeypatch)
    monkeypatch.chdir(tmp_path)
    write_inputs()


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        lower_limits(patch)
        patch.chdir(folder := tmp_path_factory.mktemp("large"))
        write_inputs()
        execute(job("run"))
    return folder / "run"


@pytest.fixture
def run(fitted):
    return Path(shutil.copytree(fitted, "run"))


def predictions(run="run"):
    return pd.read_csv(Path(run, "predictions.csv"), keep_default_na=False)


def summary(run="run"):
    return json.loads(Path(run, "summary.json").read_bytes())


def outside(run, count):
    """Ids of rows that the review does not hold."""
    return TARGET.id[:700][~TARGET.id[:700].isin(open_run(run)._batch.ids)].iloc[::9][:count].tolist()


def assert_as_its_model_says(run="run", answered=()):
    table, model = predictions(run), load(f"{run}/model.tfr")
    is_open = ~TARGET.text.isin(TARGET.text[TARGET.id.isin(answered)])
    with pytest.warns(UserWarning, match="empty"):
        expected = model.predict_proba(TARGET.text[is_open])
    assert_allclose(table.filter(like="p_")[is_open], expected, atol=2e-5)


def test_every_row_is_labelled_in_order_and_counted_though_few_are_held(run):
    table, found = predictions(), summary()
    assert len(open_run(run)._batch.ids) <= 2 * REVIEWED
    assert len(list(run.glob("review/shards/*-rows"))) > 3
    assert table.id.tolist() == TARGET.id.tolist()
    assert np.flatnonzero(table["empty"]).tolist() == [1420, 1421, 1422, 1423, 1424]
    assert (found["rows"]["target"], found["rows"]["empty"], found["scores"]["rows"]) == (ROWS, 5, ROWS)
    assert found["target_shares"] == pytest.approx(table.prediction.value_counts(normalize=True).to_dict())
    assert found["scores"]["adapted"]["accuracy"] == pytest.approx(np.mean(table.prediction == TARGET.label))
    assert_as_its_model_says()


@pytest.mark.slow
def test_python_and_a_shuffled_file_give_the_same_labels(run, tfr):
    with pytest.warns(UserWarning, match="empty"):
        model = TFR(embed=False, fit_rows=FITTED).fit(SOURCE.text, SOURCE.label, TARGET.text)
    assert_allclose(predictions().filter(like="p_"), model.target_proba_, atol=1e-4)
    ours, theirs = summary(), model.summary(TARGET.label)
    for name in ("agreement", "unadapted_shares"):
        assert ours[name] == pytest.approx(theirs[name])
    assert ours["scores"]["unadapted"] == theirs["scores"]["unadapted"]
    write_inputs(target=TARGET.sample(frac=1, random_state=0))
    tfr(*FIT, "shuffled")
    assert labels_in("shuffled").reindex(TARGET.id).equals(labels_in(run))


@pytest.mark.slow
def test_a_fit_on_every_row_holds_them_all(tfr):
    tfr(*FIT[:4], "--fit-rows", "all", "--out", "run")
    assert len(open_run("run")._batch.ids) == ROWS
    assert not any("Learned from" in sentence for sentence in summary()["choices"])


def test_answers_to_any_row_reach_it_its_copies_and_the_others(run, tfr):
    before, picked = labels_in(run), outside(run, 30)
    Path("target.csv").unlink()
    answers = TRUTH[picked].to_dict() | {"chat-1410": other_than(before["chat-700"]), "chat-1420": "fault"}
    write_answers("mine.csv", answers)
    suggested = fill(run / "to_check.csv", TRUTH, 40)
    tfr("update", run, "mine.csv")
    after, table = labels_in(run), predictions().set_index("id")
    assert after[list(answers)].to_dict() == answers
    assert after[suggested].equals(TRUTH[suggested].rename("prediction"))
    assert set(after[["chat-700", *TARGET.id[1400:1420]]]) == {answers["chat-1410"]}
    assert table.confidence["chat-1423"] < 1
    assert summary()["rows"]["checked"] == np.sum(table.confidence == 1) == len(answers) + 40 + 20
    assert summary()["update"]["changed"] == pytest.approx(np.sum(after != before), rel=0.4)
    assert_as_its_model_says(answered=[*answers, *suggested])
    written = (run / "predictions.csv").read_bytes()
    assert "Labels changed: about 0 of 1,500" in tfr("update", run)
    assert (run / "predictions.csv").read_bytes() == written


def test_an_answer_is_withdrawn_from_the_list(run, tfr):
    first, (one, other) = (run / "predictions.csv").read_bytes(), outside(run, 2)
    open_run(run).answer({other: "fault", one: "billing"})
    tfr("update", run)
    listed = read_csv(run / "review/answers.csv")
    assert listed.id.tolist() == [one, other]
    listed[:0].to_csv(run / "review/answers.csv", index=False)
    tfr("update", run)
    assert (run / "predictions.csv").read_bytes() == first


def test_two_reviews_that_take_in_other_rows_agree(run):
    one, other, ids = open_run(run), open_run(run), outside(run, 4)
    other.explain(ids[3])
    one.answer({ids[0]: "fault"})
    other.answer({ids[1]: "billing"})
    one.answer({ids[2]: "delivery"})
    expected = dict(zip(ids, ["fault", "billing", "delivery"], strict=False))
    for review in (one, other, open_run(run)):
        assert dict(review.answers().to_numpy()) == expected
    pd.testing.assert_frame_equal(one.predictions(), other.predictions())


@pytest.mark.slow
def test_a_new_class_spreads_to_rows_that_are_not_held(tfr):
    write_inputs(topics(200, "mail", 0), target := topics(ROWS, "chat", 1, ("billing", "delivery", "crash")))
    tfr(*FIT, "run")
    review, is_new = open_run("run"), target.label == "crash"
    review.answer(dict.fromkeys(target.id[is_new][:10], "crash"))
    review.update()
    table = predictions()
    assert np.mean(table.prediction[is_new & ~target.id.isin(review._batch.ids)] == "crash") > 0.9
    assert np.mean(load("run/model.tfr").predict(target.text) == table.prediction) > 0.99


def test_an_audit_measures_and_routes_the_whole_target(run, tfr):
    tfr("audit", run, "--rows", 100)
    audited = fill(run / "audit.csv", TRUTH)
    tfr("update", run, "--precision", 0.6)
    table, found = predictions(), summary()
    is_right, accuracy = table.prediction == TARGET.label, found["estimates"]["accuracy"]
    assert accuracy["low"] < is_right.mean() < accuracy["high"] < accuracy["low"] + 0.25
    is_auto = table.route == "auto"
    assert (found["routing"]["auto"], found["routing"]["review"]) == (is_auto.sum(), np.sum(~is_auto))
    assert found["routing"]["unread"] > 2 * REVIEWED
    assert open_run(run).routing(0.6)["auto"] == pytest.approx(is_auto.sum(), rel=0.1)
    assert is_auto[table.id.isin(audited)].all()
    assert not is_auto[table["empty"] & ~table.id.isin(audited)].any()
    assert "Wrote 0 random rows" in tfr(
        "audit", run, "--rows", 1
    )  # a quarter of the held ones have been drawn


@pytest.mark.slow
def test_an_audit_among_answered_copies_is_no_census(tfr):
    target = pd.concat([TARGET[:60], *[TARGET[60:63]] * 1500]).sample(frac=1, random_state=0)
    write_inputs(target=(target := target.assign(id=range(len(target)))))
    tfr(*FIT, "run")
    review, truth = open_run("run"), target.set_index("id").label
    for _ in range(3):
        review.answer(truth[review.audit(50).id.astype(int)])
    shares = review.update()["estimates"]["shares"]
    assert len(review._answers.drawn) == REVIEWED // 4
    for name, share in truth.value_counts(normalize=True).items():
        assert shares[name]["low"] < share < shares[name]["high"]


def test_the_page_counts_every_row_and_never_suggests_one_that_could_be_audited(run):
    desk = Desk(review := open_run(run))
    tab = Tab(desk)
    for _ in range(6):
        row = tab.state()["row"]
        tab.answer(row["row"], TRUTH[row["id"]])
    assert (desk.progress()["rows"], desk.progress()["answers"]) == (ROWS, 6)
    assert not review._batch.sampled.is_random[review._state.to_check].any()
    desk.close()
    assert desk.save()["update"]["answers"] == 6


def test_any_row_is_explained_and_an_unknown_id_refused(run):
    review, (one,) = open_run(run), outside(run, 1)
    found = review.explain(one)
    assert (found["text"], found["prediction"]) == (TARGET.text[TARGET.id == one].item(), labels_in(run)[one])
    assert found["words_for"]
    with pytest.raises(InputError, match="no target row has"):
        review.explain("chat-1500")


@pytest.mark.slow
@pytest.mark.parametrize("ids", ["positions", "padded", "shared"])
def test_rows_are_found_whatever_their_ids(tfr, ids):
    spelled = {"padded": [f"{at:05}" for at in range(ROWS)], "shared": np.arange(ROWS) // 2}
    write_inputs(target=TARGET.assign(id=spelled[ids]) if ids in spelled else TARGET.drop(columns="id"))
    tfr(*FIT, "run")
    sheet = read_csv("run/to_check.csv")
    sheet.assign(label=["fault"] * 3 + [""] * (len(sheet) - 3)).to_csv("run/to_check.csv", index=False)
    write_answers("mine.csv", {10: "billing", 650: "billing"})
    if ids == "shared":
        tfr("update", "run", "mine.csv", refused="2 target rows share")
    tfr("update", "run", *["mine.csv"] * (ids != "shared"))
    expected = {*map(int, sheet.row[:3]), *[10, 650] * (ids != "shared")}
    assert set(np.flatnonzero(predictions().confidence == 1)) == expected


@pytest.mark.slow
@pytest.mark.parametrize("out_format", ["parquet", "xlsx", "jsonl"])
def test_kept_columns_checked_rows_and_other_formats(run, tfr, out_format):
    answers = {own: other_than(labels_in(run)[own]) for own in outside(run, 3)}
    write_answers("mine.csv", answers)
    tfr(*FIT, "kept", "--keep-columns", "--checked", "mine.csv", "--out-format", out_format)
    table = predictions("kept")
    assert table.text.tolist() == TARGET.text.tolist()
    assert table.set_index("id").prediction[list(answers)].to_dict() == answers
    read = {
        "parquet": pd.read_parquet,
        "xlsx": partial(pd.read_excel, engine="calamine"),
        "jsonl": lambda at: pd.read_json(at, lines=True),
    }
    assert read[out_format](f"kept/predictions.{out_format}").prediction.tolist() == table.prediction.tolist()


@pytest.mark.slow
@pytest.mark.parametrize(("task", "make", "answer"), [("tags", tagged, "fault;urgent"), ("number", rated, 5)])
def test_tags_and_numbers(tfr, task, make, answer):
    write_inputs(make(240, "mail", 0), target := make(ROWS, "chat", 1))
    tfr(*FIT, "run", "--task", task)
    tfr("audit", "run", "--rows", 60)
    audited = fill("run/audit.csv", target.set_index("id").label.map(str).replace("", "-"))
    write_answers("mine.csv", {(picked := target.id[~target.id.isin(audited)].iloc[-1]): answer})
    tfr("update", "run", "mine.csv")
    tfr("predict", "run/model.tfr", "target.csv", "--out", "again.csv")
    table, again, found = predictions(), pd.read_csv("again.csv", keep_default_na=False), summary()
    assert table.prediction[table.id == picked].item() == answer
    is_open = ~table.id.isin([*audited, picked])
    assert_allclose(table.confidence[is_open], again.confidence[is_open], atol=1e-4)
    measure = "micro_f1" if task == "tags" else "mean_absolute_error"
    estimate = found["estimates"][measure]
    assert estimate["low"] <= found["scores"]["adapted"][measure] <= estimate["high"]


@pytest.mark.slow
def test_rows_of_numbers(tfr):
    random = np.random.default_rng(0)
    labels = random.integers(3, size=ROWS + 200)
    table = pd.DataFrame(4 * np.eye(3)[labels] + random.standard_normal((len(labels), 3)), columns=[*"abc"])
    write_inputs(table.assign(label=labels)[ROWS:], table[:ROWS])
    tfr("fit", "source.csv", "target.csv", "--fit-rows", FITTED, "--out", "run")
    open_run("run").answer({1499: 2 - labels[1499] // 2})
    assert open_run("run").update()["is_large"]
    assert np.mean(predictions().prediction == labels[:ROWS]) > 0.95


class CrashAfter(CrashAt):
    """Once a step of the stage is done."""

    def begin(self, stage, total=None):
        self.is_due = stage == self.stage

    def advance(self):
        if self.is_due:
            raise CrashError


@pytest.mark.slow
def test_a_killed_run_resumes_from_its_finished_shards(fitted, monkeypatch):
    with pytest.raises(CrashError):
        execute(job("run"), CrashAfter("Labelling every row"))
    finished = [path.parent for path in Path("run/review/shards/scored").glob("?/zarr.json")]
    assert 0 < len(finished) < len(list(fitted.glob("review/shards/scored/?")))
    before, whole = list(map(stamps, finished)), contents("run/review")
    write_inputs(target=TARGET.assign(id=TARGET.id[::-1].tolist()))
    with pytest.raises(InputError, match="other data or settings"):
        execute(job("run", resume=True))
    assert contents("run/review").keys() >= whole.keys()  # a task that the crash left running may add some
    write_inputs()
    monkeypatch.delattr("tfr_dist.runs.fit.fit")
    execute(job("run", resume=True))
    assert list(map(stamps, finished)) == before
    pd.testing.assert_frame_equal(predictions(), predictions(fitted))


def test_a_killed_predict_goes_on_and_takes_nothing_from_another_model(run, tfr, monkeypatch):
    monkeypatch.setattr(apply, "LEAST_RESUMED_BYTES", 0)
    answered, answer = [], apply.answer_batch
    monkeypatch.setattr(apply, "answer_batch", lambda *own: (answered.append(own[-1].size), answer(*own))[1])

    def kill():
        with pytest.raises(CrashError):
            open_job(ApplyJob("predict", "run/model.tfr", "target.csv", out="new.csv")).execute(
                CrashAfter("Predicting")
            )
        assert not Path("new.csv").exists()

    kill()
    tfr("predict", "run/model.tfr", "target.csv", "--out", "new.csv")
    assert sum(answered) == ROWS
    assert pd.read_csv("new.csv").prediction.equals(predictions().prediction)
    assert not Path("new.csv.run").exists()
    Path("new.csv").unlink()
    kill()
    open_run(run).answer(TRUTH[:50])
    tfr("update", run)
    tfr("predict", "run/model.tfr", "target.csv", "--out", "new.csv")
    assert_allclose(pd.read_csv("new.csv").confidence[50:700], predictions().confidence[50:700], atol=1e-4)


def test_a_refused_fit_and_a_dry_run_leave_nothing(tfr):
    assert "1,500 target rows" in tfr(*FIT, "run", "--dry-run")
    write_inputs(SOURCE.assign(label="one"))
    tfr(*FIT, "run", refused="only one class")
    assert sorted(path.name for path in Path().iterdir()) == ["source.csv", "target.csv"]


@pytest.mark.slow
@pytest.mark.parametrize("part", ["shards/scored/1-vectors", "shards", "shards.json", "start.npz"])
def test_a_lost_part_is_rebuilt_from_the_inputs(run, tfr, part):
    open_run(run).answer(TRUTH[outside(run, 30)])
    tfr("update", run)
    expected, lost = predictions(), run / "review" / part
    shutil.rmtree(lost) if lost.is_dir() else lost.unlink()
    tfr("update", run, refused="missing or damaged")
    for other in (TARGET[::-1], TARGET.assign(id=TARGET.id[::-1].tolist())):
        other.to_csv("other.csv", index=False)
        tfr("update", run, "--source", "source.csv", "--target", "other.csv", refused="not the inputs")
    tfr("update", run, "--source", "source.csv", "--target", "target.csv")
    pd.testing.assert_frame_equal(predictions(), expected, atol=1e-4)


@pytest.mark.parametrize("stored", sorted({"large-3", *(own.name for own in FIXTURES.glob("large-*"))}))
def test_a_stored_run_updates_to_the_same_predictions(stored, tfr):
    expected = predictions(shutil.copytree(FIXTURES / stored, "old"))
    assert "Answers used: 22, of which 0 are new" in tfr("update", "old")
    pd.testing.assert_frame_equal(predictions("old"), expected, atol=1e-4)


def test_edited_predictions_are_set_aside(run, tfr):
    predictions().assign(note="mine").to_csv(run / "predictions.csv", index=False)
    assert "had been edited" in tfr("update", run)
    assert "note" in pd.read_csv(next(run.glob("review/replaced/*-predictions.csv")))


@pytest.mark.slow
def test_workers_give_the_same_predictions(fitted):
    from distributed import Client

    with shared_scheduler() as address, Client(address):
        execute(job("run"))
    pd.testing.assert_frame_equal(predictions(), predictions(fitted), atol=1e-5)


@pytest.mark.slow
def test_opinions_reach_every_shard_and_the_saved_model(tfr, run):
    before = (labels_in("run") == TRUTH).mean()
    write_answers("llm.csv", given := opinions(0.9, 0.3, truth=TRUTH))
    tfr(*FIT, "early", "--opinions", "llm.csv")
    tfr("update", "run", "--opinions", "llm.csv")
    assert (labels_in("run") == TRUTH).mean() > before + 0.04
    assert (labels_in("run") == labels_in("early")).mean() > 0.99
    answered = fill("run/to_check.csv", TRUTH, 20)
    tfr("update", "run")
    others = ~TARGET.text.isin(TARGET.text[TARGET.id.isin([*given.index, *answered])]) & (TARGET.index < 1400)
    expected = load("run/model.tfr").predict_proba(TARGET.text[others])
    assert_allclose(predictions().filter(like="p_")[others], expected, atol=1e-4)


@pytest.mark.slow
def test_a_language_model_is_asked_about_rows_of_any_shard(run):
    review = open_run(run)
    held = set(review._batch.ids)
    with serving(lambda _: "billing") as server:
        assert review.ask(server.url, "small", 30, progress=False)["opinions"] == 30
    assert set(TARGET.id[TARGET.text.isin(server.documents)]) - held
    assert open_run(run).update()["estimates"]["opinions"]["small"]["rows"] == 30


@pytest.mark.slow
def test_it_is_reported_by_segment_reviewed_by_a_team_and_followed(run, tfr):
    review = open_run(run)
    review.answer(TRUTH[review.audit(100).id])
    review.answer({"chat-1499": TRUTH["chat-1499"]})
    tabs = [Tab(Desk(open_run(run), name)) for name in ("one", "two")]
    assert len({tab.state()["row"]["id"] for tab in tabs}) == 2
    tfr("report", run, "--by", "label", "--target", "target.csv")
    table = pd.read_csv(run / "segments.csv").set_index("label")
    assert_allclose(table["rows"], TARGET.label.value_counts()[table.index], rtol=0.2)
    assert all(table[f"share_{name}_high"][name] == pytest.approx(1, abs=0.01) for name in table.index)
    assert "101 earlier answers" in tfr("next", run, "target.csv", "--out", "two")
    assert json.loads(Path("two/summary.json").read_text())["is_large"]
