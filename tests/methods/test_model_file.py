"""A model file that is not whole, or not ours, is refused with the reason."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tfr_dist import InputError, load
from tfr_dist.model.file import FORMAT_VERSION, read_model_file, write_model_file
from tfr_dist.runtime.paths import Location

MODEL = Path(__file__).parents[1] / "fixtures/format-1/numeric.tfr"


@pytest.fixture
def members():
    with zipfile.ZipFile(MODEL) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members, folder):
    with zipfile.ZipFile(folder / "model.tfr", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return folder / "model.tfr"


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_refused(share, tmp_path):
    content = MODEL.read_bytes()
    (tmp_path / "cut.tfr").write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match=r"cut\.tfr is damaged"):
        load(tmp_path / "cut.tfr")


def test_a_flipped_bit_is_refused_or_harmless(tmp_path):
    path, values = tmp_path / "model.tfr", np.arange(1.0, 9)
    write_model_file(Location.of(path), {"values": values}, {})
    content, refused = path.read_bytes(), 0
    for position in range(0, len(content), 3):
        damaged = bytearray(content)
        damaged[position] ^= 1 << position % 8
        path.write_bytes(damaged)
        try:
            assert_array_equal(read_model_file(Location.of(path), {})["values"], values)
        except InputError:
            refused += 1
    assert refused > len(content) / 6


def test_a_file_that_lacks_any_member_is_refused(members, tmp_path):
    for lost in members:
        with pytest.raises(InputError, match="is damaged"):
            load(zipped({name: content for name, content in members.items() if name != lost}, tmp_path))


def test_a_newer_format_asks_for_an_upgrade(members, tmp_path):
    metadata = json.loads(members["zarr.json"])
    metadata["attributes"] |= {"format_version": FORMAT_VERSION + 1, "state": "laid out anew"}
    with pytest.raises(InputError, match=r"newer than this program.*Upgrade"):
        load(zipped(members | {"zarr.json": json.dumps(metadata)}, tmp_path))


@pytest.mark.parametrize("name", [b'"TFR"', b'"Gaussian"', b'"alpha"'], ids=["method", "kernel", "setting"])
def test_something_that_a_later_release_added_asks_for_an_upgrade(name, members, tmp_path):
    members["zarr.json"] = members["zarr.json"].replace(name, b'"Novelty"')
    with pytest.raises(InputError, match=r"Novelty.*Upgrade"):
        load(zipped(members, tmp_path))


def test_another_zip_is_not_taken_for_a_model(tmp_path):
    with pytest.raises(InputError, match="not a tfr_dist model"):
        load(zipped({"notes.txt": "hello"}, tmp_path))


def test_a_run_folder_points_to_its_model(members, tmp_path):
    zipped(members, tmp_path)
    with pytest.raises(InputError, match=r"Did you mean .*model\.tfr"):
        load(tmp_path)


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    location = Location.of(tmp_path / "model.tfr")
    location.write_bytes(b"old")

    def write_half():
        with location.writing() as stream:
            stream.write(b"ne")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
