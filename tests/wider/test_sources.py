"""Several sources."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tests.support.tables import read_csv, read_summary
from tests.support.wider import rated, tagged, topics
from tfr_dist import TFR, TFRRegressor, TFRTagger, TFRWarning, load, sweep
from tfr_dist.labels.spelling import loosely, reconcile

TARGET = topics(80, "chat", 9)
SWAP = {"billing": "delivery", "delivery": "billing"}


def shuffled(table):
    return table.assign(label=np.random.default_rng(0).permutation(table.label))


def fit(*sources, kind=TFR, target=TARGET):
    rows = pd.concat([*sources, target])
    domains = np.repeat([*range(1, len(sources) + 1), -1], [*map(len, sources), len(target)])
    return kind(embed=False).fit(rows.text, rows.label, sample_domain=domains, report=False)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "make"), [(TFR, topics), (TFRTagger, tagged), (TFRRegressor, rated)])
def test_a_source_with_shuffled_labels_is_named_and_changes_nothing(kind, make):
    good, target = make(150, "mail", 0), make(80, "chat", 9)
    with pytest.warns(TFRWarning, match="domain 1 was left out"):
        model = fit(shuffled(make(300, "web", 1)), good, kind=kind, target=target)
    assert [source["used"] for source in model.sources_] == [False, True]
    assert_array_equal(model.target_confidence_, fit(good, kind=kind, target=target).target_confidence_)


def test_sound_sources_are_pooled_however_small_or_one_sided():
    sources = (
        topics(100, "mail", 0),
        topics(5, "web", 1),
        topics(60, "app", 2, ["billing"]),
        topics(60, "fax", 3, ["fault", "other"]),
    )
    with pytest.warns(TFRWarning, match="domain 4 and domain 1 have no label in common"):
        model = fit(*sources)
    assert all(source["used"] for source in model.sources_)
    assert model.sources_[0]["consistency"] > 0.8


def test_the_classes_of_a_source_that_is_left_out_go_with_it():
    days = topics(200, "web", 1).assign(label=np.random.default_rng(0).choice(["Mon", "Tue"], 200))
    with pytest.warns(TFRWarning, match="domain 2 was left out"):
        assert fit(topics(150, "mail", 0), days).classes_.tolist() == ["billing", "delivery"]


def test_sources_on_different_scales_are_pointed_out():
    other = rated(100, "web", 1)
    with pytest.warns(TFRWarning, match="different scales: 20 to 100 and 1 to 5"):
        fit(
            rated(150, "mail", 0),
            other.assign(label=20 * other.label),
            kind=TFRRegressor,
            target=rated(50, "chat", 2),
        )


def test_lists_of_tags_are_spelled_alike_too():
    sources = [
        own.assign(label=own.label.str.split(";")) for own in (tagged(100, "mail", 0), tagged(100, "web", 1))
    ]
    sources[1]["label"] = [[tag.upper() for tag in own] for own in sources[1].label]
    with pytest.warns(TFRWarning, match="So do 3 more"):
        assert len(fit(*sources, kind=TFRTagger).classes_) == 4


@pytest.mark.slow
def test_swapped_labels_are_outvoted_or_else_pointed_out():
    first, second, third = (topics(100, name, seed) for seed, name in enumerate(("mail", "web", "app")))
    third = third.assign(label=third.label.map(SWAP))
    with pytest.warns(TFRWarning, match="domain 3 was left out.*swapped"):
        assert (fit(first, second, third).transduction_ == TARGET.label).all()
    with pytest.warns(TFRWarning) as notes:
        fit(first, third)
    assert any("opposite ways" in str(note.message) for note in notes)


@pytest.mark.slow
def test_files_may_differ_in_format_and_spelling_and_each_is_reported(tfr):
    topics(100, "mail", 0).to_csv("mail.csv", index=False)
    web = topics(100, "web", 1)
    web.assign(label=web.label.str.title()).rename(columns=str.upper).to_parquet("web.parquet")
    shuffled(topics(100, "app", 2)).to_json("app.jsonl", orient="records", lines=True)
    TARGET.to_csv("target.csv", index=False)
    sources = ["mail.csv", "web.parquet", "app.jsonl"]
    said = tfr("fit", *sources, "target.csv", "--out", "run", "--no-embed")
    assert "'Billing', and mail.csv 'billing'. They count as one" in said
    summary = read_summary("run")
    assert summary["classes"] == ["billing", "delivery"]
    assert [(own["name"], own["used"]) for own in summary["sources"]] == list(
        zip(sources, (True, True, False), strict=True)
    )
    with open("run/report.html") as page:
        assert "app.jsonl was left out" in page.read()
    assert (read_csv("run/predictions.csv").prediction == TARGET.label).all()
    tfr("update", "run", *(word for name in sources for word in ("--source", name)), "--target", "target.csv")
    with pytest.warns(TFRWarning) as notes:
        sweep({"tasks": [{"source": sources, "target": "target.csv", "no_embed": True}]}, "sweep")
    assert any("app.jsonl was left out" in str(note.message) for note in notes)
    tfr("fit", "mail.csv", "./mail.csv", "target.csv", "--out", "twice", refused="named twice")


def test_a_near_spelling_in_another_file_is_pointed_out():
    files = [
        ("a", np.array(["shipping", "level 1"], object)),
        ("b", np.array(["shiping", "level 2"], object)),
    ]
    spellings, (note,) = reconcile(files)
    assert "'shiping', and a 'shipping'. They count as two" in note
    assert spellings[1] == {"shiping": "shiping", "level 2": "level 2"}


@given(
    st.lists(st.text("abcé", min_size=1, max_size=6), min_size=1, max_size=5, unique=True),
    st.sampled_from([str.upper, str.title]),
)
def test_another_letter_case_in_a_later_file_adds_no_label(names, change):
    spellings, _ = reconcile(
        [("a", np.array(names, object)), ("b", np.array(list(map(change, names)), object))]
    )
    assert spellings[1] == {change(name): name for name in names}


@pytest.mark.parametrize(("one", "other"), [("-1", "1"), ("A-", "A"), ("1-2 days", "12 days")])
def test_a_dash_that_means_something_stays(one, other):
    assert loosely(one) != loosely(other)


@pytest.mark.slow
def test_a_source_that_is_left_out_has_no_say_in_how_documents_are_read(tfr):
    """Short documents would bring in characters, and shuffled labels word pairs."""
    good, target = (
        own.assign(text=(own.text + " ") * 12) for own in (topics(150, "mail", 0), topics(80, "chat", 9))
    )
    junk = shuffled(topics(400, "web", 1))
    with pytest.warns(TFRWarning, match="domain 1 was left out"):
        assert fit(junk, good, target=target).views_ == fit(good, target=target).views_
    for name, table in {"good": good, "junk": junk, "target": target}.items():
        table.to_csv(f"{name}.csv", index=False)
    for name, sources in {"alone": ["good.csv"], "both": ["junk.csv", "good.csv"]}.items():
        tfr("fit", *sources, "target.csv", "--out", name, "--no-embed")
        with warnings.catch_warnings(action="ignore", category=TFRWarning):
            task = {"source": sources, "target": "target.csv", "no_embed": True}
            sweep({"tasks": [task]}, f"swept-{name}")
    for model in ("{}/model.tfr", "swept-{}/chosen/task-1/model.tfr"):
        assert load(model.format("both")).predictor_.views == load(model.format("alone")).predictor_.views


def test_a_dry_run_says_which_source_is_left_out_in_the_commands_words(tfr):
    tables = topics(80, "mail", 0), topics(80, "web", 1), shuffled(topics(80, "app", 2)), TARGET
    for name, table in zip(names := ("a.csv", "b.csv", "c.csv", "target.csv"), tables, strict=True):
        Path(name).write_text("Export of March\n" + table.to_csv(index=False))
    printed = tfr("fit", *names, "--no-embed", "--dry-run")
    assert "160 source rows" in printed
    assert "c.csv was left out" in printed
    assert "--header-row" in printed
