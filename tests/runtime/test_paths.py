import errno
import os
from concurrent.futures import ThreadPoolExecutor
from threading import Thread

import fsspec
import numpy as np
import pyarrow as pa
import pytest
from fsspec.implementations.arrow import ArrowFSWrapper
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.registry import _registry
from pyarrow import fs

from tfr_dist.data.files.write import check_output, write_table
from tfr_dist.errors import InputError, ResourceError
from tfr_dist.runtime import paths
from tfr_dist.runtime.paths import Location, resolve
from tfr_dist.runtime.store import BlockStore


@pytest.fixture
def ftp(tmp_path):
    pytest.importorskip("pyftpdlib")
    from pyftpdlib import authorizers, handlers, ioloop, servers

    class Handler(handlers.FTPHandler):
        authorizer = authorizers.DummyAuthorizer()

    Handler.authorizer.add_user("me", "secret", str(tmp_path), perm="elradfmw")
    server = servers.FTPServer(("127.0.0.1", 0), Handler, ioloop=ioloop.IOLoop())
    Thread(target=server.serve_forever, kwargs={"timeout": 0.01, "handle_exit": False}, daemon=True).start()
    yield f"ftp://me:secret@127.0.0.1:{server.address[1]}/root"
    server.ioloop.call_later(0, server.close_all)


@pytest.fixture
def arrow(tmp_path, monkeypatch):
    """fsspec's wrapper for HDFS, around this disk."""

    class Wrapped(ArrowFSWrapper):
        def __init__(self, **options):
            super().__init__(fs.LocalFileSystem(), **options)

    monkeypatch.setitem(_registry, "hdfs", Wrapped)
    return f"hdfs://{tmp_path}"


@pytest.fixture(params=["local", "object store", "ftp", "arrow"])
def root(request, tmp_path):
    plain = {"local": tmp_path, "object store": f"memory://{tmp_path}"}
    location = Location.of(plain.get(request.param) or request.getfixturevalue(request.param))
    yield location
    location.remove()


def test_threads_share_a_store_of_blocks(root):
    store = BlockStore.create(root / "run[1]")

    def there_and_back(number):
        store.write(f"new/folder/{number}", {"values": np.full(3, number)})
        return store.read(f"new/folder/{number}")["values"][0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(there_and_back, range(8))) == list(range(8))


def test_a_file_that_windows_finds_busy_is_tried_again(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(), PermissionError()], os.replace

    def busy_at_first(*names):
        if refusals:
            raise refusals.pop()
        replace(*names)

    monkeypatch.setattr(paths, "_BUSY_PAUSES", (0, 0))
    monkeypatch.setattr(os, "replace", busy_at_first)
    Location.of(tmp_path / "a").write_bytes(b"new")
    assert (tmp_path / "a").read_bytes() == b"new"


def test_a_file_appears_only_when_whole(root):
    file = root / "new" / "a"
    file.write_bytes(b"old")
    with file.writing() as stream:
        stream.write(b"new")
        assert file.read_bytes() == b"old"
    assert file.read_bytes() == b"new"
    assert (root / "new").names() == ["a"]


def test_the_callers_error_passes_through_and_leaves_the_old_file(root):
    (root / "a").write_bytes(b"old")
    with pytest.raises(PermissionError), (root / "a").writing():
        raise PermissionError("of some other file")
    assert root.names() == ["a"]
    assert (root / "a").read_bytes() == b"old"


def test_only_the_first_creation_succeeds(root):
    file = root / "status" / "1.json"
    assert [file.create(b"first"), file.create(b"second")] == [True, False]
    assert file.read_bytes() == b"first"


@pytest.mark.parametrize("name", ["run[1]", "run?", "run*"])
def test_names_are_never_globs(root, name):
    if "?" in name and root.url.startswith(("ftp", "hdfs")):
        with pytest.raises(InputError, match="cannot be a folder"):
            root / name / "blocks"
        return
    for folder in ("run1", name):
        (root / folder / "blocks" / "a").write_bytes(folder.encode())
        (root / folder / "blocks-kept").write_bytes(b"")
    assert (root / name / "blocks" / "a").read_bytes() == name.encode()
    (root / name / "blocks").remove()
    assert (root / name).names() == ["blocks-kept"]
    (root / name / "blocks-kept").remove()
    assert (root / name).names() == []
    assert (root / "run1").names() == ["blocks", "blocks-kept"]
    assert (root / "run1" / "blocks" / "a").read_bytes() == b"run1"


def test_no_folder_is_made_on_an_object_store(tmp_path, monkeypatch):
    for method in ("mkdir", "makedirs"):
        monkeypatch.setattr(MemoryFileSystem, method, lambda *_, **__: pytest.fail("may create a bucket"))
    root = Location.of(f"memory://{tmp_path}")
    assert (root / "a" / "lock").create(b"")
    write_table((root / "run[1]" / "a.csv").url, [pa.table({"n": [1]})])
    assert (root / "run[1]" / "a.csv").read_bytes() == b"n\n1\n"
    root.remove()


def test_a_wrong_place_is_named(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "folder").mkdir()
    for name in ("file/a", "folder"):
        with pytest.raises(InputError, match=f"Cannot write .*{name}"):
            Location.of(tmp_path / name).write_bytes(b"")
    with pytest.raises(InputError, match=r"Cannot write .*file/a"):
        Location.of(tmp_path / "file/a").create(b"")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["file", "folder"]


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet"])
def test_a_full_disk_is_blamed_on_the_table_being_written(tmp_path, monkeypatch, name):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(fsspec.implementations.local.LocalFileOpener, "write", full)
    with pytest.raises(ResourceError, match=f"Cannot write .*{name}: No space left"):
        write_table(str(tmp_path / name), [pa.table({"n": [1]})])
    assert not list(tmp_path.iterdir())


def test_inputs_and_outputs_resolve_alike(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for given in ("a::b", "./a::b/"):
        assert Location.of(given).url == resolve(given)[1] == f"{tmp_path}/a::b"
    assert Location.of(f"file://{tmp_path}") == Location.of(tmp_path)


def test_an_unknown_protocol_is_refused_without_its_password():
    with pytest.raises(InputError, match=r"Cannot open nonesuch://\*\*\*@host/a") as refusal:
        Location.of("nonesuch://me:secret@host/a")
    assert "secret" not in str(refusal.value)


def test_a_store_that_denies_access_is_named_before_any_work(monkeypatch):
    def denied(*_):
        raise PermissionError("Forbidden")

    monkeypatch.setattr(MemoryFileSystem, "lexists", denied)
    with pytest.raises(InputError, match=r"Cannot write memory://a\.csv: Forbidden"):
        check_output("memory://a.csv")
