from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.tables import read_csv, read_summary


@pytest.mark.slow
def test_to_check_is_filled_in_and_passed_back(tfr, tickets):
    target = read_csv(tickets[1])
    target.assign(id="=" + target.id).to_csv("target.csv", index=False)
    tfr("fit", tickets[0], "target.csv", "--out", "first")
    tfr(
        "fit",
        tickets[0],
        "target.csv",
        "--out",
        "x",
        "--checked",
        "first/to_check.csv",
        refused="has a label",
    )

    sheet = read_csv("first/to_check.csv")
    # Against the model's own opinion, so that keeping them shows.
    sheet.loc[:4, "label"] = sheet.prediction[:5].map({"billing": "fault"}).fillna("billing")
    sheet.to_csv("answers.csv", index=False, sep=";")
    tfr("fit", tickets[0], "target.csv", "--out", "second", "--checked", "answers.csv")
    predictions = read_csv("second/predictions.csv").set_index("id").prediction
    assert predictions[sheet.id[:5]].tolist() == sheet.label[:5].tolist()
    assert read_summary("second")["scores"]["rows"] == len(target) - 5
    assert not set(sheet.id[:5]) & set(read_csv("second/to_check.csv").id)


def test_an_unknown_id_is_named(tfr, tickets):
    pd.DataFrame({"id": ["nobody"], "label": ["fault"]}).to_csv("answers.csv", index=False)
    tfr("fit", *tickets, "--out", "run", "--checked", "answers.csv", refused="the id 'nobody'")


def checked_labels(tfr, *arguments):
    """By id, the labels that a run with answers.csv is certain of."""
    tfr("fit", *arguments, "--kernels", "linear", "--out", "run", "--checked", "answers.csv")
    predictions = read_csv("run/predictions.csv")
    certain = predictions[predictions.confidence.astype(float) == 1]
    assert len(certain) == read_summary("run")["rows"]["checked"]
    return dict(zip(certain.id, certain.prediction, strict=True))


def write_task(ids=("a", "b", "c", "d"), classes=("x", "y"), encoding="utf-8", **more):
    """The words say nothing of the class, so only a checked row is certain."""
    text = ["red fox", "red fox", "old hen", "old hen"]
    others = ["red fox", "fox red", "old hen", "hen old"]  # copies would share an answer
    source = pd.DataFrame({"text": text * 3, "label": list(classes) * 6})
    source.to_csv("source.csv", index=False, encoding=encoding)
    pd.DataFrame({"id": ids, "text": others, **more}).to_csv("target.csv", index=False, encoding=encoding)
    return "source.csv", "target.csv"


def test_answers_survive_a_spreadsheet(tfr):
    task = write_task(ids=["007", "1.50", "=1+1", "70"], classes=["+1", "true"])
    Path("answers.csv").write_text("id,label\n7,1\n1.5,TRUE\n'=1+1,1\n")
    assert checked_labels(tfr, *task) == {"007": "+1", "1.50": "true", "'=1+1": "+1"}


@pytest.mark.parametrize(
    ("answer", "message"),
    [(b"7,x", "2 target rows share"), (b"1E+11,x", "rounded"), (b"caf\xe9,x", "Save it as CSV UTF-8")],
)
def test_answers_that_a_spreadsheet_spoilt_are_refused(answer, message, tfr):
    task = write_task(ids=["07", "007", "100000000000", "100000000001"])
    Path("answers.csv").write_bytes(b"id,label\n" + answer + b"\n")
    tfr("fit", *task, "--out", "run", "--checked", "answers.csv", refused=message)


@pytest.mark.parametrize(("inputs", "answers"), [("cp1252", "utf-8"), ("utf-16", "utf-8"), ("cp1252",) * 2])
def test_answers_are_in_utf_8_or_the_encoding_of_the_inputs(inputs, answers, tfr):
    task = write_task(classes=["café", "thé"], encoding=inputs)
    Path("answers.csv").write_text("id,label\nb,thé\n", encoding=answers)
    assert checked_labels(tfr, *task, "--encoding", inputs) == {"b": "thé"}


def test_the_named_id_column_comes_before_one_called_id(tfr):
    task = write_task(ids=[1, 2, 3, 4], ticket=[4, 3, 2, 1])
    Path("answers.csv").write_text("id,ticket,label\n1,4,y\n")
    assert checked_labels(tfr, *task, "--id", "ticket") == {"4": "y"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "ids",
    [
        pa.array([2**63 + at for at in range(4)], pa.uint64()),
        pa.array([None, 2**60, 2**60 + 1, 3]),
        pa.array(pd.date_range("2020", periods=4, freq="h")),
    ],
    ids=["unsigned", "with a gap", "times"],
)
def test_parquet_ids_make_the_round_trip(ids, tfr):
    source, target = write_task()
    pq.write_table(pa.table({"id": ids, "text": read_csv(target).text + list(".,!?")}), "target.parquet")
    tfr("fit", source, "target.parquet", "--kernels", "linear", "--out", "first")
    sheet = read_csv("first/to_check.csv").assign(label=list("xyyx"))
    sheet.to_csv("answers.csv", index=False)
    assert checked_labels(tfr, source, "target.parquet") == dict(zip(sheet.id, sheet.label, strict=True))


def test_ids_that_are_lists_are_refused(tfr):
    source, _ = write_task()
    pq.write_table(pa.table({"id": [[1], [2]], "text": ["red fox", "old hen"]}), "target.parquet")
    Path("answers.csv").write_text("id,label\n[1],x\n")
    tfr("fit", source, "target.parquet", "--out", "run", "--checked", "answers.csv", refused="or numbers")
