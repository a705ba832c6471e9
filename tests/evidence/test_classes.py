"""Classes by their descriptions, a class for the rest, and changes to the labels."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.fixtures.commands import attempt
from tests.support.evidence import FIT, INPUTS, SOURCE, TARGET, TRUTH
from tests.support.reviews import labels_in, write_answers
from tests.support.tables import read_csv
from tfr_dist import TFR, InputError, Review, TFRRegressor, TFRTagger, load, open_run
from tfr_dist.baselines import TCA
from tfr_dist.runs.page.desk import Desk

WORDS = {
    "billing": "invoice refund charge payment receipt overpaid",
    "delivery": "parcel courier tracking van doorstep postage",
    "fault": "broken crash error glitch frozen defect",
}
# Half of each class's words. The documents must teach one another the rest.
DESCRIPTIONS = {name: " ".join(own.split()[:3]) for name, own in WORDS.items()}
STRANGE = "weather holiday football recipe poem guitar garden mountain"


def written(count, seed, words=WORDS):
    random = np.random.default_rng(seed)
    labels = random.choice(list(words), count)
    texts = [
        " ".join([*random.choice(words[label].split(), 3), *(f"w{at}" for at in random.integers(40, size=3))])
        for label in labels
    ]
    return pd.DataFrame({"text": texts, "label": labels})


ROWS, LATER = written(300, 0), written(60, 1)


@pytest.mark.parametrize("form", ["tiles", "landmarks"])
def test_descriptions_stand_in_for_a_source(form):
    model = TFR(embed=False, form=form).fit(ROWS.text, classes=DESCRIPTIONS)
    assert (model.transduction_ == ROWS.label).mean() > 0.95
    assert model.score(LATER.text, LATER.label) > 0.95
    summary = model.summary()
    assert (summary["rows"]["source"], summary["estimates"]["accuracy"]["value"]) == (0, None)
    assert_allclose(Review(model, ROWS.text).predictions().filter(like="p_"), model.target_proba_, atol=1e-4)


@pytest.mark.parametrize("count", [1, 3])
def test_a_few_documents_of_one_class_keep_it(count):
    texts = ["my invoice needs a refund", "refund this charge", "charge on invoice"][:count]
    assert set(TFR(embed=False).fit(texts, classes=DESCRIPTIONS).transduction_) == {"billing"}


def test_a_class_may_have_a_description_and_no_rows():
    source = written(120, 2).query("label != 'fault'")
    model = TFR(embed=False).fit(
        source.text, source.label, ROWS.text, classes={"Billing": "", **{"fault": WORDS["fault"]}}
    )
    assert model.classes_.tolist() == list(WORDS)
    assert (model.transduction_ == ROWS.label).mean() > 0.9
    assert model.summary()["source_shares"]["fault"] == 0
    assert model.summary()["rows"]["source"] == len(source)


def test_descriptions_do_not_overrule_a_source_with_many_rows():
    source, swapped = written(300, 2), dict(zip(WORDS, np.roll([*WORDS.values()], 1), strict=True))
    model = TFR(embed=False).fit(source.text, source.label, ROWS.text, classes=swapped)
    assert (model.transduction_ == ROWS.label).mean() > 0.98


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "label,description\n" + "".join(f"{name},{own}\n" for name, own in DESCRIPTIONS.items()),
        "\ufeffDescription;LABEL\r\n\r\n"
        + "".join(f"{own}; {name}\r\n;\r\n" for name, own in DESCRIPTIONS.items()),
    ],
)
def test_a_run_from_a_file_of_classes_is_reviewed_repaired_and_applied(tfr, text):
    Path("classes.csv").write_text(text, "utf-8")
    ROWS.rename(columns={"text": "Body"}).to_csv("rows.tsv", sep="\t", index=False)
    tfr("fit", "rows.tsv", "--classes", "classes.csv", "--text", "Body", "--no-embed", "--out", "run")
    assert (labels_in("run").to_numpy() == ROWS.label).mean() > 0.95
    before = Path("run/predictions.csv").read_text()
    Path("run/review/start.npz").unlink()
    tfr("update", "run", "--target", "rows.tsv")
    assert labels_in("run").tolist() == [line.split(",")[1].strip('"') for line in before.splitlines()[1:]]
    assert "(classes)" in tfr("explain", "run", "0")
    assert load("run/model.tfr").predict(["the courier lost my parcel"]).tolist() == ["delivery"]
    assert "no labelled source" in attempt("doubts run").output


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name\nbilling\nfault\n", "no column 'label'"),
        ("label,meaning\na,b\nc,d\n", "none named 'description'"),
        ("label\nbilling\nBilling\n", "twice"),
        ("label\nbilling\n", "at least two classes"),
        ("label,description\na,b\n,c\n", "without a label"),
    ],
)
def test_a_bad_file_of_classes_is_refused(text, message):
    Path("classes.csv").write_text(text)
    assert message in attempt("fit target.csv --classes classes.csv --no-embed --out run").output
    assert not Path("run").exists()


def test_what_cannot_use_descriptions_says_so():
    with pytest.raises(InputError, match="Only the default method"):
        TCA().fit(ROWS.text, classes=DESCRIPTIONS)
    with pytest.raises(InputError, match="only with documents"):
        TFR().fit(np.eye(4), classes=DESCRIPTIONS)
    with pytest.raises(InputError, match="one class a row"):
        TFRTagger().fit(ROWS.text, classes=DESCRIPTIONS)
    assert "--classes or --opinions" in attempt("fit target.csv --out run").output


@pytest.mark.slow
@pytest.mark.parametrize("examples", [0, 6])
def test_documents_that_fit_no_class_get_the_other_one(tfr, examples):
    source = pd.concat([written(150, 2), written(examples, 3, {"none": "hello thanks bye"})])
    target = written(400, 4, WORDS | {"none": STRANGE})
    source.to_csv("source.csv", index=False)
    target.to_csv("target.csv", index=False)
    tfr(*FIT, "--other", "none")
    review = open_run("run")
    for _ in range(2):
        review.answer({row: target.label[row].upper() for row in review.to_check().id[:20]})
    review.answer(target.label[review.audit(100).id])
    summary = review.update(precision=0.8)
    assert (labels_in("run").to_numpy() == target.label).mean() > 0.95
    share = summary["estimates"]["shares"]["none"]
    assert share["low"] <= (target.label == "none").mean() <= share["high"]
    assert "none" in set(read_csv("run/predictions.csv").query("route == 'auto'").prediction)
    assert load("run/model.tfr").predict(["guitar poem recipe", "invoice refund"]).tolist() == [
        "none",
        "billing",
    ]
    desk = Desk(review)
    assert dict(desk.classes())["none"] == "."
    desk.close()


@pytest.mark.parametrize("strange", [0, 3])
def test_answers_move_the_threshold_either_way(strange):
    """The strange documents have no word in common, so only the threshold can find them."""
    source, target = written(40, 2), written(300, 4)
    is_strange = np.arange(300) % 5 < strange
    target.loc[is_strange, "text"] = [
        f"w{at % 40} w{at % 37} w{at % 23}" for at in np.flatnonzero(is_strange)
    ]
    target.loc[is_strange, "label"] = "rest"
    inputs = source.text, source.label, target.text
    review = Review(TFR(embed=False).fit(*inputs, other="rest"), *inputs)
    for _ in range(3):
        review.answer(target.label[review.to_check().id[:20]])
    assert (review.predictions().prediction == target.label).mean() > 0.93


@pytest.mark.slow
def test_map_and_drop_give_what_an_edited_source_would(tfr):
    edited = SOURCE.assign(label=SOURCE.label.replace({"fault": "delivery"}))
    extra = pd.DataFrame({"id": ["x"], "text": ["unread"], "label": ["spam"]})
    pd.concat([SOURCE, extra]).to_csv("source.csv", index=False)
    tfr(*FIT, "--map", "Fault=delivery", "--drop", "spam")
    expected = TFR(embed=False).fit(edited.text, edited.label, TARGET.text)
    assert labels_in("run").tolist() == expected.transduction_.tolist()
    right = np.mean(expected.transduction_ == TRUTH.replace({"fault": "delivery"}))
    summary = json.loads(Path("run/summary.json").read_text())
    assert (summary["scores"]["adapted"]["accuracy"], summary["warnings"]) == (pytest.approx(right), [])
    assert f"{right:.1%}" in tfr("predict", "run/model.tfr", "target.csv", "--out", "again.csv")
    write_answers("answers.csv", {"chat-0": "fault"})
    write_answers("old.csv", {"chat-1": "fault", "chat-2": "spam"})
    summary = open_run("run").update("answers.csv", opinions=["old.csv"])
    assert (summary["classes"], labels_in("run")["chat-0"]) == (["billing", "delivery"], "delivery")
    assert summary["estimates"]["opinions"]["old.csv"]["rows"] == 1


@pytest.mark.slow
def test_labels_swap_and_tags_and_numbers_are_renamed_too():
    plain = TFR(embed=False).fit(*INPUTS)
    swap = {"billing": "fault", "fault": "billing"}
    swapped = TFR(embed=False).fit(*INPUTS, map=swap, sample_weight=np.ones(len(SOURCE)))
    assert swapped.transduction_.tolist() == [swap.get(own, own) for own in plain.transduction_]
    assert swapped.score(INPUTS[2], TRUTH) == plain.score(INPUTS[2], TRUTH)
    tagger = TFRTagger(embed=False).fit(
        ROWS.text, ROWS.label + ";open", LATER.text, map={"fault": "bug"}, drop="open"
    )
    assert tagger.classes_.tolist() == ["billing", "bug", "delivery"]
    numbers = TFRRegressor(embed=False).fit(
        ROWS.text, ROWS.label, LATER.text, map=dict(zip(WORDS, (1, 2, 3), strict=True))
    )
    assert numbers.transduction_[LATER.label == "fault"].mean() > 2.5


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--map biling=money", "Did you mean 'billing'?"),
        ("--drop nothing", "--drop names the label 'nothing'"),
        ("--map billing", "OLD=NEW"),
        ("--map billing=a --map billing=b", "two new names"),
        ("--map billing=a --drop billing", "both --map and --drop"),
        ("--drop billing --drop fault", "only one class"),
    ],
)
def test_a_change_that_cannot_be_meant_is_refused(flags, message):
    assert message in attempt(" ".join([*FIT, flags])).output


def flipped(rows, seed=0):
    is_flipped = np.random.default_rng(seed).random(len(rows)) < 0.1
    return rows.assign(
        label=rows.label.where(
            ~is_flipped, rows.label.map(dict(zip(WORDS, np.roll([*WORDS], 1), strict=True)))
        )
    )


def test_doubts_name_the_flipped_rows_by_their_ids_and_files(tfr):
    true = written(300, 5).assign(id=lambda rows: [f"=t{at}" for at in rows.index])
    given = flipped(true)
    given.loc[0, "label"] = None
    given[:150].to_csv("one.csv", index=False)
    given[150:].drop(columns="id").to_csv("two.csv", index=False)
    LATER.to_csv("target.csv", index=False)
    tfr("fit", "one.csv", "two.csv", "target.csv", "--no-embed", "--out", "run")
    tfr("doubts", "run")
    found, wrong = read_csv("run/doubts.csv"), true[(given.label != true.label) & given.label.notna()]
    assert list(found.columns[:3]) == ["id", "label", "suggested"]
    expected = {(f"'{row.id}" if at < 150 else str(at - 150), row.label) for at, row in wrong.iterrows()}
    assert set(zip(found.id, found.suggested[: len(expected)], strict=False)) == expected
    assert found.file.str.endswith("one.csv").tolist() == found.id.str.startswith("'").tolist()


def test_a_copy_with_the_odd_label_is_doubted_and_a_large_source_is_judged_in_parts(monkeypatch):
    monkeypatch.setattr("tfr_dist.review.doubts.MOST_ROWS_TOGETHER", 110)
    rows = pd.concat(
        [ROWS, ROWS[:1], ROWS[:1].assign(label=next(own for own in WORDS if own != ROWS.label[0]))]
    )
    inputs = rows.text.tolist(), rows.label.tolist(), LATER.text
    found = Review(TFR(embed=False).fit(*inputs), *inputs).doubts()
    assert (found.id.tolist(), found.suggested.tolist()) == ([301], [ROWS.label[0]])


@pytest.mark.parametrize("kind", [TFRTagger, TFRRegressor])
def test_tags_and_numbers_are_doubted_too(kind):
    labels = ROWS.label.map({"billing": "1", "delivery": "3", "fault": "5"})
    row = labels.tolist().index("1")
    labels[row] = "5"
    inputs = ROWS.text, labels, LATER.text
    first = Review(kind(embed=False).fit(*inputs), *inputs).doubts().iloc[0]
    assert (first.id, float(first.suggested)) == (row, 1)


def test_a_new_name_that_spells_a_class_merges_with_it():
    assert TFR(embed=False).fit(*INPUTS, map={"fault": "Billing"}).classes_.tolist() == [
        "billing",
        "delivery",
    ]


@pytest.mark.slow
def test_a_model_without_calibration_gives_the_other_class_few_rows():
    named = TFR(embed=False).fit(ROWS.text, classes=DESCRIPTIONS, other="none")
    for model in (named, TFR(embed=False).fit(*INPUTS, other="none").unadapted_):
        assert np.mean(model.transduction_ == "none") == pytest.approx(0.1, abs=0.02)
