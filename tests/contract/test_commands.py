"""Each command and flag has its effect, as seen in the files that it writes."""

import json
import re
import shlex
import subprocess
import sys
import time
from importlib.metadata import entry_points
from itertools import chain
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tfr_dist
from tests.fixtures.commands import RUNS, attempt, contents, tfr, write_inputs
from tests.fixtures.make import FIXTURES
from tfr_dist import load
from tfr_dist.cli import main
from tfr_dist.kernels import Gaussian, Linear
from tfr_dist.views import Characters, Embedding, Vectors, Words

COMPUTING = ("fit", "predict", "transform", "sweep", "mkl")
MODEL = shlex.quote(str(FIXTURES / "folder-1/fit/model.tfr"))
NETWORK = str(FIXTURES / "format-1/network")
RENAMED = "--label topic --id key --encoding utf-16"
LEARNERS = {"fit": "fit other.csv other.csv", "mkl": "mkl other.csv"}
LINES = RUNS | {verb: f"{verb} {MODEL} target.csv" for verb in ("predict", "transform")}
METHODS = {
    "tfr": "TFR",
    "paper": "PaperTFR",
    "paper-avg": "PaperTFR",
    "none": "NoAdaptation",
    "mkl": "SourceMKL",
    "tca": "TCA",
    "sstca": "SSTCA",
    "jda": "JDA",
    "cdml": "CDML",
    "igml": "IGML",
    "trflda": "TrFLDA",
    "sa": "SubspaceAlignment",
}
PREDICTED = "id prediction confidence p_café p_garden p_harbour"
# Each file, with columns that it has in this order.
FILES = {
    "fit": {"model.tfr": "", "predictions.csv": PREDICTED, "to_check.csv": "id prediction label text"},
    "mkl": {"model.tfr": "", "weights.csv": "kernel weight_café weight_garden weight_harbour"},
    "sweep": {
        "results.csv": "task method alpha",
        "results.png": "",
        "chosen/topics/model.tfr": "",
        "chosen/topics/predictions.csv": PREDICTED,
        "chosen/topics/test-predictions.csv": PREDICTED,
    },
}
PATIENCE_SECONDS = 300


@pytest.fixture(autouse=True)
def other(tmp_path, monkeypatch):
    """The usual inputs, and other.csv, in which nothing has its default name or encoding."""
    monkeypatch.chdir(tmp_path)
    write_inputs(tmp_path)
    table = pd.read_csv("source.csv").set_axis(["key", "body", "topic"], axis=1)
    table[["a", "b", "c"]] = 3 * np.eye(3)[np.arange(30) % 3] + np.random.default_rng(0).random((30, 3))
    table.to_csv("other.csv", index=False, encoding="utf-16")
    return table


def summary(run="run"):
    return json.loads(Path(run, "summary.json").read_bytes())


def assert_settings(**expected):
    settings = load("run/model.tfr").get_params(deep=False)
    assert {name: settings[name] for name in expected} == expected


def views():
    return set(load("run/model.tfr").views.values())


