import pandas as pd
import pyarrow.parquet as pq
import pytest

from pipelines.generated import write_corpus


def test_a_fifth_is_the_source_and_the_target_file_has_no_labels(tmp_path):
    corpus = write_corpus(tmp_path, 1000, classes=7)
    source, target = pd.read_parquet(corpus.source), pd.read_parquet(corpus.target)

    assert (len(source), source["label"].nunique()) == (200, 7)
    assert list(target) == ["id", "text"]
    assert target["id"].tolist() == list(range(800))
    assert target["text"].str.split().str.len().mean() == pytest.approx(60, abs=3)
    assert pq.ParquetFile(corpus.target).num_row_groups > 1


def test_the_seed_decides_the_corpus(tmp_path):
    first, again, other = (write_corpus(tmp_path, 50, seed=seed).target.read_bytes() for seed in (0, 0, 1))
    assert first == again != other
