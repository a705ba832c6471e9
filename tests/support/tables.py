import json
from pathlib import Path

import pandas as pd


def read_csv(path):
    """Every cell as it was typed."""
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def read_summary(run):
    return json.loads(Path(run, "summary.json").read_text())
