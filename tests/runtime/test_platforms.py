"""Places unlike this one. For macOS and Windows, these show only that their branches do what they say."""

import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import faiss
import numpy as np
import pytest

from tfr_dist.numerics import ann
from tfr_dist.runtime import signals


def test_functions_are_compiled_where_no_cache_can_be_written():
    from tfr_dist.kernels.batched import compiled

    # numba finds no folder for a function without a file, as it finds none on a read-only disk.
    assert compiled(eval("lambda x: x + 1"))(1) == 2


def test_faiss_keeps_to_one_thread_on_macos(monkeypatch):
    threads = []
    monkeypatch.setattr(faiss, "omp_set_num_threads", threads.append)
    monkeypatch.setattr(ann, "os", SimpleNamespace(environ={}))
    for platform, expected in (("linux", []), ("darwin", [1])):
        monkeypatch.setattr(ann, "sys", SimpleNamespace(platform=platform))
        assert ann.propose_neighbours(np.eye(4, dtype=np.float32), 1).ravel().tolist() == [0, 1, 2, 3]
        assert (threads, "KMP_DUPLICATE_LIB_OK" in ann.os.environ) == (expected, bool(expected))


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


def test_a_second_ctrl_c_ends_the_process_without_a_word():
    code = (
        "from signal import *; from tfr_dist.runtime.signals import interruptible\n"
        "with interruptible():\n"
        "    try: raise_signal(SIGINT)\n"
        "    finally: print('tidying', flush=True); raise_signal(SIGINT); print('tidied')"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (1, "tidying\n", "")
