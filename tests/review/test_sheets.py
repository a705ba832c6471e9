"""Sheets that are stale, edited, at odds with each other, or another run's."""

import errno
import shutil
import stat
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

from tests.fixtures.commands import contents
from tests.support.reviews import fill, labels_in, other_than, write_answers
from tests.support.tables import read_csv, read_summary
from tfr_dist import InputError, open_run

LIST = "run/review/answers.csv"


def answers_in(run):
    return open_run(run).answers().set_index("id").label.to_dict()


def update(*files):
    return open_run("run").update(*files)["update"]


@pytest.fixture
def month(tfr, job):
    """Fits files without ids."""

    def fit(name, start, *flags, **refused):
        job[0][:60].assign(more="same").to_csv("source.csv", index=False)
        job[1][start : start + 40][["text"]].assign(more="same").to_csv("target.csv", index=False)
        tfr(
            "fit",
            "source.csv",
            "target.csv",
            "--out",
            name,
            "--no-embed",
            "--adaptation",
            "cautious",
            *flags,
            **refused,
        )

    return fit


@pytest.mark.slow
@pytest.mark.parametrize("form", ["csv", pytest.param("xlsx", marks=pytest.mark.slow)])
def test_another_months_sheets_are_refused(form, month, tfr):
    read, write = {
        "csv": (pd.read_csv, "to_csv"),
        "xlsx": (partial(pd.read_excel, engine="openpyxl"), "to_excel"),
    }[form]
    month("january", 0, "--out-format", form)
    january = open_run("january")
    for name, label in ("one.csv", "fault"), ("other.csv", "billing"):
        write_answers(name, {0: label})
    january.answer(january.predictions().prediction[1:].map(other_than)[:20])
    january.update("one.csv", "other.csv")
    tfr("audit", "january", "--rows", 5)
    month("february", 40)
    before = contents("february")
    for name in [
        *(f"{own}.{form}" for own in ("to_check", "to_recheck", "audit", "conflicts")),
        "review/answers.csv",
    ]:
        sheet = (pd.read_csv if "review" in name else read)(f"january/{name}")
        assert sheet.digest.str.match("[a-z_]{5}").all()
        getattr(sheet.assign(label="fault"), write)(f"mine.{form}", index=False)
        tfr("update", "february", f"mine.{form}", refused="written for other documents")
        month("x", 40, "--checked", f"mine.{form}", refused="written for other documents")
    assert contents("february") == before
    read_csv("january/review/answers.csv")[["id", "label"]].to_csv("plain.csv", index=False)
    assert "Answers used: 20," in tfr("update", "february", "plain.csv")


@pytest.mark.slow
def test_a_fit_that_reads_another_column_takes_the_sheet_of_rows_that_have_ids(run, tfr, job, truth):
    fill(run / "to_check.csv", truth, 12)
    for name, table in ("source.csv", job[0][:60]), ("target.csv", job[1]):
        table.assign(more=table.text.str[:6]).to_csv(name, index=False)
    flags = "--text", "text", "--text", "more", "--no-embed", "--adaptation", "cautious"
    tfr("fit", "source.csv", "target.csv", "--out", "again", *flags, "--checked", run / "to_check.csv")
    assert read_summary("again")["rows"]["checked"] == 12


def test_an_undone_answer_stays_withdrawn(run):
    review = open_run(run)
    review.answer({"chat-3": "fault"})
    review.update()
    review._answers.restore(3, None)
    assert [update()["answers"], update()["answers"]] == [0, 0]
    assert pd.read_csv(run / "predictions.csv").confidence[3] < 1


def test_a_blanked_or_deleted_answer_is_withdrawn_and_can_be_given_back(run, tfr, truth):
    tfr("audit", run, "--rows", 5)
    fill(run / "audit.csv", truth)
    update()
    before, sheet = answers_in(run), read_csv(LIST)
    sheet.loc[0, "label"] = ""
    sheet[:-1].to_csv(LIST, index=False)
    assert "Answers withdrawn: 2" in tfr("update", run)
    assert update()["answers"] == 3
    assert answers_in(run) == truth[sheet.id[1:-1]].to_dict()
    update(*(run / "review/replaced").glob("*-withdrawn.csv"))
    assert answers_in(run) == before


def test_an_answer_that_the_fit_was_given_can_be_withdrawn(month):
    write_answers("mine.csv", {0: "fault", 1: "fault"})
    month("run", 0, "--checked", "mine.csv")
    update()
    read_csv(LIST)[1:].to_csv(LIST, index=False)
    assert [update()["withdrawn"], update()["withdrawn"]] == [1, 0]
    assert answers_in("run") == {1: "fault"}
    assert pd.read_csv("run/predictions.csv").confidence[0] < 1


@pytest.mark.parametrize("saved_as", ["run/to_check.csv", "copy.csv"])
def test_a_sheet_that_was_still_open_undoes_no_correction(saved_as, run, truth):
    first, second = fill(run / "to_check.csv", truth, 2)
    still_open = read_csv(run / "to_check.csv")
    update()
    open_run(run).answer({first: other_than(truth[first])})
    update()
    still_open.loc[1:2, "label"] = other_than(truth[second])
    still_open.to_csv(saved_as, index=False)
    update(saved_as)
    expected = {first: other_than(truth[first])} | dict.fromkeys(
        still_open.id[1:3], other_than(truth[second])
    )
    assert answers_in(run) == expected


def test_a_list_of_answers_that_was_still_open_gives_only_its_own_edits(run):
    review = open_run(run)
    review.answer(dict.fromkeys(["chat-0", "chat-1", "chat-2"], "fault"))
    update()
    still_open = read_csv(LIST)
    review.answer({"chat-0": "billing", "chat-3": "billing"})
    update()
    still_open.loc[1, "label"] = "delivery"
    still_open[:2].to_csv(LIST, index=False)
    update()
    assert answers_in(run) == {"chat-0": "billing", "chat-1": "delivery", "chat-3": "billing"}


