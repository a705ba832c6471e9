"""What the scaling benchmark measures, and the JSON file that keeps it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pipelines.measure import Measurement

GIBIBYTE = 2**30


@dataclass(frozen=True)
class Case:
    rows: int
    classes: int
    workers: int  # 0 stands for the plain script

    @property
    def name(self) -> str:
        runner = {0: "plain script", 1: "1 worker"}.get(self.workers, f"{self.workers} workers")
        return f"{self.rows:,} documents, {self.classes} classes, {runner}"


@dataclass(frozen=True)
class Cost:
    seconds: float
    gibibytes: float


@dataclass(frozen=True)
class Result:
    case: Case
    total: Cost
    accuracy: float
    stages: Mapping[str, Cost] = field(default_factory=dict)
    graph_recall: Mapping[str, float] = field(default_factory=dict)

    def seconds_in(self, stages: Sequence[str]) -> float:
        return sum(cost.seconds for name, cost in self.stages.items() if name in stages)


def stage_costs(stages: Sequence[Mapping[str, Any]], measurement: Measurement) -> dict[str, Cost]:
    """Join the stages of summary.json with the memory samples. A stage that recurs counts as one."""
    costs: dict[str, Cost] = {}
    for stage in stages:
        peak = measurement.peak_bytes_between(stage["started"], stage["started"] + stage["seconds"])
        before = costs.get(stage["stage"], Cost(0, 0))
        costs[stage["stage"]] = Cost(
            before.seconds + stage["seconds"], max(before.gibibytes, peak / GIBIBYTE)
        )
    return costs


def stage_names(results: Sequence[Result]) -> list[str]:
    return list(dict.fromkeys(name for result in results for name in result.stages))


def load_results(path: Path) -> dict[Case, Result]:
    results = [
        Result(
            Case(**record["case"]),
            Cost(**record["total"]),
            record["accuracy"],
            {name: Cost(**cost) for name, cost in record["stages"].items()},
            record["graph_recall"],
        )
        for record in json.loads(path.read_text())
    ]
    return {result.case: result for result in results}


def save_results(path: Path, results: Mapping[Case, Result]) -> None:
    # An interruption must not cost the earlier runs.
    draft = path.with_name(f"{path.name}.partial")
    draft.write_text(json.dumps([asdict(result) for result in results.values()], indent=1) + "\n")
    draft.replace(path)
