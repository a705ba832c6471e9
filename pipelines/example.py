"""The worked example: two files, a fit, answers and an audit. The data's own labels answer for the user."""

import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from pipelines.datasets import MissingDataError, load_job_side

CORPUS, SOURCE, TARGET = "airline_sentiment", "southwest", "united"


def tfr(folder: Path, line: str) -> None:
    words = [sys.executable, "-m", "tfr_dist", *shlex.split(line)]
    printed = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=True).stdout
    print(f"```console\n$ tfr {line}\n{printed.strip()}\n```\n".replace(f"{folder}/", ""))


def fill(folder: Path, name: str, truth: pd.Series, rows: int) -> None:
    sheet = pd.read_csv(folder / name, keep_default_na=False)
    sheet.loc[: rows - 1, "label"] = truth[sheet["id"][:rows]].to_numpy()
    sheet.to_csv(folder / name, index=False)
    print(f"*The first {rows} labels of `{name}` are filled in.*\n")


def main() -> None:
    try:
        source, target = (load_job_side(CORPUS, domain).reset_index(drop=True) for domain in (SOURCE, TARGET))
    except MissingDataError as error:
        sys.exit(str(error))
    with TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        source[["text", "label"]].to_csv(folder / f"{SOURCE}.csv", index=False)
        target[["text"]].to_csv(folder / f"{TARGET}.csv", index=False)
        tfr(folder, f"fit {SOURCE}.csv {TARGET}.csv --out run")
        fill(folder, "run/to_check.csv", target["label"], 20)
        tfr(folder, "update run")
        tfr(folder, "audit run --rows 300 --seed 0")
        fill(folder, "run/audit.csv", target["label"], 300)
        tfr(folder, "update run --precision 0.9")
        delivered = pd.read_csv(folder / "run/predictions.csv")
    is_right, is_auto = delivered["prediction"] == target["label"], delivered["route"] == "auto"
    print(
        f"*By all the data's labels, {is_right.mean():.1%} of `run/predictions.csv` is right, and "
        f"{is_right[is_auto].mean():.1%} of its {is_auto.sum():,} `auto` rows.*"
    )


if __name__ == "__main__":
    main()
