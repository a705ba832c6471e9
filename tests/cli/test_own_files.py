"""People's own files in, and their own sheet back."""

import json
import sys
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tests.support.tables import read_csv, read_summary
from tests.support.wider import topics

SOURCE, TARGET = topics(60, "mail", 0), topics(40, "chat", 1)
QUICK = "--method", "none"


@pytest.fixture
def fit(tfr):
    SOURCE.to_csv("source.csv", index=False)
    TARGET.to_csv("target.csv", index=False)
    return lambda *words, out="run", **options: tfr("fit", *words, "--out", out, *QUICK, **options)


def is_right(run="run"):
    return read_csv(f"{run}/predictions.csv").prediction.tolist() == TARGET.label.tolist()


@pytest.mark.slow
def test_a_fit_opens_each_file_at_most_four_times(fit, tfr):
    opens, watched = Counter(), {str(Path(name).resolve()) for name in ("source.csv", "target.csv")}

    def count(event, arguments):
        if watched and event == "open" and str(arguments[0]) in watched:
            opens[arguments[0]] += 1

    sys.addaudithook(count)
    try:
        tfr("fit", "source.csv", "target.csv", "--out", "run", "--no-embed")
    finally:
        watched.clear()  # a hook cannot be removed
    assert len(opens) == 2
    assert max(opens.values()) <= 4


def test_the_only_column_of_documents_is_used_and_named(fit, tfr):
    SOURCE.rename(columns={"text": "review"}).to_csv("source.csv", index=False)
    TARGET.rename(columns={"text": "comment"}).to_csv("target.csv", index=False)
    said = fit("source.csv", "target.csv")
    assert "taken from 'review'" in said
    assert "taken from 'comment'" in said
    assert is_right()
    assert "taken from 'comment'" in tfr("predict", "run/model.tfr", "target.csv", "--out", "again.csv")
    fit("source.csv", "target.csv", "--text", "reveiw", out="other", refused="no column 'reveiw'")


def test_the_target_may_name_its_columns_apart_and_the_model_remembers(fit, tfr):
    names = {"id": "ticket", "text": "body", "label": "truth"}
    TARGET.rename(columns=names).assign(title=SOURCE.text[:40]).to_csv("target.csv", index=False)
    fit("source.csv", "target.csv", refused="Name the right one with --target-text")
    flags = "--target-text", "body", "--target-id", "ticket", "--target-label", "truth"
    assert "Accuracy on 40 labelled rows: 100.0%" in fit("source.csv", "target.csv", *flags)
    assert "Accuracy on 40" in tfr("predict", "run/model.tfr", "target.csv", "--out", "again.csv")
    assert read_csv("again.csv").id.tolist() == TARGET.id.tolist()
    TARGET[["text"]].to_csv("bare.csv", index=False)
    assert "no column 'ticket'" in tfr("predict", "run/model.tfr", "bare.csv", "--out", "bare-out.csv")
    tfr("update", "run", "--source", "source.csv", "--target", "target.csv")


def test_each_side_has_its_own_encoding_and_the_advice_names_it(fit):
    SOURCE.assign(text=SOURCE.text + " café").to_csv("source.csv", index=False, encoding="cp1252")
    TARGET.assign(text=TARGET.text + " café").to_csv("target.csv", index=False)
    fit("source.csv", "target.csv", refused="with --source-encoding")
    fit("source.csv", "target.csv", "--source-encoding", "cp1252")
    assert read_csv("run/to_check.csv").text.str.endswith("café").all()
    fit("target.csv", "source.csv", out="back", refused="with --target-encoding")


@pytest.mark.parametrize("target_has_header", [False, True])
def test_one_flag_settles_a_missing_header(fit, target_has_header):
    SOURCE[["label", "text"]].to_csv("source.tsv", sep="\t", index=False, header=False)
    TARGET[["label", "text"]].to_csv("target.tsv", sep="\t", index=False, header=target_has_header)
    fit("source.tsv", "target.tsv", refused="--no-header")
    assert "Accuracy on 40" in fit("source.tsv", "target.tsv", "--no-header")
    assert is_right()


