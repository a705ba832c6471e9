import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from tests.runs.harness import CrashAt, CrashError, assert_same_predictions, execute, fit_job, stamps, tfr
from tfr_dist import InputError
from tfr_dist.methods.tfr.weights import WeightSearch
from tfr_dist.runs.demo import write_demo_corpus
from tfr_dist.runs.folder import RunFolder
from tfr_dist.runs.jobs import Job
from tfr_dist.runtime.progress import Progress


def crash(job, stage):
    with pytest.raises(CrashError):
        execute(job, CrashAt(stage))


@pytest.mark.slow
@pytest.mark.parametrize("form", ["tiles", "landmarks"])
def test_the_learned_weights_are_reused(tickets, undisturbed, tmp_path, monkeypatch, form):
    expected = undisturbed(form)
    crash(fit_job(tickets, tmp_path, form), "Labelling the target")
    kept, descents, descend = stamps(tmp_path / "blocks/checkpoints"), [], WeightSearch.descend
    monkeypatch.setattr(WeightSearch, "descend", lambda *given: (descents.append(given[1]), descend(*given)))
    execute(fit_job(tickets, tmp_path, form, resume=True, keep_blocks=True))
    assert "weights" not in descents
    assert stamps(tmp_path / "blocks/checkpoints") == kept
    assert_same_predictions(tmp_path, expected)


@pytest.mark.slow
@pytest.mark.parametrize("finished", [False, True])
def test_other_data_or_settings_are_refused_and_harm_nothing(tickets, undisturbed, tmp_path, finished):
    run = tmp_path / "run"
    if finished:
        shutil.copytree(undisturbed(), run)
    else:
        crash(fit_job(tickets, run), "Learning kernel weights")
    before = stamps(run)
    other_text = write_demo_corpus(tmp_path, rows=150, seed=1)[1]
    other_labels = tmp_path / "relabelled.csv"
    other_labels.write_text(tickets[0].read_text().replace(",billing\n", ",fault\n", 1))
    for job in (
        fit_job((tickets[0], other_text), run, resume=True),
        fit_job((other_labels, tickets[1]), run, resume=True),
        fit_job(tickets, run, "landmarks", resume=True),
    ):
        with pytest.raises(InputError, match="other data or settings"):
            execute(job)
        assert stamps(run) == before
    execute(fit_job(tickets, run, resume=True))
    assert_same_predictions(run, undisturbed())


def test_a_folder_that_holds_no_run_is_not_resumed(tickets, tmp_path):
    (tmp_path / "predictions.csv").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        execute(fit_job(tickets, tmp_path, resume=True))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_of_runs_that_start_together_one_gets_the_folder(tmp_path):
    together = Barrier(8, timeout=60)

    def start(_):
        together.wait()
        try:
            with RunFolder.at(str(tmp_path / "run")).claimed(Job(out="run", resume=True), Progress()):
                together.wait()
                return True
        except InputError:
            together.wait()
            return False

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(start, range(8))) == 1


def test_status_and_cancel_where_nothing_runs(undisturbed, tmp_path):
    assert "There is no run" in tfr("status", tmp_path, exit_code=1)
    assert "nothing to cancel" in tfr("cancel", undisturbed())
