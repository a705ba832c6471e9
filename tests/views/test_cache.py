"""A document is embedded once, and no state of the cache changes an answer."""

import sqlite3
import subprocess
import sys
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests.fixtures.networks import write_network
from tests.fixtures.problems import documents
from tfr_dist import TFR, InputError, Review, TFRWarning, sweep
from tfr_dist.runtime.cluster import connect
from tfr_dist.views import cache
from tfr_dist.views.embedding import Embedding, EmbeddingEncoder
from tfr_dist.views.network import OnnxNetwork

TEXT = documents()
WRITER = """
import itertools, sys, time
from tfr_dist.views import cache
for turn in itertools.count():
    keys = [f"{sys.argv[1]} {turn} {row}" for row in range(50)]
    cache.keep({key: key.encode() * 200 for key in keys})
    print(turn, flush=True)
    time.sleep(0.005)
"""


@pytest.fixture
def embedded(monkeypatch):
    """The documents that reach a network, its own trials aside."""
    seen, embed = [], OnnxNetwork.embed

    def spy(self, texts):
        seen.extend(text for text in texts if text not in ("a", "a trial"))
        return embed(self, texts)

    monkeypatch.setattr(OnnxNetwork, "embed", spy)
    return seen


@pytest.fixture
def encoder(tmp_path):
    write_network(tmp_path / "net")
    return EmbeddingEncoder.of(Embedding(tmp_path / "net", excerpts=0))


def test_a_second_fit_and_a_prediction_embed_nothing(encoder, embedded):
    first = TFR(views={"e": encoder.view}).fit(*TEXT.training)
    assert sorted(embedded) == sorted({*TEXT.Xs, *TEXT.Xt})
    embedded.clear()
    second = TFR(views={"e": encoder.view}).fit(*TEXT.training)
    assert_array_equal(second.predict_proba(TEXT.Xt), first.predict_proba(TEXT.Xt))
    assert embedded == []


@pytest.mark.parametrize("settings", [{"prompt": "diary1 "}, {"pooling": "cls"}, {"max_tokens": 3}])
def test_another_recipe_has_vectors_of_its_own(settings, encoder):
    other = EmbeddingEncoder.of(Embedding(encoder.origin, **settings))
    assert (encoder.embed(TEXT.Xt) != other.embed(TEXT.Xt)).any(axis=1).all()


def test_switched_off_it_keeps_nothing_but_copies_are_embedded_once(
    encoder, embedded, cache_folder, monkeypatch
):
    monkeypatch.setenv("TFR_CACHE_SIZE", "0")
    for _ in range(2):
        rows = encoder.embed(["café1", "diary2", "café1"])
    assert embedded == ["café1", "diary2"] * 2
    assert_array_equal(rows[0], rows[2])
    assert list(cache_folder.iterdir()) == []


def test_the_oldest_entries_make_room(cache_folder, monkeypatch):
    monkeypatch.setenv("TFR_CACHE_SIZE", "500kB")
    for turn in range(10):
        cache.keep({f"{turn} {row}": bytes(1536) for row in range(100)})
        assert (cache_folder / cache.FILE).stat().st_size <= 500_000
    cache.keep({"huge": bytes(600_000)})
    assert list(cache.recall(["0 0", "6 0", "8 0", "9 99", "huge"])) == ["8 0", "9 99"]


@pytest.mark.parametrize("damage", ["a bit", "the header", "the end"])
def test_damage_is_noticed_and_mended(damage, encoder, embedded, cache_folder):
    expected = encoder.embed(TEXT.Xt)
    content = bytearray((cache_folder / cache.FILE).read_bytes())
    if damage == "the end":
        del content[20_000:]
    else:
        content[content.index(expected[3].tobytes()) if damage == "a bit" else 0] ^= 1
    (cache_folder / cache.FILE).write_bytes(content)
    assert_array_equal(encoder.embed(TEXT.Xt), expected)
    embedded.clear()
    assert_array_equal(encoder.embed(TEXT.Xt), expected)
    assert embedded == []


def test_a_folder_that_cannot_be_written_costs_only_time(encoder, tmp_path, monkeypatch):
    expected = encoder.embed(TEXT.Xt)
    monkeypatch.setenv("TFR_CACHE", str(tmp_path / "net/model.onnx/cache"))  # not even root can write there
    assert_array_equal(encoder.embed(TEXT.Xt), expected)


