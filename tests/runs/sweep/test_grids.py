from pathlib import Path

import pytest

from tfr_dist import InputError, sweep
from tfr_dist.runs.sweep.grid import SweepJob, parse_grid, read_grid
from tfr_dist.runs.sweep.trials import check_setups

EXAMPLES = Path(__file__).parents[3] / "pipelines" / "sweeps"


@pytest.mark.parametrize(("name", "count"), [("penalties", 28), ("paper", 91), ("kernels", 18)])
def test_the_examples_expand_with_paths_beside_the_file(name, count):
    grid = read_grid(EXAMPLES / f"{name}.toml")
    check_setups(grid)
    assert len(grid.setups) == count
    assert grid.tasks[0].files["source"] == str(EXAMPLES / "source.csv")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 1}, "Did you mean 'seeds'"),
        ({"tasks": [{"source": "a", "traget": "b"}]}, "Did you mean 'target'"),
        ({"tasks": [{"source": "a"}]}, "needs a target"),
        ({"tasks": [{"source": "a", "target": "b", "name": "../up"}]}, "will name a folder"),
        ({"tasks": [{"source": "a", "target": "b", "name": name} for name in "aA"]}, "Two tasks"),
        ({"columns": {"lable": "y"}}, "Did you mean 'label'"),
        ({"methods": {"papr": {}}}, "Did you mean 'paper'"),
        ({"methods": {"tfr": {"alhpa": [1]}}}, "Did you mean 'alpha'"),
        ({"methods": {"tfr": {"alpha": [1, -1]}}}, "must be a number above 0"),
        ({"methods": {"tfr": {"alpha": []}}}, "at least one entry"),
        ({"methods": {"tfr": {"random_state": 1}}}, "Use seeds"),
        ({"methods": ["tfr"]}, "must be a table"),
        ({"methods": {"tfr": {"alpha": [1, 2]}}, "criterion": "objective"}, "equal penalties"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(task, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        sweep({"tasks": [task]} | changes, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_broken_toml_is_reported_with_its_line(tmp_path):
    (tmp_path / "sweep.toml").write_text("\ufeffseeds = 1\nsource = a.csv\n", encoding="utf-8")
    with pytest.raises(InputError, match=r"sweep\.toml.*line 2"):
        read_grid(tmp_path / "sweep.toml")


def test_every_input_moves_when_a_sweep_is_submitted():
    files = {"source": "a", "target": "b", "test": "c", "validation": "d"}
    job = SweepJob(parse_grid({"tasks": [files]}), out="run").with_inputs(str.upper)
    assert list(job.grid.tasks[0].files.values()) == list("ABCD")
