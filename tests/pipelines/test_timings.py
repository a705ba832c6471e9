import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from pipelines import tables
from pipelines.generated import write_corpus
from pipelines.measure import Measurement
from pipelines.tasks import Task
from pipelines.timings import gpu, rivals, scaling
from pipelines.timings.__main__ import CASES, main
from pipelines.timings.harness import GIBIBYTE, Timing, corpus_job, in_turns
from pipelines.timings.plot import draw, draw_accuracy
from tests.fixtures.cards import fake_cards, fake_cards_in_children, require


@pytest.mark.slow
def test_both_commands_run_and_are_scored_from_their_files(capsys):
    animals, trees = ["fox", "owl", "elk", "hare"], ["oak", "elm", "ash", "fir"]
    generator = np.random.default_rng(0)
    texts = [" ".join(generator.choice(words, 3)) for words in [animals, trees] * 40]
    labels = np.array(["animal", "tree"] * 20)

    rivals.compare_with_script(Task("nature", texts[:40], labels, texts[40:], labels), 1, "plain")

    _, _, plain, tfr = (
        line.strip("| ").split(" | ") for line in capsys.readouterr().out.strip().splitlines()
    )
    assert (plain[0], plain[-1]) == ("`pipelines.plain`", "100.0")
    assert (tfr[0], tfr[-1]) == ("`tfr fit`", "100.0")


@pytest.mark.slow
def test_skada_and_tfr_fit_the_same_rows(capsys):
    pytest.importorskip("skada")
    rivals.compare_with_skada(rivals.shifted_domains(30, 5), repeats=1)

    assert "60 generated rows of 5 features" in capsys.readouterr().out


def test_without_skada_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "skada", None)
    with pytest.raises(SystemExit, match=r"pip install.*bench"):
        rivals.compare_with_skada(rivals.shifted_domains(30, 5), repeats=1)


def test_runs_take_turns_and_the_median_one_is_kept():
    seconds = iter([9, 1, 2, 5, 4, 3])
    first, second = in_turns(3, *[lambda: SimpleNamespace(seconds=next(seconds))] * 2)
    assert (first.seconds, second.seconds) == (4, 3)


def staged():
    measurement = Measurement(9, [(moment, size * GIBIBYTE) for moment, size in enumerate([1, 4, 9, 2, 3])])
    spans = [("a", 0, 1.5), ("b", 1.5, 1), ("a", 2.5, 1), ("between samples", 3.5, 0.25)]
    stages = [dict(zip(("stage", "started", "seconds"), span, strict=True)) for span in spans]
    return Timing(measurement, 9, 100, {"stages": stages})


def test_a_recurring_stage_adds_its_times_and_keeps_its_highest_peak():
    assert staged().stages == {"a": (2.5, 4), "b": (1, 9), "between samples": (0.25, 3)}


def test_the_stages_are_drawn(tmp_path):
    draw({"rows": {100: staged(), 200: staged()}, "classes": {5: staged()}}, tmp_path / "plot.png")
    draw_accuracy(staged(), {"default": staged()}, tmp_path / "budget.png")
    assert [path.read_bytes()[:4] for path in tmp_path.iterdir()] == [b"\x89PNG"] * 2


@pytest.mark.slow
def test_without_adaptation_the_generated_task_is_neither_hopeless_nor_solved():
    with corpus_job(partial(write_corpus, rows=3000)) as job:
        assert 60 < job.script("plain").accuracy < 92


@pytest.mark.slow
def test_the_processor_time_is_shared_out(capsys, monkeypatch):
    monkeypatch.setattr(scaling, "write_stitched", write_corpus)
    scaling.print_shares([], 500, repeats=1)
    documents, _, _, driver, scheduler, *_ = capsys.readouterr().out.splitlines()[-1][2:].split(" | ")
    assert documents == "500, `--fit-rows all`"
    assert 0 < float(driver) < 100 - float(scheduler)


def test_more_workers_divide_only_the_workers_time():
    assert scaling.Shares(staged(), scheduler=1, workers=6).foretold(3) == 5


def test_without_a_gpu_its_timing_stops(monkeypatch):
    fake_cards(monkeypatch, 0)
    with pytest.raises(SystemExit, match=r"needs a GPU.*tfr_dist\[gpu\]"):
        main(["gpu"])


@pytest.mark.slow
def test_the_gpu_s_timing_runs_on_a_make_believe_card(real_encoders, data_dir, tmp_path, monkeypatch, capsys):
    require("sentence_transformers")
    fake_cards(monkeypatch)
    users = fake_cards_in_children(monkeypatch, tmp_path / "site", "0")
    # Half precision is slow on a processor, so the sentences are short.
    monkeypatch.setattr("pipelines.stitched.FEWEST_WORDS", 2)
    monkeypatch.setattr("pipelines.stitched.MOST_WORDS", 2)
    gpu.print_gpu(1, rows=60, source_rows=40)
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    assert [row[0].split()[-1] for row in rows] == ["`pipelines.gpu_script`", "cuda`", "cpu`"]
    assert users("transformers") == ["0", "0"]  # the script and one of the fits


def test_every_timing_on_a_page_is_a_case():
    names = {own.name for own in tables.measurements() if own.name.startswith("timings ")}
    assert names
    assert names <= {f"timings {case}" for case in CASES}


@pytest.mark.parametrize("arguments", [["nothing"], ["work", "--repeats", "0"]])
def test_a_wrong_command_is_refused(arguments):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