def program(line):
    command = [sys.executable, "-m", "tfr_dist", *shlex.split(line)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_program_has_both_of_its_names():
    (script,) = entry_points(group="console_scripts", name="tfr")
    assert script.load() is main
    assert program("--version").split()[-1] == tfr_dist.__version__


@pytest.mark.parametrize("flag", ["-h", "--help"])
@pytest.mark.parametrize("command", ["", *main.commands])
def test_help(command, flag):
    usage = tfr(f"{command} {flag}").splitlines()[0]
    assert usage.startswith("Usage:")
    assert command in usage


def help_sections(line):
    """The first name on each row of the help, by heading."""
    _, *parts = re.split(r"(?m)^(\w.*):\n", tfr(line))
    names = (re.findall(r"(?m)^  (?:-h, )?([\w-]+)", rows) for rows in parts[1::2])
    return dict(zip(parts[::2], names, strict=True))


def test_help_lists_each_command_once_and_the_everyday_ones_first():
    _, everyday, *others, research = help_sections("--help").values()
    assert {"fit", "review", "update", "audit", "predict"} <= set(everyday)
    assert {"sweep", "mkl"} <= set(research)
    assert sorted(chain(everyday, *others, research)) == sorted(main.commands)


def test_the_help_of_fit_lists_each_flag_once_and_the_everyday_ones_first():
    everyday, *others, research = help_sections("fit --help").values()
    assert {"--out", "--text", "--label", "--task"} <= set(everyday)
    assert {"--method", "--kernels", "--solver", "--set"} <= set(research)
    flags = [own.opts[0] for own in main.commands["fit"].params if isinstance(own, click.Option)]
    assert sorted(chain(everyday, *others, research)) == sorted([*flags, "--help"])


@pytest.mark.slow
@pytest.mark.parametrize("command", FILES)
def test_a_command_writes_its_files_and_columns(command, cluster):
    tfr(f"{RUNS[command]} --out run {cluster}")
    for name, columns in (FILES[command] | {"report.html": "", "summary.json": ""}).items():
        assert Path("run", name).is_file()
        if shown := columns.split():
            assert [own for own in pd.read_csv(f"run/{name}") if own in shown] == shown


@pytest.mark.parametrize(
    ("line", "status", "named"),
    [
        ("fit source.csv target.csv", 2, "--out"),
        ("fit source.csv absent.csv --out run", 1, "absent.csv"),
        ("fit source.csv target.csv --out run --text absent", 1, "absent"),
        ("fit source.csv target.csv --out run --set absent=1", 1, "absent"),
        ("fit source.csv target.csv --out run --method absent", 1, "absent"),
        ("fit source.csv target.csv --out source.csv", 1, "already exists"),
        ("mkl source.csv --out run --p 0.5", 1, "0.5"),
        ("predict source.csv target.csv --out labels.csv", 1, "source.csv"),
        ("sweep absent.toml --out run", 1, "absent.toml"),
        ("status absent", 1, "absent"),
        ("cancel absent", 1, "absent"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(line, status, named, cluster):
    before = contents(".")
    result = attempt(f"{line} {cluster}" if line.startswith(COMPUTING) else line)
    assert result.exit_code == status
    assert named in result.stderr
    assert contents(".") == before


@pytest.mark.parametrize("command", COMPUTING)
def test_workers_and_a_scheduler_exclude_each_other(command, cluster):
    result = attempt(f"{LINES[command]} --out out.csv --workers 1 {cluster}")
    assert result.exit_code == 2
    assert "not both" in result.stderr


def test_a_dry_run_prints_the_plan_and_writes_nothing(cluster):
    Path("scheduler.json").write_text(json.dumps({"address": cluster.split()[1]}))
    before = contents(".")
    flags = "--form landmarks --landmarks 17 --graph approximate --block-rows 16 --memory 1GiB"
    printed = " ".join(tfr(f"{RUNS['fit']} --dry-run {flags} --scheduler scheduler.json").split())
    for choice in ("form landmarks", "landmarks 17", "graph approximate", "block rows 16"):
        assert choice in printed
    assert contents(".") == before


@pytest.mark.slow
def test_the_settings_of_fit(cluster):
    for name, row in (("first", "t0,garden"), ("second", "t1,harbour")):
        Path(f"{name}.csv").write_text(f"id,label\n{row}\n")
    tfr(
        f"{RUNS['fit']} --out run {cluster} --solver iterative --step reduced-gradient --form tiles "
        "--graph exact --landmarks 9 --block-rows 32 --memory 1GiB --set alpha=0.5 --set learn-weights=false "
        "--target-prior café=0.5,garden=0.25,harbour=0.25 --checked first.csv --checked second.csv"
    )
    assert list(load("run/model.tfr").kernels) == [Linear(), Gaussian(1)]
    assert_settings(solver="iterative", step="reduced-gradient", form="tiles", graph="exact", n_landmarks=9)
    assert_settings(block_rows=32, memory="1GiB", alpha=0.5, learn_weights=False)
    assert_settings(target_prior={"café": 0.5, "garden": 0.25, "harbour": 0.25})
    assert pd.read_csv("run/predictions.csv").prediction[:2].tolist() == ["garden", "harbour"]


@pytest.mark.slow
def test_the_settings_of_mkl(cluster):
    tfr(
        f"{RUNS['mkl']} --out run {cluster} --p 1.5 --C 10 --lam 2 --tol 0.01 --solver newton "
        "--class-weight balanced --memory 1GiB --set unit_trace=false"
    )
    assert list(load("run/model.tfr").kernels) == [Linear(), Gaussian(1)]
    assert_settings(p=1.5, C=10, lam=2, tol=0.01, solver="newton", class_weight="balanced")
    assert_settings(memory="1GiB", unit_trace=False)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_each_method_has_its_name(method, cluster):
    tfr(f"{LEARNERS['fit']} --out run {RENAMED} --no-text --vectors a,b,c --method {method} {cluster}")
    model = load("run/model.tfr")
    assert (summary()["method"], type(model).__name__) == (method, METHODS[method])
    assert getattr(model, "learn_weights", True) == (method != "paper-avg")


@pytest.mark.slow
@pytest.mark.parametrize("command", LEARNERS)
@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (
            "--text body --ngrams 2 --max-features 30 --vectors a,b --vectors c",
            {Words("body", 2, 30), Vectors(("a", "b")), Vectors("c")},
        ),
        (
            f"--text body --no-words --chars --embed {shlex.quote(NETWORK)}",
            {Characters("body"), Embedding(NETWORK, "body")},
        ),
        ("--no-text --vectors a,b,c", {Vectors(("a", "b", "c"))}),
    ],
    ids=["words and vectors", "characters and embedding", "vectors alone"],
)
def test_columns_and_views(command, flags, expected, other, cluster):
    tfr(f"{LEARNERS[command]} --out run --kernels linear {RENAMED} {flags} {cluster}")
    assert views() >= expected
    # A later default may add a view, but never one that the flags turned off.
    if "--no-words" in flags or "--no-text" in flags:
        assert views() == expected
    assert summary()["classes"] == ["café", "garden", "harbour"]
    if command == "fit":
        assert pd.read_csv("run/predictions.csv").id.tolist() == other.key.tolist()


@pytest.mark.parametrize(("verb", "method"), [("predict", "predict_proba"), ("transform", "transform")])
@pytest.mark.parametrize("kind", ["text", "vectors"])
def test_a_model_is_applied_to_other_columns(verb, method, kind, other, cluster):
    if kind == "text":
        path, rows, flags = FIXTURES / "format-1/text.tfr", other.body, "--text body"
    else:
        other[["d", "e"]] = 0.5
        other.to_csv("other.csv", index=False, encoding="utf-16")
        path, rows, flags = FIXTURES / "format-1/numeric.tfr", other[[*"abcde"]].values, "--vectors a,b,c,d,e"
    printed = tfr(f"{verb} {shlex.quote(str(path))} other.csv --out out.parquet {RENAMED} {flags} {cluster}")
    table = pd.read_parquet("out.parquet")
    assert table.id.tolist() == other.key.tolist()
    assert_allclose(table.filter(regex=r"^(p_|z\d)"), getattr(load(path), method)(rows), atol=1e-5)
    if (verb, kind) == ("predict", "text"):
        assert "100.0%" in printed


@pytest.mark.slow
@pytest.mark.parametrize("command", RUNS)
def test_blocks_are_kept_in_the_store(command, cluster, tmp_path):
    tfr(f"{RUNS[command]} --out run --store scratch --keep-blocks {cluster}")
    blocks = Path(summary()["blocks"]).resolve()
    assert blocks.is_relative_to(tmp_path.resolve() / "scratch")
    assert contents(blocks)
    assert not Path("run/blocks").exists()


@pytest.mark.slow
def test_the_demo_runs_on_a_cluster_of_its_own():
    assert "tfr fit" in program("demo --out demo --workers 1")
    assert len(pd.read_csv("demo/run/predictions.csv")) == len(pd.read_csv("demo/target.csv"))
    assert summary("demo/run")["scores"]["adapted"]["accuracy"] > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("command", COMPUTING)
def test_a_submitted_command_finishes(command, cluster):
    out = "run" if command in RUNS else "out.csv"
    assert f"tfr status {out}" in tfr(f"submit {cluster} {LINES[command]} --out {out}")
    deadline = time.monotonic() + PATIENCE_SECONDS
    while "State: running" in (printed := tfr(f"status {out}")) and time.monotonic() < deadline:
        time.sleep(0.2)
    tfr(f"cancel {out}")  # so that no driver outlives a failure
    assert "State: finished" in printed
    if command in RUNS:
        assert all(Path(out, name).exists() for name in summary()["files"])
    else:
        assert len(pd.read_csv(out)) == 24
