import re

import pandas as pd
import pytest

from pipelines import stitched
from pipelines.stitched import write_stitched

SENTENCE = re.compile(r"The (\w+) post of (\w+) says (\d)\.")


@pytest.fixture(autouse=True)
def _posts(monkeypatch):
    def post(split, group, sentences):
        body = " ".join(f"The {split} post\nof {group} says {at}." for at in range(sentences))
        return f"{split}/{group}/1", group, f"Hello all! {body} {'noise ' * 50}"

    sizes = {"cats": 2, "ants": 9, "bees": 5}
    posts = [post(split, *own) for split in ("test", "train") for own in sizes.items()]
    monkeypatch.setattr(stitched, "load_posts", lambda: pd.DataFrame(posts, columns=["id", "group", "text"]))
    monkeypatch.setattr(stitched, "MOST_GROUP_ROWS", 100)


def test_a_document_has_two_sentences_of_its_group_and_one_of_any_all_from_its_split(tmp_path):
    corpus = write_stitched(tmp_path, 750, source_rows=300)
    source, target = pd.read_parquet(corpus.source), pd.read_parquet(corpus.target)

    assert (list(target), target["id"].tolist()) == (["id", "text"], list(range(450)))
    assert source["label"].value_counts().tolist() == [100] * 3
    for split, rows in {"train": source, "test": target.assign(label=corpus.target_labels)}.items():
        assert not rows["text"].str.replace(SENTENCE, "", regex=True).str.strip().any()
        found = rows["text"].str.extractall(SENTENCE)
        is_own = found[1].unstack().eq(rows["label"].map(["ants", "bees", "cats"].__getitem__), axis=0)
        assert set(found[0]) == {split}
        assert len(found.drop_duplicates()) == 16
        assert set(is_own.sum(axis=1)) == {2, 3}
        assert is_own.mean().tolist() == pytest.approx([7 / 9] * 3, abs=0.08)


def test_the_seed_decides_the_corpus_and_the_source_is_the_same_at_every_size(tmp_path):
    def written(rows, seed):
        corpus = write_stitched(tmp_path, rows, seed, source_rows=30)
        return corpus.source.read_bytes(), corpus.target.read_bytes()

    assert written(60, 0) == written(60, 0) != written(60, 1)
    assert written(60, 0)[0] == written(90, 0)[0]


def test_a_corpus_with_no_room_for_a_target_is_refused(tmp_path):
    with pytest.raises(ValueError, match="more than the source's 20,000 rows"):
        write_stitched(tmp_path, 20_000)
