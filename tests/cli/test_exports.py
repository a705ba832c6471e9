"""Exports as sources, targets and answers, and their forms of labels in Python."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.data.saved import archive, json_lines
from tests.support.tables import read_csv, read_summary
from tests.support.wider import TAGS, tagged, topics
from tfr_dist import InputError, TFRTagger, load
from tfr_dist.baselines import NoAdaptation

SOURCE, TARGET = topics(30, "mail", 0), topics(20, "chat", 1)
TAGGED, TO_TAG = tagged(60, "mail", 0), tagged(30, "chat", 1)
OTHER = {"billing": "delivery", "delivery": "billing"}


def flags(table):
    return table.label.str.get_dummies(";")[list(TAGS[::-1])]


@pytest.fixture
def fit(tfr):
    TARGET.to_csv("target.csv", index=False)

    def fit(*arguments, out="run", **expected):
        return tfr("fit", *arguments, "--method", "none", "--no-embed", "--out", out, **expected)

    return fit


def test_rejected_labels_are_counted_and_not_learned(fit):
    rejected = SOURCE.assign(label=SOURCE.label.map(OTHER), answer="reject")
    rows = pd.concat([rejected, rejected, SOURCE.assign(answer="accept")])
    rows.to_json("a.jsonl", orient="records", lines=True)
    said = fit("a.jsonl", "target.csv")
    assert "20 labelled rows: 100.0%" in said
    assert "left out: 60" in said
    rows[rows.label == "billing"].to_json("b.jsonl", orient="records", lines=True)
    fit("b.jsonl", "target.csv", out="other", refused="--label answer")


def doccano(answers):
    files = [
        [
            {**row, "label": [own] if own else []}
            for row, own in zip(SOURCE.to_dict("records"), labels, strict=True)
        ]
        for labels in answers
    ]
    Path("a.zip").write_bytes(archive({f"{at}.jsonl": json_lines(rows) for at, rows in enumerate(files)}))
    return "a.zip"


def by_rows(answers, annotator, **mark):
    rows = pd.concat(SOURCE.assign(label=own, **{annotator: at}, **mark) for at, own in enumerate(answers))
    rows[rows.label != ""].to_csv("a.csv", index=False)
    return "a.csv"


@pytest.mark.parametrize("task", ["classes", "tags"])
@pytest.mark.parametrize(
    "export",
    [
        doccano,
        lambda answers: by_rows(answers, "annotator", annotation_id=1),
        lambda answers: by_rows(answers, "_annotator_id", answer="accept"),
    ],
    ids=["doccano", "Label Studio", "Prodigy"],
)
def test_one_rule_for_annotators_with_a_row_each(fit, export, task):
    """Rows 0 and 1 are tied, the next ten have one answer, and the rest are two against one."""
    at, right = SOURCE.index, SOURCE.label
    wrong = right.map(OTHER).where((at < 2) | (at >= 12), "")
    said = fit(export([wrong, right, right.where(at >= 12, "")]), "target.csv", "--task", task)
    rows = read_summary("run")["rows"]
    assert (rows["source"], rows["source_without_label"]) == (28, 2)
    assert "commonest answer" in said
    assert read_csv("run/predictions.csv").prediction.tolist() == TARGET.label.tolist()


def test_prodigys_rejections_are_votes_and_answers_follow_the_same_rule(fit, tfr):
    verdicts = ["accept", "reject", "reject"], ["accept", "accept", "reject"]
    rows = (
        SOURCE.assign(_annotator_id=at, answer=np.where(SOURCE.index < 10, *own))
        for at, own in enumerate(zip(*verdicts, strict=True))
    )
    pd.concat(rows).to_json("a.jsonl", orient="records", lines=True)
    assert "'answer' is reject" in fit("a.jsonl", "target.csv")
    assert read_summary("run")["rows"]["source"] == 20
    answers = {"id": ["chat-0"] * 3 + ["chat-1"] * 2, "label": ["billing", "delivery"] * 2 + ["billing"]}
    pd.DataFrame(answers).assign(annotator=range(5), annotation_id=1).to_csv("mine.csv", index=False)
    tfr("update", "run", "mine.csv")
    assert read_csv("run/review/answers.csv")[["id", "label"]].to_numpy().tolist() == [["chat-0", "billing"]]


@pytest.mark.slow
def test_columns_of_tags_serve_as_source_target_and_answers(fit, tfr):
    for name, table in {"source": TAGGED, "target": TO_TAG}.items():
        table.to_csv(f"{name}.csv", index=False)
        table[["id", "text"]].join(flags(table)).to_csv(f"wide-{name}.csv", index=False)
    fit("source.csv", "target.csv", "--task", "tags", out="plain")
    repeated = [word for tag in TAGS for word in ("--label", tag)]
    said = fit("wide-source.csv", "wide-target.csv", "--task", "tags", *repeated)
    assert "not used" not in said
    assert read_csv("run/predictions.csv").equals(read_csv("plain/predictions.csv"))
    assert read_summary("run")["scores"] == read_summary("plain")["scores"]
    assert "on 30 labelled" in tfr("predict", "run/model.tfr", "wide-target.csv", "--out", "again.csv")
    Path("mine.csv").write_text(f"id,{','.join(TAGS)}\nchat-3,1,0,0,1\n")
    tfr("update", "run", "mine.csv")
    assert read_csv("run/predictions.csv").prediction[3] == "billing;urgent"
    fit("wide-source.csv", "target.csv", *repeated, out="x", refused="--task tags")
    fit("wide-source.csv", "target.csv", *repeated, "--task", "number", out="x", refused="one column")


def test_columns_of_tags_are_never_features(fit):
    pd.DataFrame({"size": np.arange(60.0)}).join(flags(TAGGED)).to_csv("a.csv", index=False)
    fit("a.csv", "a.csv", "--task", "tags", "--label", ",".join(TAGS))
    assert read_summary("run")["features"] == 1


def test_an_unread_row_is_neither_learned_nor_scored(fit, tfr):
    for name, table in {"source": TAGGED, "target": TO_TAG}.items():
        records = [
            {"fields": {"text": text}, "responses": {"tags": [{"value": label.split(";")}] * (at >= 10)}}
            for at, (text, label) in enumerate(zip(table.text, table.label, strict=True))
        ]
        Path(f"{name}.json").write_text(json.dumps(records))
    said = fit("source.json", "target.json", "--task", "tags")
    assert "left out: 10" in said
    assert "on 20 labelled" in said
    assert "on 20 labelled" in tfr("predict", "run/model.tfr", "target.json", "--out", "again.csv")


def test_tags_in_angle_brackets_are_pointed_out(fit):
    TAGGED.assign(label="<" + TAGGED.label.str.replace(";", "><") + ">").to_csv("a.csv", index=False)
    assert "use --task tags" in fit("a.csv", "target.csv")


@pytest.mark.parametrize("end", ["Yhteensä,,30", "1,Yhteensä,30", "Keskiarvo,,3.5\n,,Total: 30\nA note,,"])
def test_a_total_is_no_class(fit, end):
    Path("a.csv").write_text(SOURCE.to_csv(index=False) + end)
    assert "is a total" in fit("a.csv", "target.csv")
    assert read_summary("run")["classes"] == ["billing", "delivery"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit a b --out c --id x --id=y", "--id takes one value"),
        ("fit a b --out c --embed --embed x", "--embed takes one value"),
        ("submit --scheduler x predict a b --out c --out d", "--out takes one value"),
        ("audit run --rows 5 --rows 6", "--rows takes one value"),
        ("fit a b --out c --set alpha=1 --set alpha=2", "alpha is set twice"),
    ],
)
def test_a_flag_given_twice_is_refused(tfr, command, cause):
    tfr(*command.split(), refused=cause)


def tagger(y, **options):
    return TFRTagger(embed=False, adaptation="none").fit(TAGGED.text, y, TO_TAG.text, **options)


@pytest.mark.slow
def test_python_takes_tags_in_the_same_forms():
    lists, expected = (
        [own.split(";") if own else [] for own in TAGGED.label],
        tagger(TAGGED.label, report=False),
    )
    spread = pd.DataFrame([dict(enumerate(own)) for own in lists])
    for y in (list(map(str, lists)), flags(TAGGED).to_dict("records"), spread):
        assert tagger(y, report=False).transduction_.tolist() == expected.transduction_.tolist()
    assert tagger([None, *flags(TAGGED).to_numpy().tolist()[1:]], report=False).classes_.tolist() == list(
        "0123"
    )


def test_a_frame_of_flags_keeps_its_names(tmp_path):
    model = tagger(flags(TAGGED), checked={0: [1, 0, 0, 1], 1: "['fault']"})
    assert model.transduction_[:2].tolist() == [[1, 0, 0, 1], [0, 1, 0, 0]]
    model.save(tmp_path / "model.tfr")
    again, truth = load(tmp_path / "model.tfr"), flags(TO_TAG)
    assert again.classes_.tolist() == list(truth)
    assert (again.predict(TO_TAG.text) == truth).mean(axis=None) > 0.85
    assert tagger(pa.Table.from_pandas(flags(TAGGED)), report=False).classes_.tolist() == list(truth)
    forms = truth, truth[list(TAGS)], truth.to_numpy(), TO_TAG.label
    assert len({again.score(TO_TAG.text, y) for y in forms}) == 1
    assert len({model.summary(y)["scores"]["adapted"]["micro_f1"] for y in forms}) == 1


@pytest.mark.slow
def test_hugging_face_datasets_agree_by_name(fit):
    import datasets

    def dataset(table, names):
        codes = datasets.Dataset.from_dict(
            {"text": list(table.text), "label": list(map(names.index, table.label))}
        )
        return codes.cast_column("label", datasets.ClassLabel(names=names))

    source, target = dataset(SOURCE, list(OTHER)).shuffle(0), dataset(TARGET, list(OTHER)[::-1])
    for rows in (lambda own: own, lambda own: own["text"]):
        model = NoAdaptation().fit(rows(source), source["label"], rows(target))
        assert model.transduction_.tolist() == TARGET.label.tolist()
        assert model.score(rows(target), target["label"]) == 1
    with pytest.raises(InputError, match="splits: 'test'"):
        model.predict(datasets.DatasetDict(test=target))
    source.save_to_disk("source")
    target.to_parquet("target.parquet")
    assert "20 labelled rows: 100.0%" in fit("source", "target.parquet")
