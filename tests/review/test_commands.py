"""tfr audit, update and explain."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.fixtures.commands import contents
from tests.support.reviews import fill, labels_in, other_than, write_answers
from tests.support.tables import read_csv, read_summary
from tfr_dist import load, open_run


def test_a_fit_says_that_its_figures_are_guesses(run, tfr):
    assert read_summary(run)["estimates"]["accuracy"]["low"] is None
    assert "own guesses" in tfr("status", run)
    page = (run / "report.html").read_text()
    assert page.index("own guesses") < page.index("Most worth checking") < page.index("Kernel weights")


def test_an_update_without_answers_changes_no_result(run, tfr):
    before, summary = contents(run), read_summary(run)
    assert "Labels changed: 0" in tfr("update", run)
    assert all(contents(run)[name] == before[name] for name in ("predictions.csv", "to_check.csv"))
    assert {key: read_summary(run)[key] for key in summary if key != "estimates"} == {
        key: summary[key] for key in summary if key != "estimates"
    }


def test_answers_accumulate_and_every_output_follows(run, tfr, truth, job):
    before = labels_in(run)
    first = fill(run / "to_check.csv", truth, 20)
    printed = tfr("update", run)
    assert (
        f"Answers used: 20, of which 20 are new. Labels changed: {(labels_in(run) != before).sum()} "
        in printed
    )
    second = fill(run / "to_check.csv", truth, 20)
    assert "Answers used: 40, of which 20 are new" in (printed := tfr("update", run))
    assert "should still help" in printed

    labels, summary, answered = labels_in(run), read_summary(run), truth.index.isin(first + second)
    assert (labels == truth)[answered].sum() == summary["rows"]["checked"] == 40
    assert summary["scores"]["adapted"]["accuracy"] == pytest.approx((labels == truth)[~answered].mean())
    assert summary["target_shares"] == pytest.approx(labels.value_counts(normalize=True).to_dict())
    assert "40 of them by you" in (run / "report.html").read_text()
    written = pd.read_csv(run / "predictions.csv").filter(like="p_")
    assert_allclose(
        load(run / "model.tfr").predict_proba(job[1].text)[~answered], written[~answered], atol=1e-4
    )
    assert set(read_csv(run / "review/answers.csv").id) == {*first, *second}


def test_an_audit_gives_intervals_everywhere(run, tfr, truth):
    tfr("audit", run, "--rows", 120, "--seed", 1)
    assert list(read_csv(run / "audit.csv")) == ["id", "label", "text", "digest"]
    fill(run / "audit.csv", truth)
    printed, estimates = tfr("update", run), read_summary(run)["estimates"]
    found = estimates["accuracy"]
    assert found["low"] < (labels_in(run) == truth).mean() < found["high"]
    assert (
        estimates["shares"]["fault"]["low"] < (truth == "fault").mean() < estimates["shares"]["fault"]["high"]
    )
    assert f"({100 * found['low']:.1f} to {100 * found['high']:.1f})" in printed
    assert f"between {found['low']:.1%} and {found['high']:.1%}" in (run / "report.html").read_text()


def test_a_second_audit_keeps_the_answers_to_the_first(run, tfr, truth):
    tfr("audit", run, "--rows", 30)
    first = fill(run / "audit.csv", truth)
    tfr("audit", run, "--rows", 30)
    assert not {*first} & {*fill(run / "audit.csv", truth)}
    tfr("update", run)
    assert read_summary(run)["audit"].items() >= {"rows": 60, "blank": 0, "not_counted": 0}.items()


def test_a_changed_answer_is_not_undone_by_the_sheet_that_first_gave_it(run, tfr, truth):
    tfr("audit", run, "--rows", 20)
    row = fill(run / "audit.csv", truth)[0]
    tfr("update", run)
    write_answers("more.csv", {row: other_than(truth[row])})
    assert "of which 1 are new" in tfr("update", run, "more.csv")
    assert "of which 0 are new" in tfr("update", run)
    assert labels_in(run)[row] == other_than(truth[row])


def test_naming_a_file_again_undoes_no_correction_and_the_list_of_answers_can_be_edited(run, tfr):
    write_answers("mine.csv", {"chat-0": "billing"})
    tfr("update", run, "mine.csv")
    for label in ("delivery", "fault", "delivery"):
        write_answers(run / "review/answers.csv", {"chat-0": label})
        assert "have since been replaced: 1" in tfr("update", run, "mine.csv")
        assert labels_in(run)["chat-0"] == label


@pytest.mark.slow
def test_ids_that_repeat_are_told_apart(tfr, fitted_folder, job):
    job[1][:120].assign(id="same").to_csv("target.csv", index=False)
    tfr("fit", fitted_folder / "source.csv", "target.csv", "--out", "run", "--no-embed")
    tfr("audit", "run", "--rows", 20)
    rows = set()
    for name in ("run/to_check.csv", "run/audit.csv"):
        sheet = pd.read_csv(name)[:20]
        sheet.assign(label="fault").to_csv(name, index=False)
        rows |= set(sheet.row)
    assert f"Answers used: {len(rows)}," in tfr("update", "run")
    assert set(labels_in("run").iloc[list(rows)]) == {"fault"}
    assert "of which 0 are new" in tfr("update", "run")


def test_audit_answers_far_down_the_sheet_are_accounted_for(run, tfr, truth):
    tfr("audit", run)
    sheet = read_csv(run / "audit.csv")[60:]
    sheet.assign(label=sheet.id.map(truth)).to_csv("some.csv", index=False)
    assert "Left blank in the audit: 60" in tfr("update", run, "some.csv")
    assert read_summary(run)["estimates"]["accuracy"]["value"] is None


def test_a_doubtful_answer_gets_a_sheet_of_its_own(run, tfr, truth):
    table = pd.read_csv(run / "predictions.csv", index_col="id")
    slip = table.confidence[table.prediction == truth].idxmax()
    write_answers("more.csv", {slip: other_than(truth[slip])})
    assert "to_recheck.csv" in tfr("update", run, "more.csv")
    assert fill(run / "to_recheck.csv", truth) == [slip]
    tfr("update", run)
    assert labels_in(run)[slip] == truth[slip]
    assert not (run / "to_recheck.csv").exists()


def test_a_route_needs_an_audit_and_is_remembered(run, tfr, truth):
    assert "more audited rows" in tfr("update", run, "--precision", 0.7)
    assert set(read_csv(run / "predictions.csv").route) == {"review"}
    tfr("audit", run, "--rows", 200, "--seed", 0)
    audited = fill(run / "audit.csv", truth)
    printed, table = tfr("update", run), read_csv(run / "predictions.csv").set_index("id")
    unread = table.drop(audited).query("route == 'auto'")
    assert list(table)[-1] == "route"
    assert f"{len(unread)} rows can be used without review" in printed
    assert (unread.prediction == truth[unread.index]).mean() >= 0.7


@pytest.mark.parametrize("separator", [";", "\t"])
def test_a_sheet_as_a_spreadsheet_saves_it(run, tfr, truth, separator):
    rows = fill(run / "to_check.csv", truth.str.title(), 15)
    sheet = read_csv(run / "to_check.csv").iloc[::-1].assign(notes="mine")
    sheet.to_csv(
        run / "to_check.csv", sep=separator, index=False, encoding="utf-8-sig", lineterminator="\r\n"
    )
    assert "Answers used: 15" in tfr("update", run)
    assert labels_in(run)[rows].equals(truth[rows])
    assert "mine" in min((run / "review/replaced").iterdir()).read_text()


def test_a_bad_answer_changes_nothing(run, tfr, truth):
    fill(run / "to_check.csv", truth, 10)
    write_answers("more.csv", {"chat-3": "biling?"})
    before = contents(run)
    tfr("update", run, "more.csv", refused="'biling?'")
    tfr("update", run, "--precision", 95, refused="--precision must lie between")
    assert contents(run) == before


@pytest.mark.slow
def test_every_row_can_be_answered(run, tfr, truth):
    tfr("audit", run, "--rows", len(truth))
    fill(run / "audit.csv", truth)
    tfr("update", run, "--precision", 0.9)
    assert "Wrote 0 random rows" in tfr("audit", run)
    assert "none needs review" in tfr("update", run)
    assert labels_in(run).equals(truth.rename("prediction"))


class Killed(BaseException):
    pass


@pytest.mark.slow
def test_an_update_that_is_killed_at_any_write_loses_nothing(run, truth, monkeypatch):
    fill(run / "to_check.csv", truth, 20)
    shutil.copytree(run, "whole")
    open_run("whole").update()
    replace, step, is_through = os.replace, 0, False
    while not is_through:
        writes, step, copy = iter(range(step)), step + 1, shutil.copytree(run, f"run-{step}")

        def dying(*paths, writes=writes):
            if next(writes, None) is None:
                raise Killed
            replace(*paths)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", dying)
            try:
                is_through = bool(open_run(copy).update())
            except Killed:
                load(Path(copy, "model.tfr"))
        assert open_run(copy).update()["update"]["answers"] == 20
        assert Path(copy, "predictions.csv").read_bytes() == Path("whole/predictions.csv").read_bytes()
    assert step > 6


def test_two_reviews_of_one_run_see_each_others_answers(run):
    one, other = open_run(run), open_run(run)
    one.answer({"chat-0": "fault", "chat-1": "fault"})
    other.answer({"chat-1": "billing"})
    assert one.answers().label.tolist() == other.answers().label.tolist() == ["fault", "billing"]


def test_a_damaged_part_is_named_and_rebuilt_from_the_inputs(run, tfr, truth, fitted_folder):
    fill(run / "to_check.csv", truth, 20)
    tfr("update", run)
    expected, part = labels_in(run), run / "review/vectors-1.npz"
    content = bytearray(part.read_bytes())
    content[len(content) // 2] ^= 1
    part.write_bytes(content)
    tfr("update", run, refused="vectors-1.npz is missing or damaged")
    inputs = "--source", fitted_folder / "source.csv", "--target", fitted_folder / "target.csv"
    read_csv(inputs[3]).assign(text=lambda rows: rows.text[::-1].tolist()).to_csv("other.csv", index=False)
    tfr("update", run, *inputs[:3], "other.csv", refused="not the inputs")
    assert "Answers used: 20," in tfr("update", run, *inputs)
    assert labels_in(run).equals(expected)


@pytest.mark.slow
def test_checked_rows_of_a_fit_are_kept_by_its_updates(tfr, fitted_folder, truth):
    write_answers("first.csv", truth[:12])
    write_answers("second.csv", truth[12:20])
    inputs = fitted_folder / "source.csv", fitted_folder / "target.csv"
    tfr("fit", *inputs, "--out", "run", "--no-embed", "--checked", "first.csv", "--precision", 0.9)
    assert set(read_csv("run/predictions.csv").route) == {"review"}
    assert "Answers used: 20, of which 8 are new" in tfr("update", "run", "second.csv")
    assert read_summary("run")["audit"]["picked"] == 20
    assert "used: 20, of which 0 are new" in tfr(
        "update", "run", "--source", inputs[0], "--target", inputs[1]
    )


def test_explain_prints_words_and_neighbours(run, tfr, job):
    printed = tfr("explain", run, "chat-0", "chat-1")
    assert all(
        words in printed for words in (job[1].text[1], f"Words for {labels_in(run)['chat-0']}:", "(source): ")
    )
    tfr("explain", run, "chat-x", refused="no target row")


def test_what_is_no_finished_fit_is_refused(tfr, run):
    tfr("update", "nothing", refused="no run folder. Give what was given to --out")
    (run / "summary.json").unlink()
    tfr("audit", run, refused="has not finished")
