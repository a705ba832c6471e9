"""The run folder and the store on an S3 server. The tests that need only moto are also `slow`, for CI."""

import io
import os
import sys
import zipfile

import pytest
import s3fs

from tfr_dist.runtime.paths import Location

KEY, SECRET = "dummy-key-5521", "dummy-secret-8093"


@pytest.fixture
def s3(site, monkeypatch):
    port = site.free_port()
    settings = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    site.environment |= settings
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    site.start(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port)
    site.wait_for_port(port)
    s3fs.S3FileSystem.clear_instance_cache()  # an earlier test's would still call its own server
    filesystem = s3fs.S3FileSystem(
        endpoint_url=settings["AWS_ENDPOINT_URL"], use_listings_cache=False, skip_instance_cache=True
    )
    filesystem.mkdir("runs")
    return filesystem


def check_no_secret(site, s3):
    contents = [text.encode() for text in (site.logs(), *site.printed)]
    for path in s3.find("runs"):
        contents.append(s3.cat_file(path))
        if path.endswith(".tfr"):
            with zipfile.ZipFile(io.BytesIO(contents[-1])) as model:
                contents += map(model.read, model.namelist())
    assert not [content for content in contents if KEY.encode() in content or SECRET.encode() in content]


@pytest.mark.cluster
def test_fit_and_submit_need_no_shared_folder(site, s3, corpus, check_predictions):
    # Only this client sees the inputs: each cluster process has an empty folder mounted over theirs.
    hide = 'mount -t tmpfs none "$0" && exec "$@"'
    unshare = [site.program("unshare"), "--mount", "sh", "-c", hide, corpus[0].parent]
    scheduler = site.set_up("local.py", "--workers", 2, through=unshare)

    site.tfr("fit", *corpus, "--scheduler", scheduler, "--out", "s3://runs/fit", "--store", "s3://runs/store")
    check_predictions(s3.open("runs/fit/predictions.csv"))
    assert not s3.find("runs/store")

    site.tfr("submit", "--scheduler", scheduler, "fit", *corpus, "--out", "s3://runs/submit")
    site.wait_for_run("s3://runs/submit")
    check_predictions(s3.open("runs/submit/predictions.csv"))
    assert "PUT /runs/submit/inputs/" in site.logs()
    assert not s3.find("runs/submit/inputs") + s3.find("runs/submit/blocks")
    check_no_secret(site, s3)


@pytest.mark.cluster
@pytest.mark.slow
def test_a_submitted_fit_finishes_on_s3(site, s3, corpus, check_predictions):
    scheduler = site.set_up("local.py", "--workers", 1)
    site.tfr("submit", "--scheduler", scheduler, "fit", *corpus, "--out", "s3://runs/one")
    site.wait_for_run("s3://runs/one")
    check_predictions(s3.open("runs/one/predictions.csv"))
    check_no_secret(site, s3)
    # Creating a status file is the folder's lock.
    assert not Location.of("s3://runs/one/status/1.json").create(b"a second run")


@pytest.mark.cluster
@pytest.mark.slow
@pytest.mark.usefixtures("s3")
def test_a_missing_bucket_and_missing_credentials_are_explained(site, corpus):
    refusal = site.tfr("fit", *corpus, "--workers", 1, "--out", "s3://absent/run", succeeds=False)
    assert "Cannot write s3://absent/run" in refusal
    assert "bucket does not exist" in refusal
    del site.environment["AWS_ACCESS_KEY_ID"], site.environment["AWS_SECRET_ACCESS_KEY"]
    refusal = site.tfr("status", "s3://runs/one", succeeds=False)
    assert "Cannot reach s3://runs/one" in refusal
    assert "credentials" in refusal
