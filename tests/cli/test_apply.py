from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.tables import read_csv
from tfr_dist import TFR, load


@pytest.fixture(scope="module")
def model(tickets, tmp_path_factory):
    source, target = map(read_csv, tickets)
    path = tmp_path_factory.mktemp("model") / "model.tfr"
    TFR().fit(source.text, source.label, target.text).save(path)
    return path


@pytest.mark.slow
def test_many_batches_keep_their_order(tfr, tickets, model):
    target = read_csv(tickets[1])
    order = np.random.default_rng(0).integers(len(target), size=42_000)
    target[["text"]].iloc[order].rename(columns={"text": "body"}).to_parquet("many.parquet", index=False)
    tfr("predict", model, "many.parquet", "--text", "body", "--out", "out.parquet")
    written = pd.read_parquet("out.parquet")
    assert written.id.tolist() == list(range(len(order)))
    assert written.prediction.tolist() == load(model).predict(target.text)[order].tolist()


def test_transform_writes_the_librarys_features(tfr, tickets, model):
    tfr("transform", model, tickets[1], "--out", "features.csv")
    written = pd.read_csv("features.csv", index_col="id")
    np.testing.assert_allclose(written, load(model).transform(read_csv(tickets[1])), atol=1e-9)


def test_no_rows_give_only_a_header(tfr, model):
    Path("none.csv").write_text("id,text\n")
    tfr("predict", model, "none.csv", "--out", "out.csv")
    assert Path("out.csv").read_text() == "id,prediction,confidence,p_billing,p_delivery,p_fault\n"


def test_empty_documents_are_counted(tfr, model):
    Path("odd.csv").write_text("id,text\n1,\n2, \n3,refund\n")
    assert "no known word: 2" in tfr("predict", model, "odd.csv", "--out", "out.csv")
    assert np.isfinite(pd.read_csv("out.csv").confidence).all()


def test_an_existing_output_is_left_alone(tfr, tickets, model):
    Path("out.csv").write_text("mine")
    tfr("predict", model, tickets[1], "--out", "out.csv", refused="already exists")
    assert Path("out.csv").read_text() == "mine"


def test_a_damaged_or_missing_model_is_named(tfr, tickets, model):
    Path("cut.tfr").write_bytes(model.read_bytes()[:500])
    tfr("predict", "cut.tfr", tickets[1], "--out", "out.csv", refused="cut.tfr is damaged")
    tfr("predict", model.parent, tickets[1], "--out", "out.csv", refused="Did you mean")
    assert not Path("out.csv").exists()


def test_labels_in_another_case_are_scored_and_placeholders_are_not(tfr, tickets, model):
    target = read_csv(tickets[1])
    target.assign(label=target.label.str.upper()).to_csv("upper.csv", index=False)
    target.assign(label=-1).to_csv("blind.csv", index=False)
    for command in (("predict", model), ("fit", "--method", "none", tickets[0])):
        said = tfr(*command, "upper.csv", "--out", f"{command[0]}-upper.csv")
        assert "Accuracy on 150" in said
        assert "Warning" not in said
        said = tfr(*command, "blind.csv", "--out", f"{command[0]}-blind.csv")
        assert "such as '-1', but none is a class" in said
        assert "Accuracy on" not in said


@pytest.mark.slow
def test_a_files_labels_match_classes_that_are_numbers(tfr, tickets):
    source, target = map(read_csv, tickets)
    codes = {"billing": 3, "delivery": 5, "fault": 7}
    model = TFR().fit(source.text, source.label.map(codes), target.text)
    model.save("model.tfr")
    target.assign(label=target.label.map(codes)).to_csv("target.csv", index=False)
    printed = tfr("predict", "model.tfr", "target.csv", "--out", "out.csv")
    assert f"150 labelled rows: {model.score(target.text, target.label.map(codes)):.1%}" in printed
    assert "Warning" not in printed
