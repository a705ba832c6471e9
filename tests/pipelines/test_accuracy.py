from dataclasses import replace

import numpy as np
import pytest

from pipelines import accuracy, scores
from pipelines.accuracy import Result
from pipelines.tasks import Task
from pipelines.timings.rivals import shifted_domains

SCORE = {"accuracy": 80, "macro_f1": 70}
FIT = SCORE | {"confidence": 80, "rows": 4, "sure": 3, "sure_and_right": 2, "strong": True, "warned": False}


def test_macro_f1_counts_only_the_classes_of_the_target():
    task = Task("letters", [], np.array([]), [], np.array(list("aaab")))
    assert scores.score(task, np.array(list("aaac"))) == {"accuracy": 75, "macro_f1": 50}


def test_a_suite_shows_means_its_worst_task_and_pooled_confidence():
    other = {"accuracy": 76, "rows": 2, "sure": 1, "sure_and_right": 1, "strong": False, "warned": True}
    results = [
        Result("a", {"accuracy": 60, "macro_f1": 50}, FIT | {"accuracy": 90, "macro_f1": 80}),
        Result("b", SCORE, FIT | other),
    ]
    assert accuracy.summarise(results) == (
        *("70.0 (60.0)", "83.0 (75.0)", "-4.0", "1 of 2", "1", "7.0", "75.0 (67%)"),
    )


@pytest.mark.parametrize(
    ("figures", "expected"),
    [
        ({"accuracy": 78}, None),
        ({"accuracy": 77.5}, "-2.5 against plain, without a warning"),
        ({"accuracy": 78.5, "unadapted_accuracy": 70}, "-1.5 against plain, without a warning"),
        ({"accuracy": 85, "unadapted_accuracy": 86}, None),
        ({"unadapted_accuracy": 90, "warned": True}, "-10.0 against no adaptation, with a warning"),
    ],
)
def test_a_task_is_held_against_the_better_yardstick(figures, expected):
    assert Result("a", SCORE, FIT | figures).harm() == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("alpha=0.5", 0.5),
        ("learn_weights=False", False),
        ("solver=dense", "dense"),
        ("solver='dense'", "dense"),
    ],
)
def test_settings_are_literals_or_bare_words(text, expected):
    assert accuracy.parse_setting(text) == (text.partition("=")[0], expected)


def test_the_table_has_a_row_for_each_task_from_one_fit_with_the_settings(monkeypatch, capsys):
    alphas, task = [], shifted_domains(40)

    class RecordingTFR(scores.TFR):
        def fit(self, *data, **options):
            alphas.append(self.alpha)
            return super().fit(*data, **options)

    monkeypatch.setattr(scores, "TFR", RecordingTFR)
    for suite in ("digits", "harms"):
        monkeypatch.setitem(accuracy.SUITES, suite, [replace(task, name="a")].__iter__)

    accuracy.main(["digits", "harms", "--each", "--set", "alpha=2"])

    rows = [line[2:-2].split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
    assert [row[0] for row in rows] == ["suite", "digits: a", "`digits`", "harms: a", "`harms`"]
    assert rows[0][-1] == "no adaptation"
    assert [bool(row[-1]) for row in rows[1:]] == [False, False, True, True]
    assert alphas == [2, 2]


@pytest.mark.parametrize(
    ("arguments", "message"), [(["news"], "no suite named news"), (["--set", "alfa=1"], "got 'alfa=1'")]
)
def test_misspellings_are_refused_before_any_work(arguments, message, capsys):
    with pytest.raises(SystemExit):
        accuracy.main(arguments)
    assert message in capsys.readouterr().err


def test_missing_data_ends_with_a_message(monkeypatch):
    monkeypatch.delenv("TFR_DATA", raising=False)
    with pytest.raises(SystemExit, match=r"docs/data\.md"):
        accuracy.main(["office"])


def test_stored_results_are_never_made_up_by_fitting():
    with pytest.raises(SystemExit, match=r"Nothing is stored for .*accuracy office alpha=7"):
        accuracy.main(["office", "--stored", "--set", "alpha=7"])
