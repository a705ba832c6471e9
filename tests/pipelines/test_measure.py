import sys

import pytest

from pipelines.measure import CommandError, measure

MEBIBYTE = 2**20


def test_memory_is_summed_over_the_process_tree():
    hold = f"import subprocess, sys, time; held = b'x' * {60 * MEBIBYTE}"
    child = f"{hold}; time.sleep(1)"
    parent = f"{hold}; subprocess.run([sys.executable, '-c', {child!r}])"

    assert 120 * MEBIBYTE < measure([sys.executable, "-c", parent]).peak_bytes < 240 * MEBIBYTE


def test_a_failed_command_is_an_error_that_shows_its_output():
    with pytest.raises(CommandError, match="status 1:\nno good"):
        measure([sys.executable, "-c", "raise SystemExit('no good')"])
