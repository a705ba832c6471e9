"""The same fits on a Dask cluster of two processes."""

import pickle

import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_allclose

from tests.fixtures.problems import EVERY_METHOD, blobs, documents
from tfr_dist import TFR, InputError
from tfr_dist.models import make_model

NUMBERS, TEXT = blobs(), documents()


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", protocol="tcp", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster


@pytest.mark.parametrize("method", EVERY_METHOD)
@pytest.mark.slow
def test_a_cluster_answers_as_threads_do(cluster, method):
    expected = make_model(method, {}).fit(*TEXT.training).predict_proba(TEXT.Xt)
    with Client(cluster), get_task_stream() as stream:
        model = make_model(method, {}).fit(*TEXT.training)
    assert len({task["worker"] for task in stream.data}) == 2
    # The client is closed by now.
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(TEXT.Xt), expected, atol=1e-4)


@pytest.mark.parametrize("method", EVERY_METHOD)
@pytest.mark.slow
def test_fit_runs_inside_every_worker_at_once(cluster, method):
    model = make_model(method, {})
    with Client(cluster) as client:
        fits = [client.submit(model.fit, *NUMBERS.training, pure=False) for _ in range(2)]
        answers = [fit.result(timeout=120).predict_proba(NUMBERS.Xt) for fit in fits]
    assert_allclose(answers, [model.fit(*NUMBERS.training).predict_proba(NUMBERS.Xt)] * 2, atol=1e-4)


@pytest.mark.slow
def test_a_lambda_reaches_the_workers_and_its_error_comes_back(cluster):
    with Client(cluster):
        with pytest.raises(InputError, match="A kernel function returned shape"):
            TFR([lambda X, Z: X]).fit(*NUMBERS.training)
        assert TFR([lambda X, Z: X @ Z.T]).fit(*NUMBERS.training).score(NUMBERS.Xt, NUMBERS.yt) > 0.9


@pytest.mark.slow
def test_workers_repair_a_store_that_has_lost_its_chunks(cluster, tmp_path):
    model = TFR(store=tmp_path)
    expected = model.fit(*NUMBERS.training).transform(NUMBERS.Xt)
    for chunk in list(tmp_path.rglob("c.*")):
        chunk.unlink()
    with Client(cluster):
        assert_allclose(model.fit(*NUMBERS.training).transform(NUMBERS.Xt), expected, atol=1e-4)
