"""Places unlike this one. Each is only imitated."""

from types import SimpleNamespace

import faiss
import numpy as np

from tfr_dist.numerics import graphs


def test_functions_are_compiled_where_no_cache_can_be_written():
    from tfr_dist.kernels.batched import compiled

    # numba finds no folder for a function without a file, as it finds none on a read-only disk.
    assert compiled(eval("lambda x: x + 1"))(1) == 2


def test_faiss_keeps_to_one_thread_on_macos(monkeypatch):
    threads = []
    monkeypatch.setattr(faiss, "omp_set_num_threads", threads.append)
    monkeypatch.setattr(graphs, "os", SimpleNamespace(environ={}))
    for platform, expected in (("linux", []), ("darwin", [1])):
        monkeypatch.setattr(graphs, "sys", SimpleNamespace(platform=platform))
        assert graphs.nearest_lists(*[np.eye(4, dtype=np.float32)] * 2)[:, 0].tolist() == [0, 1, 2, 3]
        assert (threads, "KMP_DUPLICATE_LIB_OK" in graphs.os.environ) == (expected, bool(expected))
