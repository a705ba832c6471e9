"""Both qualities beside two ways to fine-tune the encoder, from the source alone and with 100 answers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pipelines import records
from pipelines.markdown import print_header, print_row
from pipelines.measure import measure
from pipelines.plain import read_table
from pipelines.tasks import QUESTIONS, SUITES, Task
from pipelines.timings.harness import TFR, in_turns, written
from pipelines.timings.review import fill

ANSWERS = 100
# Short documents, since a processor takes hours to fine-tune on long ones. The first task of each.
CORPORA = "airline_complaints", "airline_sentiment", "emotion_genres", "youtube_spam", "hint3_curekart"
SCRIPTS = {"SetFit": "setfit_script", "Fine-tuning": "tuning_script"}


def _fit_and_update(task: Task, *flags: str) -> tuple[list[float], np.ndarray]:
    """Accuracy and seconds before the answers and with them, and the rows that the audit drew."""
    with written(task) as job, TemporaryDirectory(prefix="tfr-timing-") as folder:
        fit, run = job.fit_into(Path(folder), *flags), Path(folder, "run")
        variables = {"TFR_CACHE": str(Path(folder, "cache"))}
        measure([*TFR, "audit", run, "--rows", str(ANSWERS), "--seed", "0"], variables)
        answered = read_table(run / "audit.csv")["id"].to_numpy(int)
        fill(run / "audit.csv", task.target_labels, task.source_labels, ANSWERS)
        update = measure([*TFR, "update", run], variables)
        is_right = read_table(run / "predictions.csv")["prediction"] == task.target_labels.astype(str)
    accuracy = 100 * np.delete(is_right.to_numpy(), answered).mean()
    return [fit.accuracy, fit.seconds, accuracy, update.seconds], answered


def _with_answers(task: Task, rows: np.ndarray) -> Task:
    """Those target rows become source rows."""
    others = np.delete(np.arange(len(task.target_labels)), rows)
    return replace(
        task,
        source=[*task.source, *(task.target[row] for row in rows)],
        source_labels=np.r_[task.source_labels, task.target_labels[rows]],
        target=[task.target[row] for row in others],
        target_labels=task.target_labels[others],
    )


def _figures(task: Task, repeats: int) -> Iterator[tuple[str, list[float]]]:
    figures, answered = _fit_and_update(task)
    yield "`tfr fit`", figures
    question = QUESTIONS[task.name.partition(",")[0]]
    figures, drawn = _fit_and_update(task, "--quality", "best", "--question", question)
    assert set(drawn) == set(answered), "one seed drew two audits"
    yield "`--quality best`", figures
    for name, script in SCRIPTS.items():
        with written(task) as alone, written(_with_answers(task, answered)) as joined:
            timings = in_turns(repeats, partial(alone.script, script), partial(joined.script, script))
        yield name, [figure for own in timings for figure in (own.accuracy, own.seconds)]


def print_rivals(repeats: int) -> None:
    tasks = [*SUITES["work"](), *SUITES["wide"]()]
    # The table takes over an hour, so an interrupted run goes on from the tasks that it had finished.
    progress = records.path_of("timings fine-tuning").with_suffix(".partial")
    here = records.provenance()
    setting = {"commit": here["commit"], "machine": here["machine"], "repeats": repeats}
    kept = records.read(progress)
    finished = kept["tasks"] if kept.get("setting") == setting else {}
    print_header("task", "method", "accuracy", "seconds", f"with {ANSWERS} answers", "further seconds")
    by_method: dict[str, list[list[float]]] = {}
    for corpus in CORPORA:
        task = next(own for own in tasks if own.name.startswith(corpus))
        if task.name not in finished:
            finished[task.name] = dict(_figures(task, repeats))
            records.write(progress, {"setting": setting, "tasks": finished})
        for at, (name, figures) in enumerate(finished[task.name].items()):
            print_row("" if at else task.name, name, *(f"{own:.1f}" for own in figures))
            by_method.setdefault(name, []).append(figures)
    for at, (name, rows) in enumerate(by_method.items()):
        print_row("" if at else "mean", name, *(f"{own:.1f}" for own in np.mean(rows, axis=0)))
    progress.unlink()
