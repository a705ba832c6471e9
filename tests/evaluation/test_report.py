import base64
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA
from sklearn.metrics import balanced_accuracy_score, confusion_matrix, f1_score

from tests.cli.conftest import tfr, tickets  # noqa: F401
from tests.support.tables import read_csv, read_summary
from tfr_dist.evaluation.report import confusions, scatter_of
from tfr_dist.labels.classes import ClassScorer

# ruff: noqa: F811

HOSTILE = "\"'></bdi></svg><script>x</script><img src=x onerror=x>{{7*7}}"


class Page(HTMLParser):
    def __init__(self, run):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(Path(run, "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


def test_the_page_and_the_rows_to_check_match_the_run(tfr, tickets):
    target = read_csv(tickets[1]).set_index("id")
    Path("parts").mkdir()
    target[:70].to_csv("parts/a.csv")
    target[70:].to_csv("parts/b.csv")
    tfr("fit", tickets[0], "parts", "--out", "run", "--ngrams", 1)
    tfr("fit", *tickets, "--out", "plain", "--method", "none")
    page, summary, rows = Page("run"), read_summary("run"), read_csv("run/to_check.csv")
    adapted, plain = (read_csv(f"{run}/predictions.csv").set_index("id") for run in ("run", "plain"))
    assert list(rows) == ["id", "prediction", "confidence", "label", "text", "digest"]
    assert rows.id.nunique() == 100
    assert rows.text.tolist() == target.text[rows.id].tolist()
    assert rows.prediction.tolist() == adapted.prediction[rows.id].tolist()
    assert summary["agreement"] == (adapted.prediction == plain.prediction).mean() < 1
    differing = (adapted.prediction != plain.prediction).sum()
    assert f"{differing}rows would have another label" in page.text
    assert f"It differs on {differing} of 150 rows" in page.text
    assert rows.text[0][:100] in page.text
    assert f"{summary['scores']['unadapted']['macro_f1']:.1%}" in page.text
    assert page.tags.count("circle") == 2 * 300
    assert "Kernel weights" in page.text
    assert "Kernel weights" not in Page("plain").text


@pytest.mark.slow
def test_checked_rows_are_neither_scored_nor_asked_for_again(tfr, tickets):
    checked = read_csv(tickets[1])[:140]
    checked[["id", "label"]].to_csv("checked.csv", index=False)
    tfr("fit", *tickets, "--out", "run", "--checked", "checked.csv")
    assert read_summary("run")["scores"]["rows"] == 10
    assert set(read_csv("run/to_check.csv").id).isdisjoint(checked.id)
    assert "140 of them by you" in Page("run").text


def test_hostile_documents_ids_and_labels_stay_text(tfr, tickets):
    for name, path in zip(("source.csv", "target.csv"), tickets, strict=True):
        table = read_csv(path)
        table["id"] = [f"={row}{HOSTILE}" for row in table.index]
        table["label"] = "@" + table.label + HOSTILE
        table["text"] = f"=1+1\x1b\n{HOSTILE} " + table.text + " " + "w" * 5000
        table.loc[0, "label"] += "!" if name == "target.csv" else ""
        table.to_csv(name, index=False)
    tfr("fit", "source.csv", "target.csv", "--out", "run")
    page, rows = Page("run"), read_csv("run/to_check.csv")
    assert not {"script", "img"} & set(page.tags)
    assert not {"src", "href", "onerror"} & {name for name, _ in page.attributes}
    assert all(start + HOSTILE in page.text for start in ("=1+1 ", "@fault"))
    assert "no class of the source" in page.text
    assert all(rows[column].str.startswith("'").all() for column in ("id", "prediction", "text"))
    assert rows.text.str.len().min() > 5000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("classes", "flags"),
    [(2, ()), (3, ("--method", "paper")), (3, ("--set", "embedding=metric")), (30, ("--method", "none"))],
)
def test_numbers_get_a_page_with_every_method(tfr, classes, flags):
    rows, labels = make_blobs(120, n_features=4, centers=classes, random_state=0)
    table = pd.DataFrame(rows).add_prefix("x").assign(label=labels)
    table.to_csv("source.csv", index=False)
    table[:60].to_csv("target.csv", index=False)
    tfr("fit", "source.csv", "target.csv", "--out", "run", *flags)
    page = Page("run")
    assert list(read_csv("run/to_check.csv")) == ["id", "prediction", "confidence", "label", "digest"]
    assert page.tags.count("circle") == 2 * 180
    assert "nan" not in {value for _, value in page.attributes}
    assert ("all others" in page.text) == (classes == 30)


def test_a_sweep_embeds_its_plot_and_table(tfr, tickets):
    source, target = tickets
    task = f"[[tasks]]\nname = 'tickets'\nsource = '{source}'\ntarget = '{target}'\n"
    Path("sweep.toml").write_text(task + "[methods.none]\nC = [0.25, 4]\n")
    tfr("sweep", "sweep.toml", "--out", "run")
    page = Page("run")
    embedded = dict(page.attributes)["src"].partition(",")[2]
    assert base64.b64decode(embedded) == Path("run/results.png").read_bytes()
    assert page.tags.count("tr") == 3
    assert page.attributes.count(("class", "chosen")) == 1


@pytest.mark.filterwarnings("ignore:y_pred contains")
def test_scores_are_scikit_learns_and_a_cut_matrix_keeps_every_row():
    names, rng = [f"c{at}" for at in range(15)], np.random.default_rng(0)
    truth, predicted = rng.integers(-1, 12, 400), rng.integers(1, 14, 400)
    scores = ClassScorer(np.array(names)).add(np.array([*names, "foreign"])[truth], predicted).scores()
    assert scores["macro_f1"] == pytest.approx(f1_score(truth, predicted, average="macro"))
    assert scores["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(truth, predicted))
    shown = confusions({"adapted": scores, "unadapted": scores})["adapted"]
    expected = confusion_matrix(truth, predicted, labels=list(map(names.index, shown.names)))
    np.testing.assert_array_equal(np.array(shown.counts)[:-1, :-1], expected)
    assert np.sum(shown.counts) == (truth >= 0).sum()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_picture_shows_the_principal_components(form):
    rows = np.random.default_rng(0).normal(3, [5, 1, 3, 1], (50, 4))
    points = scatter_of([form(rows)], np.arange(50) > 24).points
    correlations = np.corrcoef(points.T, PCA(2).fit_transform(rows).T).diagonal(2)
    np.testing.assert_allclose(np.abs(correlations), 1)


def test_equal_rows_can_be_drawn():
    assert np.isfinite(scatter_of([np.ones((2, 3))], np.array([False, True])).points).all()
