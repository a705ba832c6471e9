"""A run that follows another, with nothing but its folder."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests.fixtures.commands import contents
from tests.support.evidence import FIT, SOURCE, TARGET, TRUTH, opinions
from tests.support.reviews import CLASSES, fill, labels_in, tickets, write_answers
from tests.support.tables import read_csv, read_summary
from tests.support.wider import tagged
from tfr_dist import TFR, InputError, load, next_run, open_run
from tfr_dist.runs.carried import ANSWER_WEIGHT

LATER = tickets(300, "chat", 2)
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(autouse=True)
def _later(_files):
    LATER.to_csv("later.csv", index=False)


@pytest.mark.slow
def test_it_is_a_fit_on_the_source_and_the_answers_with_the_same_settings(tfr):
    tfr(
        *FIT,
        "--adaptation",
        "cautious",
        "--set",
        "alpha=0.5",
        "--target-prior",
        "billing=.1,delivery=.1,fault=.8",
    )
    tfr("update", "run", "--precision", "0.9", "--out-format", "jsonl")
    ids = fill("run/to_check.csv", TRUTH, 40)  # and no update
    for name in ("source.csv", "target.csv"):
        Path(name).unlink()
    assert "40 earlier answers" in tfr("next", "run", "later.csv", "--out", "two")
    rows = pd.concat([SOURCE, TARGET[TARGET.id.isin(ids)]])
    weights = np.where(rows.id.isin(ids), ANSWER_WEIGHT, 1)
    expected = TFR(embed=False, adaptation="cautious", alpha=0.5).fit(
        rows.text, rows.label, LATER.text, sample_weight=weights
    )
    np.testing.assert_allclose(
        pd.read_csv("two/predictions.csv").filter(like="p_"), expected.target_proba_, atol=0.01
    )
    assert read_summary("two")["routing"]["precision"] == 0.9
    assert Path("two/predictions.jsonl").exists()
    assert open_run("two").answers().empty


@pytest.mark.slow
def test_a_chain_keeps_the_newest_answers_and_stops_growing(tfr, monkeypatch):
    monkeypatch.setattr("tfr_dist.runs.carried.MOST_ANSWERS", 50)
    tfr(*FIT)
    review, name, truth, sizes = open_run("run"), "run", TRUTH, []
    for month in range(3):
        review.answer(truth[review.to_check().id[:20]])
        rows = tickets(100, "chat", 10 + month)
        rows.to_csv("later.csv", index=False)
        review = next_run(name, "later.csv", f"month-{month}")
        shutil.rmtree(name)
        name, truth = f"month-{month}", rows.set_index("id").label
        sizes.append(read_summary(name)["rows"]["source"] - len(SOURCE))
    assert sizes == [20, 40, 50]
    kept = pd.read_parquet(f"{name}/review/source.parquet").id[len(SOURCE) :].str.partition("/")[0]
    assert kept.value_counts().to_dict() == {"run": 10, "month-0": 20, "month-1": 20}
    assert "10 oldest answers" in " ".join(read_summary(name)["choices"])


@pytest.mark.slow
def test_classes_go_on_as_they_were_renamed_described_and_added(tfr):
    Path("classes.csv").write_text("label,description\nfault,it is broken\n")
    tfr(
        *FIT,
        "--map",
        "billing=fault",
        "--map",
        "fault=billing",
        "--classes",
        "classes.csv",
        "--other",
        "none",
    )
    open_run("run").answer({"chat-0": "praise"})
    next_run("run", "later.csv", "two")
    next_run("two", "later.csv", "three")
    swapped = LATER.label.replace({"billing": "fault", "fault": "billing"})
    right = np.mean(labels_in("three").to_numpy() == swapped)
    assert right == pytest.approx(read_summary("three")["scores"]["adapted"]["accuracy"])
    assert right > 0.6
    assert set(read_summary("three")["classes"]) == {*CLASSES, "praise", "none"}
    assert load("three/model.tfr").scheme_ == load("run/model.tfr").scheme_


@pytest.mark.slow
def test_an_answer_replaces_the_sources_label_of_its_document(tfr):
    pd.concat([TARGET, SOURCE[:1]]).to_csv("target.csv", index=False)
    tfr(*FIT)
    open_run("run").answer({"mail-0": next(own for own in CLASSES if own != SOURCE.label[0])})
    next_run("run", "later.csv", "two")
    ids = pd.read_parquet("two/review/source.parquet").id.tolist()
    assert ("mail-0" in ids, ids[-1], len(ids)) == (False, "run/mail-0", len(SOURCE))


@pytest.mark.slow
@pytest.mark.parametrize("count", [0, 1, 150])
def test_a_run_without_a_source_goes_on_from_its_model_and_answers(tfr, count):
    write_answers("llm.csv", opinions(0.8))
    tfr("fit", "target.csv", "--opinions", "llm.csv", "--no-embed", "--out", "run")
    open_run("run").answer(TRUTH[:count])
    assert "opinions are of other rows" in tfr("next", "run", "later.csv", "--out", "two")
    assert read_summary("two")["classes"] == list(CLASSES)
    right, earlier = np.mean(labels_in("two").to_numpy() == LATER.label), open_run("run").updated_model()
    assert right >= earlier.score(LATER.text, LATER.label) - 0.03 > 0.55


@pytest.mark.slow
def test_the_new_file_is_read_as_the_old_was_unless_a_flag_says_otherwise(tfr):
    def spelled(rows, **names):
        return rows.assign(shop=rows.index % 3, price=rows.index / 7).rename(columns=names)

    spelled(SOURCE, label="kind").to_csv("source.csv", index=False)
    spelled(TARGET, text="body", id="key").to_csv("target.csv", index=False)
    columns = "--label kind --target-text body --target-id key --category shop --number price --ngrams 2"
    tfr(*FIT, *columns.split(), "--keep-columns")
    spelled(LATER, text="body", id="key").to_csv("later.csv", index=False)
    tfr("next", "run", "later.csv", "--out", "two")
    spelled(LATER, text="note", id="key").to_csv("later.csv", sep="^", index=False)
    tfr(
        "next",
        "run",
        "later.csv",
        "--separator",
        "^",
        "--out",
        "three",
        refused="Name the right one with --text",
    )
    tfr("next", "run", "later.csv", "--separator", "^", "--text", "note", "--out", "three")
    assert read_summary("two")["views"] == read_summary("run")["views"]
    assert (
        read_csv("two/predictions.csv")
        .set_index("key")
        .prediction.equals(read_csv("three/predictions.csv").set_index("key").prediction)
    )


@pytest.mark.slow
@pytest.mark.parametrize("task", ["tags", "number"])
def test_tags_and_numbers_go_on(tfr, task):
    rows = tagged(120, "mail", 0)
    rows = rows.assign(label=rows.label.str.len() / 4) if task == "number" else rows
    rows.to_csv("source.csv", index=False)
    tfr("fit", "source.csv", "source.csv", "--task", task, "--no-embed", "--out", "run")
    tfr("next", "run", "source.csv", "--out", "two")
    pd.testing.assert_frame_equal(
        *(pd.read_csv(f"{own}/predictions.csv") for own in ("run", "two")), atol=1e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["csv", "npz", "svm"])
def test_rows_of_numbers_and_other_methods_go_on(tfr, ending):
    from sklearn.datasets import dump_svmlight_file

    labels = np.arange(60) % 2
    rows, file = np.random.default_rng(0).random((60, 4)) + labels[:, None], f"rows.{ending}"
    pd.DataFrame(rows, columns=[*"abcd"]).assign(label=labels).to_csv("rows.csv", index=False)
    np.savez("rows.npz", X=rows, y=labels)
    dump_svmlight_file(sparse.csr_matrix(rows), labels, "rows.svm")
    tfr("fit", file, file, "--method", "sa", "--out", "run")
    open_run("run").answer({0: "0"})
    tfr("next", "run", file, "--out", "two")
    assert (read_summary("two")["method"], read_summary("two")["rows"]["source"]) == ("sa", 61)
    assert labels_in("two").equals(labels_in("run"))


def test_a_folder_of_version_2_goes_on_with_its_answers(tfr):
    shutil.copytree(FIXTURES / "folder-2/answered", "old")
    answers, before = len(open_run("old").answers()), read_summary("old")
    tfr("next", "old", "later.csv", "--out", "two")
    assert read_summary("two")["carried"] == answers > 0
    assert set(read_summary("two")["classes"]) == set(before["classes"])


@pytest.mark.slow
def test_it_is_repaired_from_the_earlier_run_which_it_leaves_alone(tfr, audited):
    before = contents("run")
    tfr("next", "run", "later.csv", "--out", "two")
    assert contents("run") == before
    labels = labels_in("two")
    Path("two/review/start.npz").unlink()
    tfr("update", "two", "--source", "source.csv", "--target", "later.csv", refused="that run's folder")
    tfr("update", "two", "--source", "run", "--target", "later.csv")
    assert labels_in("two").equals(labels)


def test_what_cannot_be_followed_is_refused(tfr):
    tfr("next", "nowhere", "later.csv", "--out", "two", refused="no run folder")
    tfr(*FIT)
    tfr("next", "run", "later.csv", "--out", "run", refused="already exists")
    with pytest.raises(InputError, match="and no colour"):
        next_run("run", "later.csv", "two", colour="red")
    assert not Path("two").exists()


@pytest.mark.slow
def test_a_file_that_repeats_answered_rows_keeps_their_labels_and_they_prove_nothing_of_new_ones(tfr):
    random = pd.Series(np.random.default_rng(0).choice(CLASSES, len(TRUTH)), TRUTH.index)
    tfr(*FIT)
    open_run("run").answer(random)
    review = next_run("run", "target.csv", "two")
    assert labels_in("two").equals(random.astype(labels_in("two").dtype))
    review = next_run("two", "source.csv", "three")
    review.answer(SOURCE.set_index("id").label[review.audit(200).id])
    assert review._batch.repeats.tolist() == list(range(len(SOURCE)))
    assert review.updated_model(0.5).routing_["threshold"] is None
    assert review.routing(0.5)["unread"]


@pytest.mark.slow
def test_a_new_class_in_the_earlier_runs_sheet_can_be_confirmed(tfr):
    tfr(*FIT)
    fill("run/to_check.csv", pd.Series("faults", TRUTH.index), 1)
    tfr("next", "run", "later.csv", "--out", "two", refused="--new-class")
    tfr("next", "run", "later.csv", "--out", "two", "--new-class", "faults")
    assert "faults" in read_summary("two")["classes"]
