from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file, make_blobs
from sklearn.svm import LinearSVC

from pipelines.plain import tfidf
from tests.support.tables import read_csv, read_summary
from tfr_dist import TFR, PaperTFR, load


@pytest.mark.slow
def test_a_run_holds_the_librarys_predictions_and_no_scratch(tfr, tickets):
    printed = tfr("fit", *tickets, "--out", "run")
    source, target = map(read_csv, tickets)
    written = read_csv("run/predictions.csv")
    expected = TFR().fit(source.text, source.label, target.text).predict_proba(target.text)
    assert list(written) == ["id", "prediction", "confidence", "p_billing", "p_delivery", "p_fault"]
    assert written.id.tolist() == target.id.tolist()
    np.testing.assert_allclose(written.iloc[:, 3:].astype(float), expected, atol=1e-3)
    assert not Path("run/blocks").exists()
    assert all(word in printed for word in ("billing", "no adaptation", "predictions.csv"))
    assert "Kernel" not in printed


def test_the_scores_are_those_of_the_predictions_and_of_a_linear_svm(tfr, tickets):
    tfr("fit", *tickets, "--out", "run", "--ngrams", 1)
    source, target = map(read_csv, tickets)
    source_features, target_features = tfidf(source.text.tolist(), target.text.tolist())
    plain = LinearSVC(random_state=0).fit(source_features, source.label).score(target_features, target.label)
    scores = read_summary("run")["scores"]
    assert (
        scores["adapted"]["accuracy"] == (read_csv("run/predictions.csv").prediction == target.label).mean()
    )
    assert scores["unadapted"]["accuracy"] == pytest.approx(plain, abs=0.015)
    assert scores["adapted"]["accuracy"] > plain + 0.1


@pytest.mark.slow
def test_target_labels_change_only_the_score(tfr, tickets):
    target = read_csv(tickets[1])
    target.assign(label="fault").to_csv("wrong.csv", index=False)
    target.drop(columns="label").to_csv("bare.csv", index=False)
    tfr("fit", tickets[0], "wrong.csv", "--out", "a")
    assert "Accuracy" not in tfr("fit", tickets[0], "bare.csv", "--out", "b")
    assert Path("a/predictions.csv").read_bytes() == Path("b/predictions.csv").read_bytes()


@pytest.mark.slow
def test_ids_and_labels_come_back_as_typed_but_never_as_formulas(tfr, tickets):
    source, target = map(read_csv, tickets)
    source["label"] = source.label.map({"billing": "007", "delivery": "-1", "fault": "=SUM(A1)"})
    source.loc[:4, "label"] = ""
    target["id"] = ["007", "-1", "@me", *target.id[3:]]
    source.to_csv("s.csv", index=False)
    target.drop(columns="label").to_csv("t.csv", index=False)
    assert "without a label, left out: 5" in tfr("fit", "s.csv", "t.csv", "--out", "run")
    written = read_csv("run/predictions.csv")
    assert set(written.prediction) == {"007", "-1", "'=SUM(A1)"}
    assert written.id[:3].tolist() == ["007", "-1", "'@me"]
    tfr("predict", "run/model.tfr", "t.csv", "--out", "exact.parquet")
    exact = pd.read_parquet("exact.parquet")
    assert set(exact.prediction) == {"007", "-1", "=SUM(A1)"}
    assert exact.id.tolist() == target.id.tolist()


def test_a_label_cannot_steer_the_terminal(tfr, tickets):
    read_csv(tickets[0]).replace({"label": {"fault": "\x1b]0;x\x07[red]"}}).to_csv("s.csv", index=False)
    assert r"\x1b]0;x\x07[red]" in tfr("fit", "s.csv", tickets[1], "--out", "run")


@pytest.mark.slow
def test_other_formats_and_column_names_give_the_same_predictions(tfr, tickets):
    tfr("fit", *tickets, "--out", "plain")
    source, target = (read_csv(path).rename(columns={"text": "body", "label": "kind"}) for path in tickets)
    source.to_json("s.jsonl.gz", orient="records", lines=True)
    Path("parts").mkdir()
    for part, start in enumerate(range(0, len(target), 60)):
        target[start : start + 60].to_parquet(f"parts/{part}.parquet")
    tfr("fit", "s.jsonl.gz", "parts", "--out", "other", "--text", "Body", "--label", "kind")
    assert Path("other/predictions.csv").read_bytes() == Path("plain/predictions.csv").read_bytes()


