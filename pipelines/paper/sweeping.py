"""Running splits as sweeps, and reducing the trials to errors."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pipelines.paper.grids import grid_points
from pipelines.splits import Split
from pipelines.tasks import write_rows
from tfr_dist import sweep

PLAIN, COSINE = "1-NN", "1-NN by cosine"
# These are also scored by their own predictions.
OWN = {"tfr": "tfr, own labels", "none": "linear SVM"}
CELL = ["task", "size"]


@dataclass(frozen=True)
class Experiment:
    splits: Callable[[int], Iterable[Split]]  # by repeat
    methods: Sequence[str]
    points: int
    nearest: str  # whose rows label the held-out ones
    fixed: Mapping[str, Mapping[str, Any]]  # settings of a method at every point

    def run(self, folder: Path, repeats: int) -> pd.DataFrame:
        """One row for each trial. A repeat is one sweep, which resumes if `folder` has it."""
        return pd.concat([self._repeat(folder / f"repeat-{repeat}", repeat) for repeat in range(repeats)])

    def _repeat(self, folder: Path, repeat: int) -> pd.DataFrame:
        splits = {f"split-{at}": split for at, split in enumerate(self.splits(repeat))}
        tasks = []
        for name, split in splits.items():
            source, target = split.task.write(folder / name)
            test = write_rows(folder / name / "test", split.test, split.test_labels)
            tasks.append({"name": name, "source": source, "target": target, "test": test})
        methods = {
            method: [{**self.fixed.get(method, {}), **point} for point in grid_points(method, self.points)]
            for method in self.methods
        }
        grid = {"tasks": tasks, "methods": methods, "seeds": repeat, "nearest": self.nearest}
        trials = sweep(grid, folder / "run", resume=True)
        for failure in trials[trials["status"] == "failed"].itertuples():
            print(f"Failed: {failure.method} on {splits[failure.task].task.name}: {failure.error}")
        trials = trials.assign(point=trials.groupby(["task", "method"]).cumcount())
        parts = [
            trials.assign(error=100 * (1 - trials["nearest_accuracy"])).query("method != 'none'"),
            self._plain(splits, PLAIN, "euclidean"),
        ]
        if self.nearest == "source":
            own = trials[trials["method"].isin(OWN)]
            parts.append(own.assign(method=own["method"].map(OWN), error=100 * (1 - own["test_accuracy"])))
        else:
            parts.append(self._plain(splits, COSINE, "cosine"))
        errors = pd.concat([part[["task", "method", "point", "error"]] for part in parts])
        chosen = [splits[name] for name in errors["task"]]
        return errors.assign(
            task=[split.task.name for split in chosen], size=[split.size for split in chosen]
        )

    def _plain(self, splits: Mapping[str, Split], method: str, metric: str) -> pd.DataFrame:
        return pd.DataFrame(
            {"task": name, "method": method, "point": 0, "error": split.plain_error(self.nearest, metric)}
            for name, split in splits.items()
        )


def at_defaults(errors: pd.DataFrame) -> pd.DataFrame:
    return at_best(errors[errors["point"] == 0])


def at_best(errors: pd.DataFrame) -> pd.DataFrame:
    """For each task and size, each method's lowest mean error over the repeats. This uses the test labels."""
    repeats = errors.groupby([*CELL, "method", "point"], sort=False)["error"]
    means = repeats.agg(lambda own: own.mean(skipna=False))
    best = means.groupby([*CELL, "method"], sort=False).min().unstack("method")
    methods = sorted(errors["method"].unique(), key=lambda method: method not in (PLAIN, COSINE))
    return best.loc[pd.MultiIndex.from_frame(errors[CELL].drop_duplicates()), methods]
