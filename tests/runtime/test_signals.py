"""Ctrl-C and its kin. The branch for Windows is only imitated."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest

from tfr_dist.runtime import cluster, signals


def test_windows_is_interrupted_without_os_kill(monkeypatch):
    monkeypatch.setattr(signals, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(os, "kill", lambda *_: pytest.fail("There it ends the process."))
    with pytest.raises(KeyboardInterrupt), signals.interruptible():
        signals.interrupt_this_process()


def test_an_interrupt_that_a_library_disguises_is_still_one():
    def importing():
        try:
            signal.raise_signal(signal.SIGTERM)
        except KeyboardInterrupt:
            raise ImportError from None

    before = signal.getsignal(signal.SIGTERM)
    with pytest.raises(KeyboardInterrupt), signals.interruptible():
        importing()
    assert signal.getsignal(signal.SIGTERM) == before


@pytest.mark.parametrize("step", ["start", "close"])
def test_ctrl_c_lets_a_local_cluster_finish_that_step(step, monkeypatch):
    done = []

    def take(own):
        if own == step:
            signal.raise_signal(signal.SIGINT)
        done.append(own)

    @contextmanager
    def local_cluster(**options):
        take("start")
        yield
        take("close")

    monkeypatch.setattr("distributed.LocalCluster", local_cluster)
    monkeypatch.setattr("distributed.Client", nullcontext)
    with pytest.raises(KeyboardInterrupt), signals.interruptible(), cluster.connect(None, 1):
        done.append("work")
    assert done == (["start", "close"] if step == "start" else ["start", "work", "close"])


def test_a_second_ctrl_c_ends_the_process_without_a_word():
    code = (
        "from signal import *; from tfr_dist.runtime.signals import interruptible\n"
        "with interruptible():\n"
        "    try: raise_signal(SIGINT)\n"
        "    finally: print('tidying', flush=True); raise_signal(SIGINT); print('tidied')"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (1, "tidying\n", "")
