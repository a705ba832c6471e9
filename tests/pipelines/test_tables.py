"""Storing results, writing the pages, and telling what is stale, in a small project of its own."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from pipelines import markdown, records, scores, spots, tables
from pipelines.tasks import SUITES
from pipelines.timings.rivals import shifted_domains

FIGURE = '''"""Words."""
import sys
from pipelines.datasets import data_file
from pipelines.helper import six
data_file("given.txt")
print("| a | b |\\n|---|---|\\n| \\\\1 |", six() // int(sys.argv[1]), "|")
'''
HELPER = "SIX = 6\ndef six():\n    own = SIX\n    return own\nUNUSED = [own for own in range(1)]\n"
ACCURACY = ("accuracy reuters office", "accuracy reuters --each")


class Project:
    """Its package answers `labels` in every spot check, and the fits of its suites are counted."""

    def __init__(self, root, capsys):
        self.root, self.capsys, self.labels, self.fits = root, capsys, np.zeros(1000, int), []

    def write(self, name, text):
        (self.root / name).parent.mkdir(exist_ok=True)
        (self.root / name).write_text(text)

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def commit(self):
        for line in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m x"):
            subprocess.run(["git", "-C", self.root, *line.split()], check=True, capture_output=True)
        return records.provenance()["commit"]

    def show(self, *commands):
        places = (f"<!-- python -m pipelines.{own} -->\nold\n<!-- end -->\n" for own in commands)
        self.write("docs/page.md", f"Before.\n{''.join(places)}After.\n")

    def page(self):
        return (self.root / "docs/page.md").read_text()

    def stale(self):
        self.capsys.readouterr()
        tables.main(["--list"])
        return [line.partition(" (it last took")[0] for line in self.capsys.readouterr().out.splitlines()]


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    own = Project(tmp_path, capsys)
    unwanted = shutil.ignore_patterns("results", "__pycache__")
    shutil.copytree(records.ROOT / "pipelines", tmp_path / "pipelines", ignore=unwanted)
    # The real one takes a second to import.
    reader = "import os\ndef data_file(name):\n    open(os.environ['TFR_DATA_READ_LOG'], 'a').write(name)\n"
    own.write("pipelines/datasets.py", reader)
    own.write("pipelines/figure.py", FIGURE)
    own.write("pipelines/helper.py", HELPER)
    own.write("tfr_dist/code.txt", "one")
    own.write("data/given.txt", "one")
    own.write(".gitignore", "__pycache__\n*.partial")
    monkeypatch.setenv("TFR_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(records, "ROOT", tmp_path)
    monkeypatch.setattr(spots, "run", lambda name: spots.outcome(own.labels))
    monkeypatch.setattr(spots, "OF_SCRIPTS", {"figure 3": [], "figure": ["tags"]})
    task = shifted_domains(20)
    own.tasks = {
        suite: [replace(task, name=f"{suite} {at}") for at in (1, 2)] for suite in ("reuters", "office")
    }
    for suite, tasks in own.tasks.items():
        monkeypatch.setitem(SUITES, suite, tasks.__iter__)

    def figures(task, settings, unadapted):
        own.fits.append(task.name)
        counts = dict.fromkeys(("rows", "sure", "sure_and_right", "strong", "warned"), 1)
        return scores.score(task, task.target_labels) | counts | {"confidence": 90}

    monkeypatch.setattr(scores, "tfr_figures", figures)
    own.first = own.commit()
    return own


def test_printed_tables_are_stored_as_data_and_stamped(project):
    project.show("figure 2")
    assert project.stale() == ["figure 2: it has not been measured"]
    tables.main([])
    assert records.read(records.path_of("figure 2"))["printed"] == [
        {"columns": ["a", "b"], "rows": [["\\1", "3"]]}
    ]
    assert "-->\n| a | b |\n|---|---|\n| \\1 | 3 |\n\n<sub>" in (first := project.page())
    assert f"measured at {project.first}, spot-checked at {project.first}," in first
    project.show("figure 2")
    tables.main(["--render"])
    assert project.page() == first
    project.write("tfr_dist/code.txt", "two")
    with pytest.raises(SystemExit, match="Commit your changes"):
        tables.main([])
    second = project.commit()
    tables.main([])
    assert project.page() == first.replace(f"checked at {project.first}", f"checked at {second}")


def test_only_labels_code_and_data_make_a_table_stale_and_nothing_a_timing(project):
    project.show("figure 2", "figure 3")
    tables.main([])
    project.edit("pipelines/figure.py", '"""Words."""', '"""Others."""\n\n# A comment.')
    project.edit("pipelines/helper.py", "range(1)", "range(2)")
    project.edit("pipelines/helper.py", "six():", "six() -> int:\n    'Six.'")
    project.labels[:5] = 1
    assert project.stale() == []
    project.labels[5] = 1
    assert project.stale() == ["figure 2: the spot check 'tags' changed 0.6% of its labels"]
    project.write("data/given.txt", "two")
    assert project.stale() == ["figure 2: its data changed"]
    project.edit("pipelines/helper.py", "SIX = 6", "SIX = 12")
    assert project.stale() == ["figure 2: its script changed"]
    project.commit()
    tables.main(["--again"])
    assert [project.page().count(cell) for cell in ("| 6 |", "| 2 |")] == [1, 1]
    tables.main(["--timings", "figure 3"])
    assert "| 4 |" in project.page()


def test_a_failure_leaves_its_table_alone_and_stops_no_other(project):
    project.show("figure 0", "figure 2")
    with pytest.raises(SystemExit, match=r"unchanged:\nfigure 0$"):
        tables.main([])
    assert "figure 0 -->\nold\n" in project.page()
    assert project.stale() == ["figure 0: it has not been measured"]


def test_a_suite_is_fitted_once_and_again_only_as_far_as_it_moved(project, monkeypatch):
    project.show(*ACCURACY)
    tables.main([])
    assert project.fits == ["reuters 1", "reuters 2", "office 1", "office 2"]
    assert project.page().count("| `reuters` |") == 2
    assert "| reuters: reuters 2 |" in project.page()

    project.fits.clear()
    project.tasks["office"][1] = replace(shifted_domains(30), name="office 2")
    assert project.stale() == ["plain office: its data changed", "accuracy office: its data changed"]
    tables.main([])
    monkeypatch.setattr(scores, "plain_score", None)
    monkeypatch.setattr(spots, "run", lambda name: spots.outcome(project.labels + (name == "sparse numbers")))
    tables.main([])
    assert project.fits == ["office 2", "reuters 1", "reuters 2"]
    assert project.stale() == []


@pytest.mark.parametrize(("code", "expected"), [("one", ["reuters 2"]), ("two", ["reuters 1", "reuters 2"])])
def test_a_stopped_suite_goes_on_unless_the_package_has_changed(project, monkeypatch, code, expected):
    project.show("accuracy reuters")
    figures = scores.tfr_figures

    def stopping(task, *others, **options):
        if task.name == "reuters 2":
            raise KeyboardInterrupt
        return figures(task, *others, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(scores, "tfr_figures", stopping)
        tables.main([])
    assert project.stale() == ["accuracy reuters: it has not been measured"]
    project.write("tfr_dist/code.txt", code)
    project.commit()
    project.fits.clear()
    tables.main([])
    assert project.fits == expected
    assert not [*project.root.rglob("*.partial")]


def test_what_a_script_prints_comes_back_from_its_data():
    text = "Title\n\n| a |  |\n|---|---|\n|  | 1 |\n\n| b |\n|---|\n\n```\n  x | y\n\nz\n```"
    assert markdown.parse(text)[1] == {"columns": ["a", ""], "rows": [["", "1"]]}
    assert markdown.spell(markdown.parse(text + "\n\n")) == text


def test_near_ties_may_swap_but_confidence_and_the_route_may_not():
    def found(labels="aab", confidence=0.8, adaptation="strong", tied=(True, False, False)):
        return spots.outcome(labels, tied, confidence=confidence, adaptation=adaptation)

    assert spots.difference(found(), found("bab", 0.81, tied=False)) is None
    assert spots.difference(found(), found("abb")) == "changed 33.3% of its labels"
    assert spots.difference(found(), found(confidence=0.7)) == "changed its confidence from 0.8 to 0.7"
    assert "strong to cautious" in spots.difference(found(), found(adaptation="cautious"))


def test_plain_is_stale_when_its_features_change_and_the_fits_are_not_repeated(project):
    project.show("accuracy office")
    tables.main([])
    project.edit("pipelines/scores.py", "LinearSVC(random_state=0)", "LinearSVC(random_state=1)")
    assert project.stale() == ["plain office: its script changed"]
    project.commit()
    tables.main([])
    assert project.fits == ["office 1", "office 2"]
    project.edit("pipelines/plain.py", "min_df=2", "min_df=3")
    assert "plain office: its script changed" in project.stale()
