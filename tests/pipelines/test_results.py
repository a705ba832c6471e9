"""The docs' figures are the stored results, and those are still what the package gives."""

import re

import pytest

from pipelines import spots, tables
from pipelines.accuracy import Table
from pipelines.measurements import Present
from pipelines.records import ROOT

FIGURE = re.compile(r"(?<![\w.])\d+\.\d+(?!\.?\d)")


@pytest.mark.parametrize("page", tables.pages(), ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_shows_the_stored_results(page):
    text = page.read_text("utf-8")
    assert tables.rendered(text) == text, "Run python -m pipelines.tables --render"


def test_every_stored_result_is_on_a_page():
    """`pipelines.tables` deletes the others, so a page that it overlooks would lose its results."""
    assert set(ROOT.glob("pipelines/results/*/*.json")) <= {own.path for own in tables.measurements()}


def test_the_readme_quotes_the_stored_results():
    """A row of its table is of the suite that it names. Any other figure is in a table of real jobs."""
    texts = (page.read_text("utf-8") for page in tables.pages())
    commands = [found["command"] for text in texts for found in tables.PLACE.finditer(text)]
    jobs = [own for own in commands if re.search(r"pipelines\.(accuracy work|answers|audits)", own)]
    bodies = {own: tables.Place(own).body() for own in jobs}
    if not all(bodies.values()):
        pytest.skip("Some results have not been measured, which fails a slow test")
    section = re.search(r"(?s)\n## Results\n(.*?)\n## ", (ROOT / "README.md").read_text("utf-8"))[1]
    table = next(tables.Place(own).table for own in jobs if "accuracy" in own)
    rows = [line for line in section.splitlines() if line.startswith("|") and FIGURE.search(line)]
    assert rows
    for row in rows:
        suite = re.search(r"`([\w-]+)`", row)
        assert suite, f"Name the suite in {row}"
        own = Table([suite[1]], {}, [name for name in table.rivals if name == suite[1]])
        assert set(FIGURE.findall(row)) <= set(FIGURE.findall([*own.lines(stored=True)][1])), row
    shown = set(FIGURE.findall("\n".join(body.partition("<sub>")[0] for body in bodies.values())))
    assert set(FIGURE.findall(section)) <= shown


def test_the_spot_checks_that_tables_name_exist():
    assert {name for own in tables.measurements() for name in own.checks} <= spots.SPOTS.keys()


@pytest.mark.slow
def test_no_table_is_stale(data_dir, real_encoders):
    present = Present()
    stale = "\n".join(tables.stale(tables.measurements(), present))
    assert not stale, (
        f"Commit, run `python -m pipelines.tables --jobs 2`, and commit what it writes:\n{stale}"
    )
    routes = [
        present.spot(own)["adaptation"] for own in ("tweets", "topics", "tweets by terms", "topics by terms")
    ]
    assert routes == ["cautious", "strong"] * 2, "A route has lost its spot check: see pipelines/spots.py"
