"""Each gets one message and a non-zero exit, and leaves nothing behind."""

import errno
from collections import namedtuple
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"text,label\n", "has no rows"),
        (b"title,body,label\nthe red fox,a red hen,a\n", "Name the right one with --text"),
        (b"text,kind\nred fox,a\n", "Name the right one with --label"),
        (b"text,label\nred fox,a\nred hen,a\n", "only one class, 'a'"),
        (b"text,label\nred fox,\n", "no labelled row"),
        (b"text,label\ncaf\xe9,a\nred hen,b\n", "--source-encoding"),
        (b"x,label\n" + b"".join(b"%d,%d.5\n" % (row, row) for row in range(30)), "are continuous"),
        (b"x,y,label\n1,2,a\nnan,3,b\n", "row 2"),
    ],
)
def test_bad_files(tfr, content, message):
    Path("bad.csv").write_bytes(content)
    tfr("fit", "bad.csv", "bad.csv", "--out", "run", refused=message)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--id nothing", "no column 'nothing'"),
        ("--text label", "cannot also be a feature"),
        ("--method magic", "must be one of"),
        ("--set alhpa=1", "has no setting alhpa"),
        ("--set alpha=-1", "must be a number above 0"),
        ("--set alpha", "NAME=VALUE"),
        ("--set views=characters", "cannot give views. Use --text, --chars, --embed, --category"),
        ("--kernels cubic", "is not a kernel"),
        ("--target-prior billing", "a=0.2,b=0.8"),
        ("--target-prior billing=1", "each of the classes"),
        ("--method paper --solver dense", "has no setting solver"),
        ("--workers 2 --scheduler tcp://127.0.0.1:1", "not both"),
    ],
)
def test_bad_flags(tfr, tickets, flags, message):
    tfr("fit", *tickets, "--out", "run", *flags.split(), refused=message)
    assert not Path("run").exists()


def test_an_existing_run_folder_is_left_alone(tfr, tickets):
    Path("run").mkdir()
    Path("run/predictions.csv").write_text("mine")
    tfr("fit", *tickets, "--out", "run", refused="already exists")
    assert {path.name: path.read_text() for path in Path("run").iterdir()} == {"predictions.csv": "mine"}


def test_too_little_memory(tfr, tickets, monkeypatch):
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", 10_000)
    tfr("fit", *tickets, "--out", "run", refused="of memory on the driver")


def test_too_little_disk(tfr, tickets, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: namedtuple("Usage", "free")(10_000))
    tfr("fit", *tickets, "--out", "run", refused="Point --store")


def test_a_disk_that_fills_during_the_run(tfr, tickets, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tfr_dist.runtime.store.BlockStore.write", full)
    tfr("fit", *tickets, "--out", "run", refused="The disk is full")