def test_a_separator_serves_the_target_only_if_it_needs_it(fit):
    SOURCE.to_csv("source.csv", sep="~", index=False)
    TARGET.to_csv("same.csv", sep="~", index=False)
    for target in ("same.csv", "target.csv"):
        fit("source.csv", target, "--separator", "~", out=f"{target}-run")
        assert is_right(f"{target}-run")


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        (("0", "1"), ("0.0", "1.0")),
        (("false", "true"), ("False", "TRUE")),
        (("a", "é"), ("a", unicodedata.normalize("NFD", "é"))),
    ],
)
def test_labels_that_programs_spell_in_two_ways_are_one(fit, usual, other):
    usual, other = (dict(zip(("billing", "delivery"), own, strict=True)) for own in (usual, other))
    labels = np.where(SOURCE.index < 10, SOURCE.label.map(other), SOURCE.label.map(usual))
    SOURCE.assign(label=labels).to_csv("source.csv", index=False)
    TARGET.assign(label=TARGET.label.map(other)).to_csv("target.csv", index=False)
    said = fit("source.csv", "target.csv")
    assert "100.0%" in said.partition("Accuracy on 40")[2]
    assert "Warning" not in said
    assert read_summary("run")["classes"] == list(usual.values())


@pytest.mark.slow
def test_known_shares_may_spell_a_class_otherwise(fit, tfr):
    SOURCE.assign(label=(SOURCE.label == "billing") * 1.0).to_csv("source.csv", index=False)
    tfr("fit", "source.csv", "target.csv", "--out", "run", "--no-embed", "--target-prior", "1=0.25,0=0.75")
    assert read_summary("run")["target_shares"] == {"0.0": 0.75, "1.0": 0.25}


def test_a_class_called_na_is_noticed_and_can_be_declared_missing(fit):
    SOURCE.assign(label=SOURCE.label.mask(SOURCE.index < 10, "NA")).to_csv("source.csv", index=False)
    assert "'NA' counts as a label. If it marks rows that have none, use --missing-label" in fit(
        "source.csv", "target.csv"
    )
    assert "left out: 10" in fit("source.csv", "target.csv", "--missing-label", "NA", out="other")
    assert read_summary("other")["classes"] == ["billing", "delivery"]


def test_classes_that_look_like_addresses_are_not_masked(fit):
    names = {"billing": "topic://shop/c?id=1", "delivery": "topic://shop/c?id=2"}
    SOURCE.assign(label=SOURCE.label.map(names)).to_csv("source.csv", index=False)
    assert names["billing"] in fit("source.csv", "target.csv")
    assert list(read_summary("run")["target_shares"]) == list(names.values())


WIDE = TARGET.drop(columns="label").assign(code="007", prediction="mine", note=["=1+1", *[""] * 39])[
    ["code", "text", "prediction", "id", "note"]
]
OURS = ["tfr_prediction", "confidence", "p_billing", "p_delivery"]
READERS = {
    "csv": read_csv,
    "parquet": pd.read_parquet,
    "jsonl": lambda name: pd.DataFrame(map(json.loads, Path(name).read_text().splitlines())),
    "xlsx": lambda name: pd.read_excel(name, dtype=str, engine="openpyxl", keep_default_na=False),
}


@pytest.mark.slow
@pytest.mark.parametrize("ending", READERS)
def test_every_column_comes_back_from_a_fit_an_update_and_a_prediction(fit, tfr, ending):
    WIDE.to_csv("target.csv", index=False)
    fit("source.csv", "target.csv", "--keep-columns", "--out-format", ending)
    tfr("predict", "run/model.tfr", "target.csv", "--out", f"again.{ending}", "--keep-columns")
    Path("target.csv").unlink()
    Path("mine.csv").write_text("id,label\nchat-1,other\n")
    tfr("update", "run", "mine.csv")
    for name, more in ((f"again.{ending}", []), (f"run/predictions.{ending}", ["p_other"])):
        table = READERS[ending](name)
        assert list(table) == [*WIDE, *OURS, *more]
        assert table.iloc[1:, :4].to_numpy().tolist() == WIDE.iloc[1:, :4].to_numpy().tolist()
        assert table.note[0] == ("'=1+1" if ending == "csv" else "=1+1")
        assert table.tfr_prediction[:3].tolist() == [
            TARGET.label[0],
            "other" if more else TARGET.label[1],
            TARGET.label[2],
        ]


