"""What a resumed fit need not compute again: the learned weights, and each labelling round's solution."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from tfr_dist.arrays import Array
from tfr_dist.execution.workspace import Workspace
from tfr_dist.numerics.operators import LowRank
from tfr_dist.numerics.solvers import Solution
from tfr_dist.storage.records import fingerprint, pack_matrix


@dataclass(frozen=True)
class Checkpoints:
    workspace: Workspace
    fit: str  # the fingerprint of the data and settings

    def history(self) -> list[dict[str, Any]] | None:
        record = self.workspace.recall(f"checkpoints/{self.fit}/weights")
        return record and json.loads(record["history"].tobytes())  # type: ignore[return-value]

    def keep_history(self, history: list[dict[str, Any]]) -> None:
        content = np.frombuffer(json.dumps(history).encode(), np.uint8)
        self.workspace.keep(f"checkpoints/{self.fit}/weights", {"history": content})

    def solution(self, weights: Array, matching: LowRank, solve: Callable[[], Solution]) -> Solution:
        if not self.workspace.checkpoints:
            return solve()
        columns = pack_matrix(sparse.csr_array(matching.columns)).values()
        name = f"checkpoints/{self.fit}/round-{fingerprint(weights, matching.strengths, *columns)}"
        if record := self.workspace.recall(name):
            return Solution(**record)
        solution = solve()
        self.workspace.keep(name, vars(solution))
        return solution
