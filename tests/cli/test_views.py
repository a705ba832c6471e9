"""Several views from the command line and from a sweep file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.fixtures.networks import write_network
from tests.fixtures.problems import documents
from tfr_dist import InputError, ResourceError, load
from tfr_dist.runs.jobs import FitJob, ReadOptions
from tfr_dist.runs.sweep.grid import parse_grid

TEXT = documents()
FIT = ("fit", "source.jsonl", "target.jsonl", "--out", "run")


def write_tables(source, target):
    for name, columns in (("source", source), ("target", target)):
        pd.DataFrame(columns).to_json(f"{name}.jsonl", orient="records", lines=True)


def views_of_run():
    return list(load("run/model.tfr").predictor_.encoders)


def accuracy(rows, truth):
    return np.mean(load("run/model.tfr").predict(rows) == truth)


def test_characters_read_a_language_without_spaces(tfr):
    random = np.random.default_rng(0)
    topics = {
        "food": ["米饭", "面条", "饺子", "寿司", "うどん"],
        "travel": ["火车", "飞机", "旅馆", "切符", "ホテル"],
    }
    labels = np.array(list(topics) * 20)
    source, target = (
        [f"{opening}{''.join(random.choice(topics[label], 4))}" for label in labels] for opening in "我你"
    )
    write_tables({"text": source, "label": labels}, {"text": target})
    tfr(*FIT, "--chars", "--no-words")
    assert views_of_run() == ["characters"]
    assert accuracy(target, labels) == 1


def test_every_kind_of_view_is_judged_weighted_and_applied(tfr):
    write_network(Path("net"))
    numbers = np.random.default_rng(0).random((30, 2)).tolist()
    write_tables(
        {"text": TEXT.Xs, "embedding": numbers, "label": TEXT.ys},
        {"text": TEXT.Xt, "embedding": numbers[:24]},
    )
    tfr(*FIT, "--chars", "--embed", "net", "--vectors", "embedding", "--ngrams", 2)
    model, names = load("run/model.tfr"), ["words", "characters", "embedding", "embedding vectors"]
    assert views_of_run() == list(model.homophily_) == names
    assert {kernel.name.split(":")[0] for kernel in model.kernels_} == set(names)
    assert [model.views[name].ngrams for name in names[:2]] == [2, 4]
    assert model.graph_weights_["embedding vectors"] < model.graph_weights_["embedding"]

    pd.DataFrame({"body": TEXT.Xt, "embedding": numbers[:24]}).to_parquet("new.parquet")
    predict = ("predict", "run/model.tfr", "new.parquet", "--text", "body", "--out")
    tfr(*predict, "labels.csv")
    assert pd.read_csv("labels.csv").iloc[:, 1].tolist() == TEXT.yt.tolist()
    write_network(Path("net"), seed=1)
    tfr(*predict, "other.csv", refused="other weights")


def test_a_run_is_not_resumed_with_other_weights(tfr, monkeypatch):
    def stop(*_):
        raise ResourceError("Stopped.")

    write_network(Path("net"))
    write_tables({"text": TEXT.Xs, "label": TEXT.ys}, {"text": TEXT.Xt})
    with monkeypatch.context() as patch:
        patch.setattr("tfr_dist.fit.before_and_after", stop)
        tfr(*FIT, "--embed", "net", refused="Stopped")
    write_network(Path("net"), seed=1)
    tfr(*FIT, "--embed", "net", "--resume", refused="cannot be resumed")
    write_network(Path("net"))
    tfr(*FIT, "--embed", "net", "--resume")
    assert accuracy(TEXT.Xt, TEXT.yt) == 1


def test_documents_are_shown_when_only_an_embedding_reads_them(tfr):
    write_network(Path("net"))
    write_tables({"text": TEXT.Xs, "label": TEXT.ys}, {"text": TEXT.Xt})
    tfr(*FIT, "--embed", "net", "--no-words", "--kernels", "linear")
    sheet = pd.read_csv("run/to_check.csv")
    assert sheet.text.tolist() == [TEXT.Xt[row] for row in sheet.id]


def test_a_submitted_job_names_the_models_folder_in_full(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net").mkdir()
    for given, sent in [("net", str(Path.cwd() / "net")), ("owner/name", "owner/name")]:
        job = FitJob("s.csv", "t.csv", reading=ReadOptions(embed=given), out="run")
        assert job.with_inputs(str.upper).reading.embed == sent


def test_each_text_column_gets_each_view(tfr):
    write_tables({"a": TEXT.Xs, "b": TEXT.Xs, "label": TEXT.ys}, {"a": TEXT.Xt, "b": TEXT.Xt})
    tfr(*FIT, "--text", "a", "--text", "b", "--chars", "--kernels", "linear")
    assert views_of_run() == ["a words", "a characters", "b words", "b characters"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--no-words"], "needs --chars or --embed"),
        (["--no-text", "--chars"], "cannot go with --no-text"),
        (["--no-words", "--chars", "--ngrams", 2], "nothing for --ngrams"),
        (["--embed", "./absent"], "not a folder"),
        (["--embed", ""], "must be a folder or a name"),
    ],
)
def test_flags_that_cannot_work_are_refused(flags, message, tfr):
    write_tables({"text": TEXT.Xs, "label": TEXT.ys}, {"text": TEXT.Xt})
    tfr(*FIT, *flags, refused=message)
    assert not Path("run").exists()


def test_a_sweep_file_names_the_views(tmp_path):
    (tmp_path / "net").mkdir()
    tasks = [{"source": "s.csv", "target": "t.csv"}]
    grid = parse_grid({"tasks": tasks, "columns": {"chars": True, "embed": "net"}}, str(tmp_path))
    assert grid.tasks[0].reading == ReadOptions(chars=True, embed=str(tmp_path / "net"))
    with pytest.raises(InputError, match="true or false"):
        parse_grid({"tasks": tasks, "columns": {"chars": "no"}})
