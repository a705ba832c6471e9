"""The figures that the terminal and the report show."""

import re
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest

from tests.support.reviews import tickets
from tests.support.wider import rated, tagged
from tfr_dist import TFR, TFRRegressor, TFRTagger
from tfr_dist.cli.output import print_findings
from tfr_dist.evaluation.wording import basis

QUEUE = "Customer service > Complaints about an order that was placed on the web site > Queue "
CLASSES = [QUEUE + letter for letter in "abcdefghijklmnopqrstuvwxy"]
JOBS = {
    "classes": (TFR, lambda *own: tickets(*own, CLASSES)),
    "tags": (TFRTagger, tagged),
    "number": (TFRRegressor, rated),
}


@pytest.fixture(scope="module")
def findings():
    found = {}
    for task, (kind, make) in JOBS.items():
        source, target = make(150, "mail", 0), make(40, "chat", 1)
        labels = source.label.str.split(";") if task == "tags" else source.label
        found[task] = kind(embed=False).fit(source.text, labels, target.text)._findings
    return found


@pytest.fixture
def shown(findings, capsys):
    """The terminal's text and the report's markup, once `change` has had each estimate."""

    def both(task, change, **audit):
        summary = deepcopy(findings[task].summary(None))
        for measure, own in summary["estimates"].items():
            for name, estimate in [(measure, own)] if "value" in own else own.items():
                estimate.update(change(name))
        summary["audit"] |= audit
        print_findings(summary)
        page = findings[task].page(summary, in_folder=True).decode()
        return capsys.readouterr().out, page.partition("<body>")[2]

    return both


@pytest.mark.slow
def test_one_table_has_the_largest_estimated_shares_first_with_whole_names(shown):
    shares = pd.Series(np.random.default_rng(0).dirichlet(np.ones(25)), CLASSES)

    def audited(name):
        share = shares.get(name, 0.5)
        return {"value": share, "low": share / 2, "high": share * 2}

    terminal, page = shown("classes", audited, rows=40)
    largest = shares.sort_values(ascending=False).index.tolist()
    assert re.findall(f"{QUEUE}[a-z]", terminal) == largest[:12]
    assert not re.search("(?i)kernel|weight|gap", terminal)
    rows = re.findall(
        r'(?s)<tr><td><bdi class="name">([^<]*)</bdi>(.*?)</tr>', page.partition("</details>")[0]
    )
    assert [name.replace("&gt;", ">") for name, _ in rows] == largest
    bar, left, width = map(float, re.findall(r"(?:left|width): ([\d.]+)%", rows[0][1]))
    assert (bar, left, width) == (50, 25, 75)
    assert page.count('class="interval"') == 25
    assert "same label" not in page
    assert page.index("Technical details") < page.index("Kernel weights")


@pytest.mark.parametrize("task", JOBS)
def test_where_nothing_supports_a_figure_none_is_shown(shown, task):
    for text in shown(task, lambda _: {"value": None, "low": None, "high": None}):
        assert "To measure that, use tfr audit" in text
        assert not re.search(r"Estimated|estimated true|Confidence|None|\bnan\b", text)
    for text in shown(task, lambda _: {"value": None, "low": 0.4, "high": 0.9}, rows=20, blank=9):
        assert "40.0% to 90.0%" in text
        assert ("0.4 to 0.9" in text) == (task == "number")
        assert "Answer those" in text
        assert not re.search(r"None|\bnan\b|(>|: )none", text)


@pytest.mark.parametrize(
    ("audit", "low", "said"),
    [
        ({"rows": 30, "narrows_at": 38}, 0.4, "narrow next at 38 rows"),
        ({"rows": 30, "replaced": 900}, 0.4, "audit began: 900. Audit more rows to get a single figure"),
        ({"rows": 0, "picked": 450}, None, "and of those that you supplied, are right"),
    ],
)
def test_the_user_is_told_how_to_get_a_better_figure(audit, low, said):
    assert said in basis(audit, {"value": None, "low": low, "high": low}, "audit")
