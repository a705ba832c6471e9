"""The next run in a chain, from Python."""

import os
from collections.abc import Sequence
from typing import Any

from tfr_dist.errors import InputError
from tfr_dist.runs.execute import drive
from tfr_dist.runs.jobs import FitJob, ReadOptions
from tfr_dist.runs.reviewed import RunReview, open_run
from tfr_dist.runtime.progress import Callback, showing_progress

COLUMNS = ("text", "id", "label", "encoding", "separator", "header_row", "sheet")


def next_run(
    run: "str | os.PathLike[str]",
    target: "str | os.PathLike[str]",
    out: "str | os.PathLike[str]",
    *,
    opinions: "Sequence[str | os.PathLike[str]]" = (),
    progress: bool | Callback = False,
    **columns: Any,
) -> RunReview:
    """As `tfr next`: label a new file with an earlier run's sources, settings, classes and answers.

    Parameters
    ----------
    run : str or path-like
        The earlier run's folder. Its input files are not needed.
    target : str or path-like
        The new file.
    out : str or path-like
        A new or empty folder.
    opinions : list of str or path-like, default=()
        Tables of `id` and `label` for the new file's rows, from a language model or a rule.
    progress : bool or callable, default=False
        As for `TFR.fit`.
    **columns
        `text`, `id`, `label`, `encoding`, `separator`, `header_row` and `sheet`, where the new file
        differs from the earlier run's target.

    Returns
    -------
    Review
        Of the new run, as from `open_run`.

    Raises
    ------
    InputError
        If `run` holds no finished fit, or the new file does not suit it.

    See Also
    --------
    open_run : Give a run its answers first.

    Examples
    --------
    >>> import subprocess, sys, tempfile
    >>> from tfr_dist import next_run
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for name, rows in {"s": "x,label 0,a 1,a 2,a 7,b 8,b 9,b", "t": "x 1 8", "u": "x 0 8 9"}.items():
    ...         with open(f"{folder}/{name}.csv", "w") as file:
    ...             print(*rows.split(), sep="\\n", file=file)
    ...     fit = [sys.executable, "-m", "tfr_dist", "fit", "s.csv", "t.csv", "--out", "one"]
    ...     done = subprocess.run(fit, cwd=folder, capture_output=True)
    ...     next_run(f"{folder}/one", f"{folder}/u.csv", f"{folder}/two").predictions().prediction.tolist()
    ['a', 'b', 'b']
    """
    if unknown := columns.keys() - set(COLUMNS):
        raise InputError(f"next_run takes the columns {', '.join(COLUMNS)}, and no {min(unknown)}.")
    if isinstance(text := columns.get("text"), str):
        columns["text"] = (text,)
    open_run(run)._take_in()
    files = [opinions] if isinstance(opinions, str | os.PathLike) else opinions
    job = FitJob(
        None,
        os.fspath(target),
        previous=os.fspath(run),
        reading=ReadOptions(**columns),
        opinions=tuple(os.fspath(own) for own in files),
        out=os.fspath(out),
        out_format="",
        from_python=True,
    )
    with showing_progress(progress) as display:
        drive(job, None, None, display)
    return open_run(out)
