"""How an answer came, and which row it names."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from tests.support.reviews import fill, other_than, write_answers
from tests.support.tables import read_csv, read_summary
from tfr_dist import TFR, InputError, Review, TFRWarning, open_run
from tfr_dist.review.learning import Origin


def origins(review):
    return {review._batch.ids[row]: str(how) for row, how in review._state.origins.items()}


def all_as(how, ids):
    return dict.fromkeys(ids, how)


def test_each_sheet_gives_its_origin_and_added_rows_are_picked(run, tfr, truth):
    tfr("audit", run, "--rows", 30)
    drawn, sheet = read_csv(run / "audit.csv").id.tolist(), read_csv(run / "to_check.csv")
    sheet = sheet[~sheet.id.isin(drawn)][:5]
    added = truth.drop([*drawn, *sheet.id]).index[:3]
    for name, ours, key in (
        ("to_check", sheet, added[0]),
        ("audit", read_csv(run / "audit.csv")[:10], added[1]),
    ):
        rows = pd.concat([ours, pd.DataFrame({"id": [key]})])
        rows.assign(label=rows.id.map(truth)).to_csv(run / f"{name}.csv", index=False)
    write_answers("mine.csv", truth[[*drawn[10:15], added[2]]])
    tfr("update", run, "mine.csv")
    assert origins(open_run(run)) == (
        all_as("suggested", sheet.id)
        | all_as("audit", drawn[:10])
        | all_as("picked", [*added, *drawn[10:15]])
    )


@pytest.mark.parametrize(("name", "how"), [("audit", "audit"), ("to_check", "suggested")])
def test_a_sheet_saved_under_another_name_keeps_its_standing(name, how, run, tfr, truth):
    tfr("audit", run, "--rows", 12)
    sheet = read_csv(run / f"{name}.csv")[:12]
    sheet.assign(label=sheet.id.map(truth))[["label", "digest", "id"]].to_excel("mine.xlsx", index=False)
    tfr("update", run, "mine.xlsx")
    assert origins(open_run(run)) == all_as(how, sheet.id)


def test_a_correction_keeps_the_origin(run, tfr, truth):
    suggested = fill(run / "to_check.csv", truth, 1)
    tfr("update", run)
    tfr("audit", run, "--rows", 2)
    audited = fill(run / "audit.csv", truth)
    tfr("update", run)
    before, corrections = origins(open_run(run)), truth[suggested + audited].map(other_than)
    write_answers("mine.csv", corrections)
    tfr("update", run, "mine.csv")
    assert origins(review := open_run(run)) == before
    assert review.answers().set_index("id").label.to_dict() == corrections.to_dict()


def program(truth):
    """It is wrong on every fourth row."""
    return truth.where(np.arange(len(truth)) % 4 > 0, truth.map(other_than))


@pytest.mark.slow
@pytest.mark.parametrize("is_first", [True, False], ids=["before the audit", "after it"])
def test_a_programs_labels_are_measured_and_measure_nothing(is_first, run, tfr, truth):
    write_answers("program.csv", program(truth))
    if is_first:
        tfr("update", run, "program.csv")
        assert read_summary(run)["estimates"]["accuracy"]["low"] is None
    tfr("audit", run, "--rows", 60)
    audited = fill(run / "audit.csv", truth)
    tfr("update", run)
    tfr("update", run, "program.csv")
    review, found = open_run(run), read_summary(run)["estimates"]["accuracy"]
    labels = review.predictions().set_index("id").prediction
    assert origins(review) == all_as("picked", truth.index) | all_as("audit", audited)
    assert labels[audited].tolist() == truth[audited].tolist()
    assert len(audited) == 60
    assert found["low"] < (labels.to_numpy() == truth.to_numpy()).mean() < found["high"]
    assert found["high"] < 0.95 or not is_first


def test_labels_in_bulk_wait_beside_suggested_answers_until_those_are_settled(run, truth):
    asked, review = fill(run / "to_check.csv", truth, 30), open_run(run)
    review.update()
    write_answers("program.csv", truth.map(other_than))
    write_answers("second.csv", truth.drop(asked)[:30])
    assert review.update("program.csv", "second.csv")["update"]["conflicts"] == 60
    assert review.answers().set_index("id").label[asked].tolist() == truth[asked].tolist()
    fill(run / "conflicts.csv", truth.map(other_than))
    assert review.update()["update"]["conflicts"] == 0
    assert review.answers().label.tolist() == truth.map(other_than).tolist()
    assert origins(review) == all_as("picked", truth.index) | all_as("suggested", asked)


def test_a_sorted_audit_gives_the_same_estimates(run, tfr, truth):
    tfr("audit", run, "--rows", 40)
    fill(run / "audit.csv", truth)
    shutil.copytree(run, "sorted")
    read_csv(run / "audit.csv").sort_values("label").to_csv("sorted/audit.csv", index=False)
    found, expected = (open_run(own).update()["estimates"]["accuracy"] for own in ("sorted", run))
    assert expected["low"] > 0
    assert found == pytest.approx(expected, abs=1e-3)


def test_rows_that_python_handed_out_count_as_such_in_a_later_process(run, truth):
    audited, suggested = open_run(run).audit(20).id, open_run(run).to_check().id[:20]
    open_run(run).answer(truth[suggested])
    open_run(run).answer(truth[audited])
    assert origins(open_run(run)) == all_as("suggested", suggested) | all_as("audit", audited)


@pytest.mark.slow
def test_a_batch_that_merely_includes_such_rows_is_picked(review, truth):
    audited, _ = review.audit(200).id, review.to_check()
    review.answer(program(truth))
    assert origins(review) == all_as("picked", truth.index)
    review.answer(truth[audited])
    with pytest.warns(TFRWarning, match="keep their answers"):
        review.answer(program(truth))
    assert origins(review) == all_as("picked", truth.index) | all_as("audit", audited)
    assert review.answers().set_index("id").label[audited].equals(truth[audited])


def test_the_origin_can_be_named(review, truth):
    drawn = review.audit(3).id.tolist()
    other = truth.drop(drawn).index[0]
    for origin, message in ("audit", "none that audit"), ("random", "must be one of"):
        with pytest.raises(InputError, match=message):
            review.answer(truth[[drawn[0], other]], origin=origin)
    expected = {drawn[0]: "audit", drawn[1]: "picked", other: "suggested"}
    for key, how in expected.items():
        review.answer({key: truth[key]}, origin=how)
    assert origins(review) == expected


def test_an_undo_puts_back_one_answer_as_it_was(run):
    log, states = open_run(run)._answers, []
    for label, how in ("fault", "picked"), ("fault", "picked"), ("fault", "audit"), ("billing", "picked"):
        states.append((dict(log.labels), dict(log.origins), set(log.revisited)))
        log.give({3: label}, how=how)
    assert log.origins == {3: "audit"}
    for state in reversed(states):
        log.restore(3, state[0].get(3))
        again = open_run(run)._answers
        assert (again.labels, again.origins, again.revisited) == state


def test_an_answer_is_stored_with_its_document_and_its_person(run):
    first = read_csv(run / "to_check.csv").iloc[0]
    row = int(first.id.removeprefix("chat-"))
    open_run(run)._answers.give({row: "fault"}, person="Ada")
    (answer,) = open_run(run)._answers.history[row]
    assert (f"to_check-0-{answer.digest}", answer.person) == (first.digest, "Ada")


def test_in_a_log_of_version_2_the_audits_rows_count_as_an_audit(run):
    entries = [
        {"origin": "to_check.csv", "answers": [[0, "fault"], [1, "fault"]]},
        {"origin": "/home/program.csv", "answers": [[2, "fault"]]},
        {"drawn": [1, 2, 3, 4]},
        {"origin": "audit.csv", "answers": [[3, "fault"], [5, "fault"]]},
        {"origin": "", "answers": [[4, "fault"], [6, "fault"]]},
    ]
    (run / "review/log").mkdir()
    for number, entry in enumerate(entries, 1):
        (run / f"review/log/{number:08}-0.json").write_text(json.dumps(entry))
    assert open_run(run)._answers.origins == all_as("picked", [0, 2, 5, 6]) | all_as("audit", [1, 3, 4])


def test_the_audit_repeats_unless_its_rows_have_been_given_as_answers(run, review, truth):
    first = review.audit(30).id.tolist()
    assert open_run(run).audit(30).id.tolist() == first
    review._begin(review._target)
    review.answer(truth[first])
    review.audit(30)
    assert len({truth.index[row] for row in review._answers.drawn} & {*first}) < 10


INDEXES = {
    "shuffled": lambda count: np.random.default_rng(0).permutation(count),
    "text": lambda count: [f"row {at}" for at in range(count)],
    "dates": lambda count: pd.date_range("2024", periods=count),
    "two levels": lambda count: pd.MultiIndex.from_product([["a", "b"], range(count // 2)]),
}


@pytest.mark.slow
@pytest.mark.parametrize("index", INDEXES)
def test_rows_of_pandas_data_go_by_its_index(index, job):
    source, target = job[0][:60], job[1][:120].set_axis(INDEXES[index](120))
    told = target.label[:3].map(other_than)
    model = TFR(embed=False, adaptation="cautious").fit(source.text, source.label, target.text, checked=told)
    assert model.transduction_[:3].tolist() == told.tolist()
    review = Review(model, source.text, source.label, target.text)
    review.answer({key: target.label[key] for key in model.to_check_[:2]})
    review.answer(target.label[review.to_check().id[:20]])
    review.answer(target.label[review.audit(30).id])
    table = review.predictions()[3:]
    assert table.id.tolist() == target.index[3:].tolist()
    assert (is_answered := table.id.isin(review.answers().id)).sum() >= 40
    assert (table.prediction.to_numpy() == target.label[3:].to_numpy())[is_answered].all()
    assert review.estimates()["accuracy"]["low"] > 0


def test_keys_that_could_name_other_rows_are_queried(job):
    source, texts, model = job[0][:60], job[1].text[:40], TFR(embed=False, adaptation="cautious")
    twice = texts.set_axis([*range(20)] * 2)
    with pytest.raises(InputError, match="index repeats"):
        model.fit(source.text, source.label, twice, checked=pd.Series({3: "fault"}))
    assert model.fit(source.text, source.label, twice, checked={23: "fault"}).checked_ == {23: "fault"}
    with pytest.warns(TFRWarning, match="not as positions"):
        model.fit(source.text, source.label, texts[::-1], checked={0: "fault"})
    assert model.target_proba_[39].max() == 1


@pytest.mark.parametrize("is_cut", [False, True], ids=["with its blanks", "without"])
def test_a_sheet_answered_for_one_class_alone_counts_as_picked(run, truth, is_cut):
    sheet = read_csv(run / "to_check.csv")
    true = sheet.id.map(truth)
    sheet["label"] = true.where((true == "fault") | (sheet.index < 3), "")
    sheet[(sheet.label != "") | (not is_cut)].to_csv(run / "to_check.csv", index=False)
    review = open_run(run)
    review.update()
    found = [*review._answers.origins.values()]
    assert 3 <= found.count(Origin.SUGGESTED) <= 5 < 15 < found.count(Origin.PICKED)


@pytest.mark.parametrize("asked", ["to_check", "audit"])
def test_answering_only_the_mistakes_of_a_list_does_no_harm(review, truth, asked):
    before = review.predictions().set_index("id").prediction == truth
    rows = [row for row in getattr(review, asked)().id if not before[row]][:20]
    review.answer(truth[rows])
    after = review.predictions().set_index("id").prediction == truth
    assert after.drop(rows).mean() >= before.drop(rows).mean() - 0.005
    assert review._state._is_picked(review._state.teachers).mean() > 0.8


def test_a_sheet_cut_down_to_ids_and_labels_keeps_its_standing(run, tfr, truth):
    suggested = read_csv(run / "to_check.csv").id[:20]
    write_answers("top.csv", truth[suggested])
    tfr("update", run, "top.csv")
    tfr("audit", run, "--rows", "30")
    audited = read_csv(run / "audit.csv").id
    write_answers("mine.csv", truth[audited])
    tfr("update", run, "mine.csv")
    assert origins(open_run(run)) == all_as("suggested", suggested) | all_as("audit", audited)


def test_the_models_own_rows_to_check_count_as_suggested(model, review, truth):
    review.answer(truth[model.to_check_[:20]])
    assert origins(review) == all_as("suggested", model.to_check_[:20])


def test_one_answered_document_does_not_make_the_empty_ones_certain(job):
    inputs = job[0].text, job[0].label, [job[1].text[0], *[""] * 9]
    review = Review(TFR(embed=False).fit(*inputs), *inputs)
    review.answer({0: "fault"})
    assert review.predictions().confidence[1:].max() < 0.6
