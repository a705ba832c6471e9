import sys

import numpy as np
import pytest

from pipelines import speed
from pipelines.tasks import Task


@pytest.mark.slow
def test_both_commands_run_and_are_scored_from_their_files(capsys):
    animals, trees = ["fox", "owl", "elk", "hare"], ["oak", "elm", "ash", "fir"]
    generator = np.random.default_rng(0)
    texts = [" ".join(generator.choice(words, 3)) for words in [animals, trees] * 40]
    labels = np.array(["animal", "tree"] * 20)

    speed.compare_with_script(Task("nature", texts[:40], labels, texts[40:], labels), 1, "plain")

    _, _, plain, tfr = (
        line.strip("| ").split(" | ") for line in capsys.readouterr().out.strip().splitlines()
    )
    assert (plain[0], plain[-1]) == ("`pipelines.plain`", "100.0")
    assert (tfr[0], tfr[-1]) == ("`tfr fit`", "100.0")


def test_skada_and_tfr_fit_the_same_rows(capsys):
    pytest.importorskip("skada")
    speed.compare_with_skada(speed.shifted_domains(30, 5), repeats=1)

    assert "60 generated rows of 5 features" in capsys.readouterr().out


def test_without_skada_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "skada", None)
    with pytest.raises(SystemExit, match=r"pip install.*bench"):
        speed.main(["skada"])