def test_a_locked_cache_is_waited_for_once(encoder, embedded, cache_folder, monkeypatch):
    monkeypatch.setattr(cache, "WAIT_SECONDS", 0.01)
    expected = encoder.embed(TEXT.Xt)
    with closing(sqlite3.connect(cache_folder / cache.FILE)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.warns(TFRWarning, match="stayed locked"):
            assert_array_equal(encoder.embed(TEXT.Xt), expected)
        monkeypatch.delattr(sqlite3, "connect")
        embedded.clear()
        encoder.embed([*TEXT.Xt, "café1"])
    assert embedded == ["café1"]


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Of a user who has named no cache."""
    monkeypatch.delenv("TFR_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def test_unasked_it_writes_a_built_network_and_no_vector(home):
    TFR().fit(*TEXT.training, report=False).predict(["garden1 diary2"])
    (file,) = filter(Path.is_file, home.rglob("*"))
    with closing(sqlite3.connect(file)) as database:
        ((graph,),) = database.execute("SELECT value FROM entries")
    assert b"input_ids" in graph


@pytest.mark.parametrize("has_workers", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_review_and_a_prediction_find_the_fits_vectors(has_workers, home, encoder, embedded):
    with connect(None, 1) if has_workers else nullcontext():
        model = TFR(views={"e": encoder.view}).fit(*TEXT.training, report=False)
    embedded.clear()
    Review(model, *TEXT.training)
    assert_array_equal(model.predict(TEXT.Xt), model.transduction_)
    assert embedded == []


def test_the_process_holds_only_the_latest_vectors(home, encoder, embedded, monkeypatch):
    monkeypatch.setattr(cache, "MOST_HELD_VECTORS", 2)
    for _ in range(2):
        encoder.embed(["café1", "café2", "café3"])
    assert embedded == ["café1", "café2", "café3", "café1"]


@pytest.mark.slow
def test_folds_and_later_fits_find_their_rows_in_the_store(encoder, embedded, tmp_path, monkeypatch):
    monkeypatch.setenv("TFR_CACHE_SIZE", "0")  # as if each task ran on another worker
    monkeypatch.setattr("tfr_dist.views.parts.DOCUMENTS_PER_TASK", 7)
    source, labels = [f"{text} {at}" for at, text in enumerate(TEXT.Xs)], TEXT.ys
    pd.DataFrame({"text": source, "label": labels}).to_csv(tmp_path / "source.csv", index=False)
    task = {"source": str(tmp_path / "source.csv"), "folds": 3, "embed": encoder.origin, "max_tokens": 13}
    sweep({"tasks": [task], "methods": {"none": {}}}, tmp_path / "run")
    assert sorted(embedded) == sorted(source)

    fit = partial(TFR(views={"e": encoder.view}, store=tmp_path / "store").fit, source, labels, TEXT.Xt)
    fit(sample_weight=np.arange(len(source)) % 5 > 0, report=False)
    embedded.clear()
    pieced = fit(report=False).target_proba_
    assert embedded == source[::5]
    assert_array_equal(pieced, TFR(views={"e": encoder.view}).fit(source, labels, TEXT.Xt).target_proba_)


def test_a_wrong_size_is_refused(encoder, monkeypatch):
    monkeypatch.setenv("TFR_CACHE_SIZE", "plenty")
    with pytest.raises(InputError, match="TFR_CACHE_SIZE"):
        encoder.embed(TEXT.Xt)


@pytest.mark.slow
def test_writers_may_run_together_and_be_killed():
    writers = {
        name: subprocess.Popen([sys.executable, "-c", WRITER, name], stdout=subprocess.PIPE) for name in "ab"
    }
    try:
        assert all(writer.stdout.readline() for _ in range(5) for writer in writers.values())
    finally:
        for writer in writers.values():
            writer.kill()
            writer.communicate()
    cache.keep({"after": b"after" * 200})
    keys = ["after", *(f"{name} {turn} {row}" for name in writers for turn in range(5) for row in range(50))]
    assert cache.recall(keys) == {key: key.encode() * 200 for key in keys}
