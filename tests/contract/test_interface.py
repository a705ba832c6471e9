"""Flags, signatures, outputs and stored names only grow, and seeded fits answer as they did."""

import pytest

from tests.contract import snapshot
from tests.contract.fits import FITS, fit
from tests.contract.snapshot import assert_kept, assert_same_answer, records
from tests.fixtures.commands import RUNS, write_inputs

# Between them, these store every type that a model file can hold.
QUICK = ("tfr-views", "tfr-two-classes", "paper", "none", "mkl", "jda")
# The first record has wrong labels for these, which later ones have right.
CORRECTED = ("tfr-words", "tfr-landmarks-words")


def test_the_commands_keep_their_flags():
    assert_kept("commands", snapshot.command_facts())


def test_the_public_names_keep_their_signatures():
    assert_kept("python", snapshot.python_facts())


@pytest.mark.parametrize("name", [*RUNS, *snapshot.APPLIED])
def test_a_command_keeps_its_files_columns_and_keys(name, cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inputs(tmp_path)
    assert_kept(f"output {name}", snapshot.output_facts(snapshot.write_output(name, cluster)))


def test_every_recorded_fit_is_still_run():
    assert {name for record in records("predictions") for name in record} <= FITS.keys()


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in FITS],
)
def fitted(request):
    return request.param, *fit(request.param)


def test_a_fit_answers_as_recorded(fitted):
    name, _, answers = fitted
    recorded = [record[name] for record in records("predictions")[name in CORRECTED :] if name in record]
    assert recorded
    for method, expected in (entry for record in recorded for entry in record.items()):
        # Kernel blocks are float32, and another processor rounds them otherwise.
        assert_same_answer(answers[method], expected, rtol=1e-4, atol=1e-4, err_msg=method)


def test_a_model_keeps_its_attributes_and_stored_names(fitted, tmp_path):
    name, model, _ = fitted
    assert_kept(f"model {name}", snapshot.model_facts(model, tmp_path))
