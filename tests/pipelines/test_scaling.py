import pytest

from pipelines import scaling
from pipelines.measure import Measurement
from pipelines.scaling_results import GIBIBYTE, Case, Cost, Result, save_results, stage_costs


@pytest.fixture
def saved(tmp_path):
    results = [
        Result(Case(100, 2, workers), Cost(20, 1), 90, {"Counting terms": Cost(seconds, 1)}, {"words": 0.9})
        for workers, seconds in ((1, 9), (2, 5))
    ]
    save_results(tmp_path / "results.json", {result.case: result for result in results})
    return ["--rows", "100", "--results", str(tmp_path / "results.json")]


def test_a_recurring_stage_adds_its_times_and_keeps_its_highest_peak():
    measurement = Measurement(9, [(moment, size * GIBIBYTE) for moment, size in enumerate([1, 4, 9, 2, 3])])
    spans = [("a", 0, 1.5), ("b", 1.5, 1), ("a", 2.5, 1), ("between samples", 3.5, 0.25)]
    stages = [dict(zip(("stage", "started", "seconds"), span, strict=True)) for span in spans]

    assert stage_costs(stages, measurement) == {
        "a": Cost(2.5, 4),
        "b": Cost(1, 9),
        "between samples": Cost(0.25, 3),
    }


def test_without_adaptation_the_generated_task_is_neither_hopeless_nor_solved():
    assert 60 < scaling.run_case(Case(3000, 2, 0)).accuracy < 92


def test_saved_runs_are_not_repeated(saved, capsys):
    scaling.main(["workers", *saved])
    assert "| together | 9.0 | 5.0 | 1.80 |" in capsys.readouterr().out


def test_saved_runs_can_be_drawn(saved, tmp_path):
    pytest.importorskip("matplotlib")
    scaling.main(["rows", "workers", *saved, "--no-run", "--plot", str(tmp_path / "plot.png")])
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_another_file_is_not_overwritten_with_results(tmp_path):
    (notes := tmp_path / "notes.json").write_text('{"a": 1}')
    with pytest.raises(SystemExit, match="does not hold scaling results"):
        scaling.main(["--results", str(notes)])
    assert notes.read_text() == '{"a": 1}'
