"""Which jobs start local workers when nobody asks for any."""

from contextlib import nullcontext

import pytest
from dask.system import CPU_COUNT

from tests.runs.harness import assert_same_predictions, assert_same_table, fit_flags, tfr
from tfr_dist.runs.execute import SMALL_BYTES, is_small
from tfr_dist.runs.jobs import ApplyJob, FitJob
from tfr_dist.runs.sweep.grid import SweepJob, parse_grid


@pytest.fixture
def sized(tmp_path):
    def make(name, share):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        with path.open("wb") as file:
            file.truncate(int(share * SMALL_BYTES))
        return str(path)

    return make


def test_all_of_a_fits_files_count(sized, tmp_path):
    source, _ = sized("a.csv", 0.5), sized("parts/1.csv", 0.5)
    job = FitJob(source, str(tmp_path / "parts"), out="run")
    assert is_small(job)
    sized("parts/2.csv", 0.01)
    assert not is_small(job)


@pytest.mark.parametrize(("name", "expected"), [("a.csv", True), ("a.csv.gz", False), ("a.parquet", False)])
def test_a_packed_file_counts_for_more_and_a_model_for_nothing(sized, name, expected):
    assert is_small(ApplyJob("predict", sized("model.tfr", 2), sized(name, 0.5), out="out.csv")) == expected


@pytest.mark.parametrize(("share", "seeds", "expected"), [(0.1, 2, True), (0.1, 3, False), (0, 9, False)])
def test_a_sweep_counts_every_trial(sized, share, seeds, expected):
    tasks = [{"source": sized("a.csv", share), "target": sized("b.csv", share)}]
    assert is_small(SweepJob(parse_grid({"tasks": tasks, "seeds": range(seeds)}), out="run")) == expected


def test_only_a_large_job_or_a_flag_starts_workers(tickets, tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr("tfr_dist.cli.jobs.start_importing", lambda _: None)
    monkeypatch.setattr("tfr_dist.runtime.cluster.connect", lambda _, n: nullcontext(started.append(n)))
    plan = ("fit", *tickets, "--no-embed", "--dry-run", "--out", tmp_path)
    assert "workers" not in tfr(*plan).partition("source rows")[0]
    tfr(*plan, "--workers", 5)
    monkeypatch.setattr("tfr_dist.runs.execute.SMALL_BYTES", 100)
    tfr(*plan)
    assert started == [5, CPU_COUNT]


@pytest.mark.slow
@pytest.mark.parametrize("settings", [(), fit_flags("landmarks")], ids=["default", "landmarks"])
def test_threads_and_workers_give_the_same_labels(tickets, settings, tmp_path):
    for name, flags in {"threads": (), "workers": ("--workers", 2)}.items():
        said = tfr("fit", *tickets, *settings, "--out", tmp_path / name, *flags)
        said += tfr(
            "predict", tmp_path / name / "model.tfr", tickets[0], "--out", tmp_path / f"{name}.csv", *flags
        )
        assert said.count("Starting workers") == len(flags)
    assert_same_predictions(tmp_path / "threads", tmp_path / "workers")
    assert_same_table(tmp_path / "threads.csv", tmp_path / "workers.csv")
