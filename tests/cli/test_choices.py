"""What `tfr fit` settles for itself, and the flags that settle it instead."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.fixtures.hub import using_cache
from tfr_dist import TFR, load, sweep
from tfr_dist.views.pretrained import ENGLISH


def views_of(run):
    return list(json.loads(Path(run, "summary.json").read_text())["views"])


@pytest.mark.slow
def test_the_default_says_what_it_chose_and_labels_as_python_does(tfr, tickets):
    output = " ".join(tfr("fit", *tickets, "--out", "run").split())
    assert views_of("run") == ["words", "characters", "embedding"]
    assert ENGLISH in output
    assert "Adapted" in output
    source, target = map(pd.read_csv, tickets)
    expected = TFR().fit(source.text, source.label, target.text).transduction_
    assert pd.read_csv("run/predictions.csv").prediction.tolist() == expected.tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "views"),
    [
        (["--no-embed"], ["words", "characters"]),
        (["--embed"], ["words", "characters", "embedding"]),
        (["--ngrams", 1], ["words"]),
        (["--kernels", "linear"], ["words"]),
        (["--method", "none"], ["words"]),
    ],
    ids=str,
)
def test_flags_decide_the_views(tfr, tickets, flags, views):
    tfr("fit", *tickets, "--out", "run", *flags)
    assert views_of("run") == views


@pytest.mark.slow
def test_each_text_column_gets_its_own_views(tfr, tickets):
    for name, path in zip(("source.csv", "target.csv"), tickets, strict=True):
        table = pd.read_csv(path)
        table.assign(subject=table.text.str[:30]).to_csv(name, index=False)
    tfr(
        "fit", "source.csv", "target.csv", "--out", "run", "--text", "subject", "--text", "text", "--no-embed"
    )
    assert views_of("run") == ["subject words", "subject characters", "text words", "text characters"]


@pytest.mark.slow
@pytest.mark.parametrize("adaptation", ["cautious", "strong"])
def test_the_adaptation_can_be_named(tfr, tickets, adaptation):
    tfr("fit", *tickets, "--out", "run", "--no-embed", "--adaptation", adaptation)
    assert load("run/model.tfr").adaptation_ == adaptation


@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "last_view"),
    [({}, "embedding"), ({"no_embed": True}, "characters"), ({"ngrams": 1}, "words")],
)
def test_a_sweep_reads_as_a_lone_fit_would(tickets, tmp_path, columns, last_view):
    task = {"source": str(tickets[0]), "target": str(tickets[1]), "test": str(tickets[1])}
    results = sweep({"tasks": [task], "columns": columns, "methods": {"tfr": {}}}, tmp_path / "run")
    assert results.test_accuracy.tolist() == results.target_accuracy.tolist()
    assert list(load(tmp_path / "run/chosen/task-1/model.tfr").views_)[-1] == last_view


@pytest.mark.slow
def test_empty_rows_and_an_empty_column_do_not_sway_the_choice(tfr, tickets, monkeypatch):
    monkeypatch.setattr("tfr_dist.problem.budget.ENCODER_TOKENS", 20_000)
    source, target = (pd.read_csv(path).assign(title="") for path in tickets)
    source.to_csv("source.csv", index=False)
    target.reindex(range(400)).assign(id=range(400)).to_csv("target.csv", index=False)
    tfr("fit", "source.csv", "target.csv", "--out", "run", "--text", "text", "--text", "title")
    assert views_of("run") == ["text words", "text characters", "text embedding"]


def test_without_the_hub_a_fit_stops_with_advice_that_works(tfr, tickets, tmp_path):
    with using_cache(tmp_path / "no models", offline=True):
        tfr("fit", *tickets, "--out", "run", refused="use --no-embed")
        assert not Path("run/predictions.csv").exists()
        tfr("fit", *tickets, "--out", "run", "--no-embed")
    assert views_of("run") == ["words", "characters"]


@pytest.mark.slow
def test_without_the_hub_the_demo_shows_that_flag(tfr, tmp_path):
    with using_cache(tmp_path / "no models", offline=True):
        assert tfr("demo").endswith("run-again --no-embed\n")
    assert "embedding" not in views_of("tfr-demo/run")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "numbers", "flags", "views"),
    [
        ("text", "amount", [], ["words", "characters", "embedding", "amount"]),
        ("body", "amount", ["--no-embed"], ["words", "characters", "amount"]),
        (
            "body",
            "embedding",
            ["--text", "body", "--embed"],
            ["words", "characters", "embedding", "embedding vectors"],
        ),
        ("body", "amount", ["--no-text"], ["amount"]),
    ],
    ids=str,
)
def test_a_column_of_numbers_takes_no_view_away(tfr, tickets, text, numbers, flags, views):
    for name, path in zip(("source.csv", "target.csv"), tickets, strict=True):
        table = pd.read_csv(path).rename(columns={"text": text})
        table.assign(**{numbers: np.random.default_rng(0).lognormal(5, 1, len(table))}).to_csv(
            name, index=False
        )
    tfr("fit", "source.csv", "target.csv", "--out", "run", "--vectors", numbers, *flags)
    assert views_of("run") == views
    tfr("predict", "run/model.tfr", "target.csv", "--out", "again.csv")
    assert pd.read_csv("again.csv").prediction.equals(pd.read_csv("run/predictions.csv").prediction)


@pytest.mark.slow
def test_nor_in_a_sweep_on_a_large_corpus(tickets, tmp_path, monkeypatch):
    monkeypatch.setattr("tfr_dist.problem.budget.ENCODER_TOKENS", 5000)
    task = {
        "source": str(tmp_path / "source.csv"),
        "target": str(tmp_path / "target.csv"),
        "vectors": "embedding",
    }
    for role, path in zip(("source", "target"), tickets, strict=True):
        pd.read_csv(path).assign(embedding=lambda table: table.index % 7).to_csv(task[role], index=False)
    sweep({"tasks": [task], "methods": {"tfr": {}}}, tmp_path / "run")
    model = load(tmp_path / "run/chosen/task-1/model.tfr")
    assert list(model.views_) == ["words", "embedding vectors"]
    assert list(model.predictor_.cascade.second.views) == [
        "words",
        "characters",
        "embedding",
        "embedding vectors",
    ]


def test_a_dry_run_says_what_would_be_read(tfr, tickets):
    assert ENGLISH in tfr("fit", *tickets, "--dry-run")
