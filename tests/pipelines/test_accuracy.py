import numpy as np
import pytest

from pipelines import accuracy
from pipelines.accuracy import Result, Score
from pipelines.speed import shifted_domains


def test_macro_f1_counts_only_the_classes_of_the_target():
    assert Score.of(np.array(list("aaab")), np.array(list("aaac"))) == Score(75, 50)


def test_a_suite_shows_means_its_worst_task_and_pooled_confidence():
    results = [
        Result(Score(60, 50), Score(90, 80), np.array([1, 1, 1, 0.6]), np.array([1, 1, 0, 0]), strong=True),
        Result(Score(80, 70), Score(76, 74), np.array([1, 0.6]), np.array([1, 1]), warned=True),
    ]
    assert accuracy.summarise(results) == (
        *("70.0 (60.0)", "83.0 (77.0)", "-4.0", "1 of 2", "1", "30.0", "75.0 (67%)"),
    )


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


def test_the_table_has_a_row_for_each_task_and_settings_reach_the_model(monkeypatch, capsys):
    alphas = []

    class RecordingTFR(accuracy.TFR):
        def fit(self, *data, **options):
            alphas.append(self.alpha)
            return super().fit(*data, **options)

    monkeypatch.setattr(accuracy, "TFR", RecordingTFR)
    monkeypatch.setitem(accuracy.SUITES, "digits", lambda: iter([shifted_domains(40)]))

    accuracy.main(["digits", "--each", "--set", "alpha=2"])

    names = [line.split("|")[1].strip() for line in capsys.readouterr().out.strip().splitlines()]
    assert names == ["suite", "---", "digits: shifted Gaussians", "`digits`"]
    assert alphas == [2]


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