@pytest.mark.slow
def test_folders_of_text_files(tfr, tickets):
    for side, path in zip(("source", "target"), tickets, strict=True):
        for row in read_csv(path).itertuples():
            Path(side, row.label).mkdir(parents=True, exist_ok=True)
            Path(side, row.label, f"{row.Index}.txt").write_text(row.text)
    tfr("fit", "source", "target", "--out", "run")
    written = read_csv("run/predictions.csv")
    assert (written.id.str.split("/").str[0] == written.prediction).mean() > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["npz", "svm", "csv"])
def test_numeric_input(tfr, ending):
    rows, labels = make_blobs(120, 4, centers=3, random_state=1)
    for name, part in (("s", slice(60)), ("t", slice(60, None))):
        if ending == "npz":
            np.savez(f"{name}.npz", X=rows[part], y=labels[part])
        elif ending == "svm":
            dump_svmlight_file(rows[part], labels[part], f"{name}.svm")
        else:
            pd.DataFrame(rows[part]).add_prefix("x").assign(y=labels[part]).to_csv(f"{name}.csv", index=False)
    tfr("fit", f"s.{ending}", f"t.{ending}", "--out", "run", *(["--label", "y"] if ending == "csv" else []))
    tfr("predict", "run/model.tfr", f"t.{ending}", "--out", "again.csv")
    assert read_summary("run")["features"] == 4
    for written in map(read_csv, ("run/predictions.csv", "again.csv")):
        assert written.prediction.tolist() == labels[60:].astype(str).tolist()
        assert written.id.tolist() == list(map(str, range(60)))


def test_flags_reach_the_model(tfr, tickets):
    flags = "--ngrams 2 --max-features 300 --solver iterative --step reduced-gradient --set alpha=0.5"
    prior = "billing=0.5,delivery=0.3,fault=0.2"
    tfr(
        "fit",
        *tickets,
        "--out",
        "run",
        *flags.split(),
        "--target-prior",
        prior,
        "--kernels",
        "linear,gaussian:2",
    )
    model = load("run/model.tfr")
    assert (model.solver, model.step, model.alpha) == ("iterative", "reduced-gradient", 0.5)
    assert (model.n_features_in_, model.views["words"].ngrams, len(model.kernels_)) == (300, 2, 2)
    np.testing.assert_allclose(model.target_shares_, [0.5, 0.3, 0.2], atol=0.02)


def test_the_papers_method(tfr, tickets):
    tfr("fit", *tickets, "--out", "run", "--method", "paper", "--set", "max_iter=2")
    model = load("run/model.tfr")
    assert isinstance(model, PaperTFR)
    assert read_csv("run/predictions.csv").prediction.tolist() == model.predict(read_csv(tickets[1])).tolist()


@pytest.mark.slow
def test_a_shared_store_loses_only_the_runs_own_blocks(tfr, tickets):
    Path("store").mkdir()
    Path("store/mine.txt").write_text("kept")
    tfr("fit", *tickets, "--out", "a", "--store", "store")
    assert [path.name for path in Path("store").iterdir()] == ["mine.txt"]
    tfr("fit", *tickets, "--out", "b", "--store", "store", "--keep-blocks")
    assert Path(read_summary("b")["blocks"], "tiles").is_dir()


@pytest.mark.slow
def test_the_demo_prints_a_command_that_does_the_same(tfr):
    printed = tfr("demo")
    assert "generated" in printed
    tfr(*printed.splitlines()[-1].split()[1:])
    assert (
        Path("tfr-demo/run/predictions.csv").read_bytes()
        == Path("tfr-demo/run-again/predictions.csv").read_bytes()
    )
    tfr("demo", "--out", "tfr-demo", refused="already exists")


def test_a_dry_run_prints_the_plan_and_writes_nothing(tfr, tickets):
    printed = tfr("fit", *tickets, "--dry-run", "--form", "landmarks", "--landmarks", 77)
    assert all(word in printed for word in ("landmarks", "77", "iterative", "driver memory", "disk"))
    tfr("fit", *tickets, "--out", "run", "--memory", "1kB", refused="--memory")
    assert not list(Path().iterdir())
