"""A kill, a full disk and a flipped bit, in the landmark form and while embedding."""

import resource

import pytest

from tests.faults.pausing import paused_at
from tests.fixtures.networks import write_bert
from tests.runs.harness import PATIENCE_SECONDS, assert_same_predictions, descendant, tfr
from tests.support.tables import read_summary

pytestmark = pytest.mark.slow

# Fewer landmarks than rows, so that the labels depend on which are drawn.
FLAGS = ("--form", "landmarks", "--landmarks", 40, "--graph", "approximate", "--block-rows", 50)
FLAGS += ("--kernels", "linear,gaussian:1")
# A stage, and how many of its steps are done.
MOMENTS = [("Embedding documents", 2), ("Computing kernel blocks", 2)]


def kill(driver, folder):
    driver.kill()


def fill_the_disk(driver, folder):
    descendant(driver.pid).rlimit(resource.RLIMIT_FSIZE, (100, 100))
    said = driver.communicate("go on\n", PATIENCE_SECONDS)[1]
    assert driver.returncode == 1
    assert "The disk is full" in said
    assert "--resume" in said
    assert "Traceback" not in said


def flip_bits(driver, folder):
    """One in each chunk, and one in each page of the cache of embeddings."""
    driver.kill()
    driver.wait()
    chunks, (vectors,) = list(folder.glob("run/blocks/**/c.*")), folder.glob("cache/*.sqlite")
    assert any("part-" in str(chunk) for chunk in chunks)
    for file in (*chunks, vectors):
        content = bytearray(file.read_bytes())
        for end in range(len(content), 0, -(2**14)):
            content[end - min(end // 2, 50) - 1] ^= 0x40
        file.write_bytes(content)


@pytest.fixture(scope="module")
def command(tickets, tmp_path_factory):
    write_bert(encoder := tmp_path_factory.mktemp("encoder") / "bert")
    return "fit", *tickets, *FLAGS, "--embed", encoder


@pytest.fixture(scope="module")
def expected(command, tmp_path_factory):
    run = tmp_path_factory.mktemp("expected")
    tfr(*command, "--out", run)
    assert read_summary(run)["plan"]["landmarks"] == 40
    return run


@pytest.mark.parametrize("fault", [kill, fill_the_disk, flip_bits])
@pytest.mark.parametrize(("stage", "steps"), MOMENTS)
def test_a_resumed_run_gives_the_same_labels(fault, stage, steps, command, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("TFR_CACHE", str(tmp_path / "cache"))
    run = tmp_path / "run"
    fit = (*command, "--out", run)
    with paused_at(stage, *fit, steps=steps) as driver:
        fault(driver, tmp_path)
    assert not (run / "summary.json").exists()
    tfr(*fit, "--resume")
    assert_same_predictions(run, expected)
    assert not list(run.glob("*.partial"))