@pytest.mark.slow
def test_sheets_are_workbooks_with_a_drop_down_and_whole_documents(fit, tfr):
    long = TARGET.text[0] + "\n" + "word " * 9000
    TARGET.assign(text=[long, *TARGET.text[1:]], id=[f"{at:03}" for at in range(40)]).to_csv(
        "target.csv", index=False
    )
    fit("source.csv", "target.csv", "--out-format", "xlsx")
    assert "audit.xlsx" in tfr("audit", "run", "--rows", 12, "--seed", 0)
    assert not list(Path("run").glob("[ta]*.csv"))
    table = READERS["xlsx"]("run/to_check.xlsx").set_index("id")
    assert table.text["000"] + table["text 2"]["000"] == long
    book = openpyxl.load_workbook("run/audit.xlsx")
    (rule,) = book.active.data_validations.dataValidation
    assert str(rule.sqref) == "B2:B13"
    assert [cell.value for (cell,) in book["choices"]] == ["billing", "delivery"]
    for key, label, *_ in book.active.iter_rows(min_row=2):
        label.value = TARGET.label[int(key.value)]
    book.save("run/audit.xlsx")
    assert "Answers used: 12" in tfr("update", "run")
    assert read_summary("run")["audit"]["rows"] == 12
    tfr("update", "run", "--out-format", "csv")
    assert [path.name for path in Path("run").glob("to_check.*")] == ["to_check.csv"]


def test_an_id_that_was_guarded_inside_is_found_again(fit, tfr):
    TARGET.assign(id=[f"a;={at}" for at in range(40)]).to_csv("target.csv", index=False)
    fit("source.csv", "target.csv")
    read_csv("run/to_check.csv").assign(label="billing").to_csv("run/to_check.csv", index=False)
    assert "Answers used: 40" in tfr("update", "run")


def test_beside_a_source_without_a_header_a_short_first_document_is_no_header(fit, tfr):
    SOURCE[["label", "text"]].to_csv("source.csv", index=False, header=False)
    Path("target.csv").write_text("\n".join(["refund please", *TARGET.text]))
    assert "Labelled 41 target rows" in fit("source.csv", "target.csv", "--no-header")
    predict = "predict", "run/model.tfr", "target.csv", "--out", "again.csv"
    tfr(*predict, refused="--header or --no-header")
    assert "Wrote 41 rows" in tfr(*predict, "--no-header")


def test_an_id_column_that_only_the_source_has_is_no_obstacle(fit):
    SOURCE.rename(columns={"id": "ticket"}).to_csv("source.csv", index=False)
    assert "no column 'ticket'" in fit("source.csv", "target.csv", "--id", "ticket")
    fit("source.csv", "target.csv", "--id", "tikcet", out="other", refused="no column 'tikcet'")


def test_answers_reach_their_rows_whatever_a_spreadsheet_or_a_row_column_says(fit, tfr):
    TARGET.assign(id=["007", *map(str, range(1, 40))]).to_csv("target.csv", index=False)
    fit("source.csv", "target.csv")
    sheet = read_csv("run/to_check.csv")
    sheet[sheet.id == "007"].assign(id="7", label="first").to_csv("run/to_check.csv", index=False)
    Path("mine.csv").write_text("row,id,label\n6,4,second\n")
    tfr("update", "run", "mine.csv")
    assert read_csv("run/review/answers.csv")[["id", "label"]].to_numpy().tolist() == [
        ["007", "first"],
        ["4", "second"],
    ]


@pytest.mark.slow
def test_a_sheet_in_two_formats_must_agree_and_dates_serve_as_ids(fit, tfr):
    TARGET.assign(id=pd.date_range("2024-01-01", periods=40)).to_parquet("target.parquet")
    fit("source.csv", "target.parquet", "--out-format", "xlsx")
    sheet = READERS["xlsx"]("run/to_check.xlsx")[:2]
    sheet.assign(label="billing").to_excel("run/to_check.ods", index=False)
    sheet.assign(label="delivery").to_csv("run/to_check.csv", index=False)
    assert "conflicting answers: 2" in tfr("update", "run")
    READERS["xlsx"]("run/conflicts.xlsx").assign(label="billing").to_excel("run/conflicts.xlsx", index=False)
    assert "Answers used: 2" in tfr("update", "run")
    assert not Path("run/to_check.ods").exists()


def test_an_update_keeps_edited_predictions_and_says_what_a_workbook_cannot_hold(fit, tfr):
    TARGET.assign(note=["long " * 9000, *[""] * 39]).to_csv("target.csv", index=False)
    fit("source.csv", "target.csv", "--keep-columns")
    Path("run/predictions.csv").write_text("my notes")
    assert "32,767" in tfr("update", "run", "--out-format", "xlsx")
    assert [path.read_text() for path in Path("run/review/replaced").glob("*-predictions.csv")] == [
        "my notes"
    ]


def test_advice_on_a_file_of_answers_names_no_flag(fit, tfr):
    fit("source.csv", "target.csv")
    with pd.ExcelWriter("mine.xlsx") as book:
        for name in "AB":
            TARGET[["id", "label"]].to_excel(book, sheet_name=name, index=False)
    tfr("update", "run", "mine.xlsx", refused="several sheets: 'A', 'B'. Save that table alone")
