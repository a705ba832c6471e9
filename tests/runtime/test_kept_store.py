"""A store that is kept between fits: reused where it is right, and repaired where it is not."""

import shutil
import tempfile

import pytest
from numpy.testing import assert_array_equal

from tests.fixtures.problems import documents
from tfr_dist import TFR

TEXT = documents()


def answers(store, problem=TEXT):
    return TFR(store=store).fit(*problem.training).transform(TEXT.Xt)


def chunks(folder):
    return sorted(folder.rglob("c.*"))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 16
    path.write_bytes(content)


@pytest.fixture(scope="module")
def first_fit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    return folder, answers(folder)


@pytest.fixture
def store(first_fit, tmp_path):
    return shutil.copytree(first_fit[0], tmp_path / "store")


def test_a_second_fit_writes_no_block_again(first_fit, store):
    written = {path: path.stat().st_mtime_ns for path in chunks(store)}
    assert_array_equal(answers(store), first_fit[1])
    assert {path: path.stat().st_mtime_ns for path in chunks(store)} == written


def test_other_data_does_not_meet_old_blocks(store):
    other = type(TEXT)(TEXT.Xs, TEXT.ys, TEXT.Xt[::-1], TEXT.yt[::-1])
    assert_array_equal(answers(store, other), answers(None, other))


@pytest.mark.slow
@pytest.mark.parametrize("damage", [flip_a_bit, lambda path: path.unlink()], ids=["flipped", "deleted"])
@pytest.mark.parametrize("pattern", ["tiles/**/base/c.*", "**/c.*"])
def test_damaged_blocks_are_made_again(first_fit, store, damage, pattern):
    whole = {path: path.read_bytes() for path in store.glob(pattern)}
    assert whole
    for path in whole:
        damage(path)
    assert_array_equal(answers(store), first_fit[1])
    assert [
        path for path, content in whole.items() if not path.exists() or path.read_bytes() != content
    ] == []


def test_a_temporary_store_is_removed(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    answers(None)
    assert not list(tmp_path.iterdir())