def test_a_withdrawn_row_takes_the_same_label_from_a_new_sheet(run, truth):
    (key,) = fill(run / "to_check.csv", truth, 1)
    update()
    read_csv(LIST)[:0].to_csv(LIST, index=False)
    assert update()["answers"] == 0
    assert fill(run / "to_check.csv", truth, 1) == [key]
    assert update()["answers"] == 1


def test_conflicts_are_listed_and_teach_nothing_until_they_are_settled(run, tfr, truth):
    write_answers("first.csv", truth[:20])
    write_answers("second.csv", pd.concat([truth[:10].map(other_than), truth[10:20]]))
    write_answers("agreed.csv", truth[10:20])
    open_run(shutil.copytree(run, "agreed")).update("agreed.csv")
    for _ in range(2):
        assert "conflicting answers: 10" in tfr("update", run, "first.csv", "second.csv")
        assert (run / "predictions.csv").read_bytes() == Path("agreed/predictions.csv").read_bytes()
    listed = read_csv(run / "conflicts.csv")
    assert listed.id.tolist() == truth.index[:10].tolist()
    assert listed.answers[0] == f"{truth.iloc[0]} (first.csv) / {other_than(truth.iloc[0])} (second.csv)"
    fill(run / "conflicts.csv", truth, 4)
    assert update()["conflicts"] == 6
    write_answers("second.csv", truth[:20])
    assert update("first.csv", "second.csv")["conflicts"] == 0
    assert answers_in(run) == truth[:20].to_dict()
    assert not (run / "conflicts.csv").exists()


def test_two_copies_of_an_audit_that_disagree_are_settled_as_an_audit(run, tfr, truth):
    tfr("audit", run, "--rows", 1)
    fill(shutil.copy(run / "audit.csv", "theirs.csv"), truth.map(other_than))
    fill(run / "audit.csv", truth)
    assert update("theirs.csv")["answers"] == 0
    (key,) = fill(run / "conflicts.csv", truth.map(other_than))
    update()
    update()
    assert answers_in(run) == {key: other_than(truth[key])}
    assert list(open_run(run)._answers.origins.values()) == ["audit"]


def test_edited_predictions_are_kept_and_can_become_answers(run, tfr):
    assert update()["warnings"] == []
    table = read_csv(run / "predictions.csv")
    table.loc[:2, "prediction"] = table.prediction[:3].map(other_than)
    table[::-1].to_csv(run / "predictions.csv", index=False)
    edited = (run / "predictions.csv").read_bytes()
    printed = tfr("update", run)
    (kept,), (edits,) = ((run / "review/replaced").glob(f"*-{own}.csv") for own in ("predictions", "edits"))
    assert kept.read_bytes() == edited
    assert f"that you changed (3) are in {edits}" in printed
    assert update(edits)["warnings"] == []
    assert answers_in(run) == table[:3].set_index("id").prediction.to_dict()
    assert labels_in(run)[:3].tolist() == table.prediction[:3].tolist()


@pytest.mark.parametrize(
    ("task", "labels", "edit"), [("number", [1.5, 2.25, 4], "3.125"), ("tags", ["a", "a;b", "b"], "(none)")]
)
def test_edited_numbers_and_tags_are_found_beside_the_users_own_columns(task, labels, edit, tfr, job):
    job[0][:30].assign(label=labels * 10).to_csv("source.csv", index=False)
    job[1][:20].rename(columns={"id": "key", "label": "prediction"}).to_csv("target.csv", index=False)
    flags = "--task", task, "--id", "key", "--text", "text", "--keep-columns", "--no-embed"
    tfr("fit", "source.csv", "target.csv", "--out", "run", *flags)
    table = pd.read_csv("run/predictions.csv").round(4).astype({"tfr_prediction": object})
    row = table.tfr_prediction.first_valid_index()
    table.loc[row, "tfr_prediction"] = edit
    table.to_csv("run/predictions.csv", index=False)
    update()
    (edits,) = Path("run/review/replaced").glob("*-edits.csv")
    assert read_csv(edits)[["id", "label"]].to_numpy().tolist() == [[table.key[row], edit]]


def test_a_sheet_with_positions_but_no_ids_is_refused(run):
    Path("mine.csv").write_text("row,label\n3,fault\n")
    with pytest.raises(InputError, match="no column 'id'"):
        update("mine.csv")


def test_modes_are_kept_and_the_documents_are_private(run, tfr, truth):
    def modes():
        return {path.name: stat.S_IMODE(path.stat().st_mode) for path in run.iterdir() if path.is_file()}

    assert stat.S_IMODE((run / "review").stat().st_mode) == 0o700
    for name in modes():
        (run / name).chmod(0o600)
    (run / "report.html").chmod(0o640)
    fill(run / "to_check.csv", truth, 3)
    tfr("audit", run)
    tfr("update", run, "--out-format", "jsonl")
    assert modes() == dict.fromkeys([*modes(), "audit.csv"], 0o600) | {"report.html": 0o640}


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), MemoryError()], ids=type)
def test_the_advice_after_a_failed_update_works(error, run, tfr, truth, monkeypatch):
    def fail(*_):
        raise error

    fill(run / "to_check.csv", truth, 3)
    with monkeypatch.context() as patch:
        patch.setattr("tfr_dist.model.file.write_model_file", fail)
        tfr("update", run, refused="and try again.")
    assert "Answers used: 3, of which 3 are new" in tfr("update", run)
