"""Dask collections and zarr arrays give the answers of the same rows in memory, and stay lazy."""

import os
import pickle
import subprocess
import sys

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests.fixtures.problems import blobs, documents
from tfr_dist import TFR, InputError
from tfr_dist.data import memory

METHODS = ["predict", "predict_proba", "decision_function", "transform"]
TEXT = documents()
NUMBERS = blobs()
Xs, ys, Xt = NUMBERS.training


def fit(*arguments, **keywords):
    return TFR(random_state=0).fit(*arguments, **keywords)


@pytest.fixture(scope="module")
def text_model():
    return fit(*TEXT.training)


@pytest.fixture(scope="module")
def number_model():
    return fit(Xs, ys, Xt)


def assert_same_answers(model, rows, reference, rows_in_memory):
    for method in METHODS:
        answer, expected = getattr(model, method)(rows), getattr(reference, method)(rows_in_memory)
        assert isinstance(answer, da.Array)
        assert (answer.dtype, answer.shape[1:]) == (expected.dtype, expected.shape[1:])
        if method == "predict":
            assert_array_equal(answer.compute(), expected)
        else:
            assert_allclose(answer.compute(), expected, atol=1e-4)


def series(values):
    return dd.from_pandas(pd.Series(values), npartitions=3)


def frame_with_empty_partitions(texts):
    frame = pd.DataFrame({"Text": texts, "year": 2015})
    parts = [frame[:0], frame[:7], frame[:0], frame[7:]]
    return dd.from_delayed([dask.delayed(part) for part in parts], meta=frame[:0])


def zarr_text(texts):
    array = zarr.create_array({}, shape=(len(texts),), chunks=(16,), dtype=str)
    array[:] = np.array(texts, dtype="T")
    return array


def unknown_heights(matrix):
    padded = da.from_array(np.vstack([np.full((17, matrix.shape[1]), np.nan), matrix]), chunks=(17, 2))
    return padded[~da.isnan(padded[:, 0])]


def frame_of_lists(matrix):
    frame = pd.DataFrame({"embedding": list(matrix)})
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed([dask.delayed(frame[:0]), dask.delayed(frame)], meta=frame[:0])


