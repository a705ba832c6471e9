import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import LinearSVC

from pipelines.plain import tfidf
from tfr_dist.runs.demo import write_demo_corpus


def test_each_file_has_the_rows_asked_for_and_every_class(tmp_path):
    paths = write_demo_corpus(tmp_path / "new", rows=10)

    assert [path.name for path in paths] == ["source.csv", "target.csv"]
    for table in map(pd.read_csv, paths):
        assert list(table.columns) == ["id", "text", "label"]
        assert len(table) == table["id"].nunique() == 10
        assert set(table["label"]) == {"billing", "delivery", "fault"}


def test_the_seed_decides_the_corpus(tmp_path):
    def contents(name, seed):
        return [path.read_bytes() for path in write_demo_corpus(tmp_path / name, rows=20, seed=seed)]

    assert contents("first", 1) == contents("again", 1) != contents("other", 2)


@pytest.mark.parametrize("seed", [0, 1])
def test_the_target_is_hard_without_adaptation_but_its_neighbours_agree(tmp_path, seed):
    source, target = map(pd.read_csv, write_demo_corpus(tmp_path, seed=seed))
    source_features, target_features = tfidf(source["text"], target["text"])
    labels = target["label"].to_numpy()

    unadapted = LinearSVC(random_state=0).fit(source_features, source["label"]).score(target_features, labels)
    neighbours = NearestNeighbors(n_neighbors=5).fit(target_features).kneighbors(return_distance=False)

    assert 0.68 < unadapted < 0.82
    assert np.mean(labels[neighbours] == labels[:, None]) > 0.95
