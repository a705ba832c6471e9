"""The flags, names and files that a released manual shows are still there. A release adds its own."""

from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest

from tests.fixtures.commands import RUNS, tfr, write_inputs
from tfr_dist.cli import main

FLAGS = {
    "audit": "--help --rows --seed",
    "cancel": "--help",
    "demo": "--help --out --scheduler --workers",
    "explain": "--help",
    "fit": (
        "--adaptation --block-rows --chars --checked --dry-run --embed --encoding --form --graph --help "
        "--id --keep-blocks --kernels --label --landmarks --max-features --memory --method --ngrams "
        "--no-embed --no-text --no-words --out --precision --resume --scheduler --set --solver --step "
        "--store --target-prior --text --vectors --workers"
    ),
    "mkl": (
        "--C --chars --embed --encoding --help --id --keep-blocks --kernels --label --max-features "
        "--memory --ngrams --no-embed --no-text --no-words --out --p --resume --scheduler --set --solver "
        "--store --text --vectors --workers"
    ),
    "predict": "--encoding --help --id --label --out --scheduler --text --vectors --workers",
    "review": "--help --port",
    "status": "--help",
    "submit": "--help --scheduler",
    "sweep": "--help --keep-blocks --out --resume --scheduler --store --workers",
    "transform": "--encoding --help --id --label --out --scheduler --text --vectors --workers",
    "update": "--encoding --help --id --label --precision --source --target",
}
NAMES = {
    "tfr_dist": (
        "TFR TFRTagger TFRRegressor PaperTFR MKLClassifier MKLRegressor Review open_run load sweep "
        "TFRError InputError ResourceError TFRWarning __version__"
    ),
    "tfr_dist.baselines": "CDML IGML JDA NoAdaptation SSTCA SourceMKL SubspaceAlignment TCA TrFLDA",
    "tfr_dist.kernels": "Custom Gaussian Kernel Linear Polynomial paper_kernels",
    "tfr_dist.views": "Characters Embedding Vectors Words",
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


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_keeps_its_flags(command):
    taken = {flag for option in main.commands[command].params for flag in option.opts + option.secondary_opts}
    assert set(FLAGS[command].split()) <= taken


@pytest.mark.parametrize("module", NAMES)
def test_a_module_keeps_its_public_names(module):
    opened = import_module(module)
    assert set(NAMES[module].split()) <= {name for name in opened.__all__ if hasattr(opened, name)}


@pytest.mark.parametrize("command", FILES)
def test_a_command_keeps_its_files_and_columns(command, cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inputs(tmp_path)
    tfr(f"{RUNS[command]} --out run {cluster}")
    for name, columns in (FILES[command] | {"report.html": "", "summary.json": ""}).items():
        assert Path("run", name).is_file()
        if shown := columns.split():
            assert [own for own in pd.read_csv(f"run/{name}") if own in shown] == shown
