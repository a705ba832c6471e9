"""The command as a process of its own, with a real cluster, and installed as users install it."""

import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import LocalCluster

from tests.support.tables import read_csv, read_summary

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result


def test_help_imports_nothing_heavy():
    code = "import sys, tfr_dist.cli; print({'numpy', 'dask', 'sklearn', 'zarr'} & set(sys.modules))"
    assert run(sys.executable, "-c", code).stdout.strip() == "set()"


@pytest.mark.slow
def test_a_given_scheduler_does_the_work(tickets, tmp_path):
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=False, **options) as cluster:
        tfr, remote = (sys.executable, "-m", "tfr_dist"), ("--scheduler", cluster.scheduler_address)
        run(*tfr, "fit", *tickets, "--out", "run", *remote, cwd=tmp_path)
        after_fit = cluster.workers[0].state.executed_count
        run(*tfr, "predict", "run/model.tfr", tickets[1], "--out", "again.csv", *remote, cwd=tmp_path)
        assert cluster.workers[0].state.executed_count > after_fit > 0
    first, again = (read_csv(tmp_path / name).prediction for name in ("run/predictions.csv", "again.csv"))
    assert first.tolist() == again.tolist()


@pytest.mark.parametrize("origin", ["wheel", "git"])
@pytest.mark.slow
def test_the_demo_runs_when_installed_outside_the_checkout(origin, tmp_path):
    copy, installed = tmp_path / "copy", tmp_path / "installed"
    shutil.copytree(ROOT / "tfr_dist", copy / "tfr_dist", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    if origin == "wheel":
        run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=copy)
        package = next(copy.glob("dist/*.whl"))
    else:
        git = (
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
            "-c",
            "commit.gpgsign=false",
        )
        for step in (("init",), ("add", "."), ("commit", "-m", "copy")):
            run(*git, *step, cwd=copy)
        package = f"git+{copy.as_uri()}"
    offline = ("--no-deps", "--no-index", "--no-build-isolation")
    run(sys.executable, "-m", "pip", "install", *offline, "--target", installed, package)
    # -S leaves out the editable install, so a file missing from the package cannot come from the checkout.
    path = os.pathsep.join([str(installed), *site.getsitepackages()])
    result = run(
        sys.executable,
        "-S",
        installed / "bin/tfr",
        "demo",
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
    )
    assert "Traceback" not in result.stderr
    assert read_summary(tmp_path / "tfr-demo/run")["scores"]["adapted"]["accuracy"] > 0.95