TEXT_FORMS = {
    "series": series,
    "frame": frame_with_empty_partitions,
    "strings": lambda texts: da.from_array(np.array(texts), chunks=16),
    "objects": lambda texts: da.from_array(np.array(texts, dtype=object), chunks=16),
    "zarr": zarr_text,
}
NUMBER_FORMS = {
    "grid": lambda matrix: da.from_array(matrix, chunks=(17, 2)),
    "empty chunk": lambda matrix: da.from_array(matrix, chunks=((5, 0, len(matrix) - 5), -1)),
    "sparse": lambda matrix: da.from_array(matrix, chunks=(17, 2)).map_blocks(sparse.csr_array),
    "coo": lambda matrix: da.from_array(matrix, chunks=(17, -1)).map_blocks(sparse.coo_matrix),
    "unknown heights": unknown_heights,
    "frame": lambda matrix: dd.from_pandas(pd.DataFrame(matrix), npartitions=3),
    "lists": frame_of_lists,
    "zarr": lambda matrix: zarr.create_array({}, data=matrix, chunks=(17, 2)),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", TEXT_FORMS.values(), ids=TEXT_FORMS)
def test_lazy_text(form, text_model):
    model = fit(form(TEXT.Xs), series(TEXT.ys), form(TEXT.Xt))
    assert_array_equal(model.classes_, text_model.classes_)
    assert_allclose(model.predict_proba(TEXT.Xt), text_model.predict_proba(TEXT.Xt), atol=1e-4)
    assert_same_answers(text_model, form(TEXT.Xt), text_model, TEXT.Xt)


@pytest.mark.slow
@pytest.mark.parametrize("form", NUMBER_FORMS.values(), ids=NUMBER_FORMS)
def test_lazy_numbers(form, number_model):
    assert_same_answers(fit(form(Xs), da.from_array(ys, chunks=9), form(Xt)), form(Xt), number_model, Xt)


def test_lazy_sample_domain(number_model):
    X, y, domain = (da.from_array(values, chunks=23) for values in NUMBERS.stacked())
    assert_same_answers(fit(X, y, sample_domain=domain), X, number_model, X.compute())


def test_known_heights_are_kept(number_model):
    rows = NUMBER_FORMS["grid"](Xt)
    assert number_model.transform(rows).chunks[0] == rows.chunks[0]


def test_no_rows(number_model):
    rows = da.from_array(Xt[:0])
    assert number_model.predict(rows).compute().shape == (0,)
    with pytest.raises(InputError, match="Xt has no rows"):
        fit(Xs, ys, rows)


@pytest.mark.parametrize(
    "form", [da.from_array, lambda X, chunks: zarr.create_array({}, data=X, chunks=chunks)]
)
def test_whole_columns_are_not_joined_into_the_whole_matrix(form, monkeypatch):
    monkeypatch.setattr(memory, "PARTITION_BYTES", Xt[:10].size * 8)
    parts = [part.value.compute() for part in memory.partitions_of(form(Xt, chunks=(len(Xt), 1)))]
    assert max(map(len, parts)) == 10
    assert_array_equal(np.vstack(parts), Xt)


@pytest.mark.parametrize("method", METHODS)
def test_answers_compute_nothing(method, text_model, number_model):
    def refuse(*_, **__):
        raise AssertionError("computed")

    texts, numbers = frame_with_empty_partitions(TEXT.Xt), unknown_heights(Xt)
    with dask.config.set(scheduler=refuse):
        for model, rows in [(text_model, texts), (text_model, texts.Text), (number_model, numbers)]:
            answer = getattr(model, method)(rows)
            with pytest.raises(AssertionError, match="computed"):
                answer.compute()


def test_the_graph_holds_the_model_once(text_model):
    graph = dict(text_model.predict(series(TEXT.Xt)).dask)
    marker = type(text_model.predictor_.readout).__name__.encode()
    assert marker in pickle.dumps(text_model.predictor_)
    assert sum(marker in cloudpickle.dumps(task) for task in graph.values()) == 1


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ("grid", "X has NaN or infinity in row 20"),
        ("sparse", "X has NaN or infinity in row 20"),
        ("unknown heights", r"X \(partition 2\) has NaN or infinity in row 3"),
        ("frame", r"X \(partition 1\)"),
    ],
)
def test_nan_is_found(form, message, number_model):
    spoiled = Xs.copy()
    spoiled[len(Xs) // 2 if form == "frame" else 20, 2] = np.nan
    rows = NUMBER_FORMS[form](spoiled)
    with pytest.raises(InputError, match=message):
        fit(rows, ys, rows)
    with pytest.raises(InputError, match=message):
        number_model.predict(rows).compute()


@pytest.mark.parametrize(
    "rows", [da.ones(5), da.ones((2, 2, 2)), zarr.ones((5, 0), chunks=(5, 1)), series([1, 2])]
)
def test_a_wrong_shape_is_refused_at_once(rows, number_model):
    with pytest.raises(InputError, match="X has shape"):
        number_model.predict(rows)


@pytest.mark.slow
def test_on_a_cluster_rows_never_reach_the_driver(text_model, number_model, tmp_path):
    driver = os.getpid()

    class Guarded(pd.DataFrame):
        def __reduce__(self):
            return checked, (pd.DataFrame(self),)

    def checked(frame):
        assert os.getpid() != driver, "a partition reached the driver"
        return frame

    def on_workers(texts):
        def read(start):
            return Guarded(checked(pd.DataFrame({"text": texts[start : start + 20]}, dtype=object)))

        meta = pd.DataFrame({"text": []}, dtype=object)
        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_map(read, range(0, len(texts), 20), meta=meta, enforce_metadata=False)

    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **settings) as cluster, Client(cluster):
        model = fit(on_workers(TEXT.Xs), TEXT.ys, on_workers(TEXT.Xt))
        assert_same_answers(model, on_workers(TEXT.Xt), text_model, TEXT.Xt)
        X, y, domain = NUMBERS.stacked()
        stored = zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(40, 2))
        assert_same_answers(fit(stored, y, sample_domain=da.from_array(domain)), stored, number_model, X)
        with pytest.raises(InputError, match="NaN or infinity in row 0"):
            number_model.predict(da.from_array(Xt) * np.nan).compute()


def test_rows_in_memory_import_no_dask_collection():
    script = (
        "import sys; from tfr_dist.data.memory import as_table; import tfr_dist.model.predictor;"
        "as_table([[1.0]], 'X'); sys.exit(bool({'dask.array', 'dask.dataframe'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_lazy_frame_can_be_scored():
    frame = pd.DataFrame({"x": np.r_[np.arange(10.0), 20 + np.arange(10.0)], "y": [0] * 10 + [1] * 10})
    model, memory = TFR().fit(frame[["x"]], frame.y, frame[["x"]]), dd.from_pandas(frame, npartitions=2)
    assert model.score(memory[["x"]], memory.y) == 1
