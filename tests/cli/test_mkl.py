import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from tests.support.tables import read_summary
from tfr_dist import InputError, MKLClassifier, MKLRegressor, load, sweep
from tfr_dist.kernels import Gaussian, Linear

ROWS, LABELS = make_classification(80, 4, n_redundant=0, flip_y=0.2, random_state=0)
FRAME = pd.DataFrame(ROWS, columns=list("abcd"))


@pytest.fixture
def train(tmp_path):
    FRAME.assign(label=LABELS).to_csv(tmp_path / "train.csv", index=False)
    return tmp_path / "train.csv"


@pytest.mark.slow
def test_the_command_trains_what_the_library_does(tfr, train, tmp_path):
    tfr(
        "mkl", train, "--out", "run", "--kernels", "linear,gaussian:0.5", "--p", 1.5, "--C", 30, "--tol", 1e-6
    )
    expected = MKLClassifier([Linear(), Gaussian(0.5)], p=1.5, C=30, tol=1e-6).fit(FRAME, LABELS)
    assert read_summary(tmp_path / "run")["dual_objective"] == pytest.approx(expected.dual_objective_)
    assert list(pd.read_csv("run/weights.csv")["weight"]) == pytest.approx(expected.kernel_weights_, rel=1e-2)
    expected.save("library.tfr")
    for at, model in enumerate(("run/model.tfr", "library.tfr")):
        tfr("predict", model, train, "--out", f"{at}.csv")
        assert list(pd.read_csv(f"{at}.csv")["prediction"]) == list(expected.predict(FRAME))
    assert not (tmp_path / "run/blocks").exists()


@pytest.mark.slow
def test_text_with_three_classes(tfr, tickets, tmp_path):
    tfr("mkl", tickets[0], "--out", "run", "--chars")
    assert pd.read_csv("run/weights.csv").shape == (22, 4)
    assert "characters:linear" in (tmp_path / "run/report.html").read_text(encoding="utf-8")
    source = pd.read_csv(tickets[0])
    assert load("run/model.tfr").score(source["text"], source["label"]) > 0.95


def test_refusals(tfr, train, tmp_path):
    tfr("mkl", train, "--out", "run", "--p", 0.5, refused="p must be a number of at least 1")
    tfr("mkl", train, "--out", "run", "--memory", "1kB", refused="80 rows and 11 kernels need")
    assert not (tmp_path / "run").exists()
    MKLRegressor().fit(ROWS, LABELS).save("regressor.tfr")
    tfr("predict", "regressor.tfr", train, "--out", "out.csv", refused="is a regressor")


def test_folds_share_one_bank_and_choose_by_held_out_accuracy(train, tmp_path):
    grid = {"tasks": [{"source": train, "folds": 3}], "methods": {"mkl": {"p": [1.2, 2], "C": [0.1, 1000]}}}
    results = sweep(grid, tmp_path / "run", keep_blocks=True)
    splits = StratifiedKFold(3, shuffle=True, random_state=0)
    for trial in results[results["method"] == "mkl"].itertuples():
        predicted = cross_val_predict(
            MKLClassifier(p=float(trial.p), C=float(trial.C)), ROWS, LABELS, cv=splits
        )
        assert trial.validation_accuracy == pytest.approx((predicted == LABELS).mean(), abs=0.013)
    assert results[results["chosen"]]["validation_accuracy"].item() == results["validation_accuracy"].max()
    assert len(list(tmp_path.glob("run/blocks/mkl/*/*"))) == 1
    assert len(load(tmp_path / "run/chosen/task-1/model.tfr").predict(FRAME)) == 80


@pytest.mark.parametrize(
    ("task", "method", "message"),
    [
        ({"folds": 3}, "tfr", "needs a target"),
        ({"folds": 3, "target": "t.csv"}, "mkl", "no other file"),
        ({"folds": 60}, "mkl", "too few for 60 folds"),
    ],
)
def test_folds_that_cannot_be_run(train, tmp_path, task, method, message):
    with pytest.raises(InputError, match=message):
        sweep({"tasks": [{"source": train, **task}], "methods": {method: {}}}, tmp_path / "run")
