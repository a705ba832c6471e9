"""A cluster that Dask's own configuration encrypts."""

import json

import pytest
from distributed import Security


@pytest.fixture
def scheduler(site):
    security = Security.temporary()
    certificate, key = site.folder / "certificate.pem", site.folder / "key.pem"
    certificate.write_text(security.tls_ca_file)
    key.write_text(security.tls_client_key)
    pair = {"cert": str(certificate), "key": str(key)}
    tls = {"ca-file": str(certificate), "scheduler": pair, "worker": pair, "client": pair}
    configuration = site.folder / "dask.yaml"
    configuration.write_text(json.dumps({"distributed": {"comm": {"require-encryption": True, "tls": tls}}}))
    site.environment["DASK_CONFIG"] = str(configuration)
    file = site.set_up("local.py", "--workers", 1)
    assert json.loads(file.read_text())["address"].startswith("tls://127.0.0.1:")
    return file


@pytest.mark.cluster
def test_fit_and_submit_over_tls_need_the_certificate(site, scheduler, corpus, check_predictions):
    site.tfr("fit", *corpus, "--scheduler", scheduler, "--out", "fit")
    check_predictions(site.folder / "fit/predictions.csv")

    site.tfr("submit", "--scheduler", scheduler, "fit", *corpus, "--out", "submit")
    site.wait_for_run("submit")
    check_predictions(site.folder / "submit/predictions.csv")

    del site.environment["DASK_CONFIG"]
    refusal = site.tfr("fit", *corpus, "--scheduler", scheduler, "--out", "refused", succeeds=False)
    assert "Cannot reach a Dask scheduler" in refusal
    assert not (site.folder / "refused").exists()
