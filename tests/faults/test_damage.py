"""Blocks that change or vanish, during a run and between its attempts."""

import pytest

from tests.runs.harness import CrashAt, CrashError, assert_same_predictions, execute, fit_job
from tfr_dist.runtime.cluster import connect
from tfr_dist.runtime.progress import Progress

FORMS = ["tiles", "landmarks"]


def flip_a_bit(chunk):
    content = bytearray(chunk.read_bytes())
    content[len(content) // 2] ^= 0x40
    chunk.write_bytes(content)


def delete(chunk):
    chunk.unlink()


def damage_all(run, damage):
    chunks = list((run / "blocks").rglob("c.*"))
    for chunk in chunks:
        damage(chunk)
    return len(chunks)


class Vandal(Progress):
    def __init__(self, run, damage, stages=None):
        self.run, self.damage, self.stages, self.seen = run, damage, stages, set()

    def begin(self, stage, total=None):
        is_chosen = stage in self.stages if self.stages else not stage.startswith("Repairing")
        if is_chosen and stage not in self.seen:
            damage_all(self.run, self.damage)
        self.seen.add(stage)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.slow
def test_every_chunk_vanishes_in_every_stage(tickets, undisturbed, tmp_path, form):
    vandal = Vandal(tmp_path, delete)
    execute(fit_job(tickets, tmp_path, form), vandal)
    assert "Repairing damaged blocks" in vandal.seen
    assert_same_predictions(tmp_path, undisturbed(form))


@pytest.mark.parametrize("damage", [flip_a_bit, delete])
@pytest.mark.slow
def test_worker_processes_repair_damage(tickets, undisturbed, tmp_path, damage):
    vandal = Vandal(tmp_path, damage, ["Learning kernel weights"])
    with connect(None, 2):
        execute(fit_job(tickets, tmp_path), vandal)
    assert "Repairing damaged blocks" in vandal.seen
    assert_same_predictions(tmp_path, undisturbed())


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_a_resumed_run_finds_a_bit_flipped_in_every_chunk(tickets, undisturbed, tmp_path, form):
    with pytest.raises(CrashError):
        execute(fit_job(tickets, tmp_path, form), CrashAt("Labelling the target"))
    assert damage_all(tmp_path, flip_a_bit)
    execute(fit_job(tickets, tmp_path, form, resume=True))
    assert_same_predictions(tmp_path, undisturbed(form))
