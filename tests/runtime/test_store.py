"""A damaged block is never read as data."""

import numpy as np
import pyarrow as pa
import pytest
import zarr
from numpy.testing import assert_array_equal, assert_equal

from tests.fixtures.problems import blobs
from tfr_dist import TFR, InputError, ResourceError, load
from tfr_dist.runtime.paths import Location
from tfr_dist.runtime.records import fingerprint, pack_strings, unpack_strings
from tfr_dist.runtime.store import BlockStore, DamagedBlockError

RECORD = {"values": np.array([[1.0, 2.0, 3.0]])}
FILES = ["zarr.json", "values/zarr.json", "values/c.0.0"]


@pytest.fixture
def store(tmp_path):
    store = BlockStore.create(Location.of(tmp_path))
    store.write("block", RECORD)
    return store


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_arrays_come_back_as_written(scheme, tmp_path):
    store = BlockStore.create(Location.of(f"{scheme}{tmp_path.as_posix()}"))
    record = {"zeros": np.zeros(3, np.int32), "nan": np.full((2, 2), np.nan), "none": np.ones((0, 4), "f4")}
    assert not store.has("block")
    store.write("block", record)
    assert store.has("block")
    for key, values in record.items():
        assert_array_equal(store.read("block")[key], values, strict=True)


@pytest.mark.parametrize("name", FILES)
def test_a_flipped_bit_is_noticed_or_harmless(store, tmp_path, name):
    path = tmp_path / "block" / name
    content, noticed = path.read_bytes(), 0
    for position in range(len(content)):
        damaged = bytearray(content)
        damaged[position] ^= 1
        path.write_bytes(damaged)
        try:
            assert_equal(store.read("block"), RECORD)
        except DamagedBlockError:
            noticed += 1
    assert noticed > len(content) / 2


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("left", [None, 0, 3, 12], ids="{} bytes left".format)
def test_a_deleted_or_truncated_file_is_noticed(store, tmp_path, name, left):
    path = tmp_path / "block" / name
    if left is None:
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:left])
    with pytest.raises(DamagedBlockError):
        store.read("block")


def test_a_worker_that_sees_another_folder_says_so(store):
    with pytest.raises(ResourceError, match="every worker shares"):
        BlockStore(store.location, "the token of another store").read("block")


def test_a_file_is_refused_as_a_store(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"Cannot write .*file"):
        BlockStore.create(Location.of(tmp_path / "file"))


@pytest.mark.parametrize("part", [slice(None), slice(1, 3), slice(1, 2), slice(0)])
def test_a_slice_of_strings_packs_as_itself(part):
    strings = pa.array(["one", "", "東京", "four"])[part]
    assert unpack_strings(pack_strings(strings)).to_pylist() == strings.to_pylist()


def test_fingerprints_follow_content_shape_and_type():
    zeros = np.zeros(4000)
    changed = zeros.copy()
    changed[2000] = 1
    arrays = [zeros, zeros.copy(), changed, zeros.reshape(2, -1), zeros.astype(np.int64)]
    assert len({fingerprint(array) for array in arrays}) == 4


def test_a_store_that_stops_taking_blocks_is_no_wrong_input(store, tmp_path):
    """A run that ends in wrong input removes its blocks."""
    (tmp_path / "taken").touch()
    with pytest.raises(ResourceError, match="Cannot write"):
        store.write("taken", RECORD)


def test_blocks_and_models_ignore_zarrs_default_format(tmp_path):
    problem = blobs()
    with zarr.config.set({"default_zarr_format": 2}):
        model = TFR().fit(*problem.training)
        model.save(tmp_path / "model.tfr")
        assert_array_equal(load(tmp_path / "model.tfr").predict(problem.Xt), model.predict(problem.Xt))
