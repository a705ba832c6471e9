"""The Python examples of docs/usage.md and docs/review.md run as they stand."""

import re
from pathlib import Path

import pytest

from tests.fixtures.commands import shared_scheduler, tfr

PAGE = Path(__file__).parents[2] / "docs/usage.md"


@pytest.mark.slow
def test_the_examples_label_the_demos_target(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with shared_scheduler() as scheduler:
        tfr(f"demo --scheduler {scheduler}")
    names = {}
    for example in re.findall(r"(?s)```python\n(.*?)```", PAGE.read_text(encoding="utf-8")):
        exec(example, names)
    assert (names["model"].transduction_ == names["target"].label.compute()).mean() > 0.95
    assert {"report.html", "model.tfr"} <= {path.name for path in tmp_path.iterdir()}
    for example in re.findall(
        r"(?s)```python\n(.*?)```", PAGE.with_name("review.md").read_text(encoding="utf-8")
    ):
        exec(example, names)
    assert names["review"].estimates()["accuracy"]["low"] > 0.9
