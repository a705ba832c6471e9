import json
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from tests.runs.harness import assert_same_predictions, execute, fit_flags, fit_job, tfr, wait_for
from tfr_dist import InputError
from tfr_dist.runtime.paths import Location

SECRET = "hunter2"


def everything_in(run):
    with zipfile.ZipFile(run / "model.tfr") as model:
        parts = [model.read(name) for name in model.namelist()]
    return b"".join(parts + [path.read_bytes() for path in run.rglob("*") if path.is_file()])


@pytest.fixture
def site(tickets):
    handler = partial(SimpleHTTPRequestHandler, directory=tickets[0].parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://user:{SECRET}@127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
def test_inputs_behind_a_password(cluster, site, undisturbed, tmp_path):
    submit, out = ("submit", "--scheduler", cluster.address, "fit"), ("--out", tmp_path, *fit_flags())
    said = tfr(*submit, f"{site}/absent.csv", f"{site}/target.csv", *out, exit_code=1)
    assert "***@127.0.0.1" in said
    said += tfr(*submit, f"{site}/source.csv", f"{site}/target.csv", *out)
    wait_for(lambda: "State: finished" in tfr("status", tmp_path))
    assert SECRET not in said + tfr("status", tmp_path, "--log") + cluster.log.read_text()
    assert SECRET.encode() not in everything_in(tmp_path)
    assert_same_predictions(tmp_path, undisturbed())


@pytest.mark.slow
def test_a_store_behind_a_password(cluster, tickets, tmp_path):
    store = f"memory://user:{SECRET}@host/{tmp_path.name}"
    fit = ("fit", *tickets, "--out", tmp_path, "--store", store)
    refusal = tfr(*fit, "--scheduler", cluster.address, exit_code=1)
    assert "cannot see the store memory://***@host" in refusal
    summary = execute(fit_job(tickets, tmp_path, store=store, keep_blocks=True))
    Location.of(store).remove()
    assert summary["blocks"].startswith("memory://***@host")
    assert SECRET not in refusal + json.dumps(summary) + cluster.log.read_text()
    assert SECRET.encode() not in everything_in(tmp_path)


def fail_with(url):
    raise InputError(f"{url} cannot be read.")


@pytest.mark.parametrize("url", [f"sftp://me:a/{SECRET}@host/x", f"https://host/x.csv?a=1&sig={SECRET}"])
def test_an_error_is_redacted_in_the_form_that_dask_logs(url):
    with pytest.raises(InputError, match="host/x") as caught:
        fail_with(url)
    assert SECRET not in str(caught.value) + repr(caught.value)
