"""A sweep from Python."""

import io
import os
import warnings
from collections.abc import Mapping
from typing import Any

import pandas as pd

from tfr_dist.errors import TFRWarning
from tfr_dist.execution.progress import Progress
from tfr_dist.sweeps.grid import SweepJob
from tfr_dist.sweeps.parsing import parse_grid, read_grid
from tfr_dist.sweeps.results import RESULTS
from tfr_dist.sweeps.sweeping import SweepRun


def sweep(
    grid: "str | os.PathLike[str] | Mapping[str, Any]",
    out: "str | os.PathLike[str]",
    *,
    store: "str | os.PathLike[str] | None" = None,
    keep_blocks: bool = False,
    resume: bool = False,
) -> pd.DataFrame:
    """Run a sweep file, or a dictionary of the same shape, into the folder `out`, and return its results.

    The trials run on the current Dask client if there is one, and on threads otherwise.
    """
    job = SweepJob(
        parse_grid(grid, os.getcwd()) if isinstance(grid, Mapping) else read_grid(grid),
        out=os.fspath(out),
        store=None if store is None else os.fspath(store),
        keep_blocks=keep_blocks,
        resume=resume,
    )
    run = SweepRun.prepare(job)
    with run.folder.claimed(Progress(), resume) as progress:
        summary = run.execute(progress)
    for note in summary["warnings"]:
        warnings.warn(note, TFRWarning, stacklevel=2)
    results = io.BytesIO((run.folder.location / RESULTS).read_bytes())
    return pd.read_csv(results, dtype={"task": str}, keep_default_na=False, na_values=[""])
