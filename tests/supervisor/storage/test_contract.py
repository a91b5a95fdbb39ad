"""What every backend of each port must do."""

import hashlib
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from axl.protocol.errors import Conflict, InvalidRequest, NotFound, StorageFailed
from axl.supervisor.storage.backends import open_blobs, open_records


@pytest.fixture(params=["files", "sqlite"])
def backend(request):
    return request.param


@pytest.fixture
def records(backend, tmp_path):
    with closing(open_records(tmp_path, backend)) as store:
        yield store


@pytest.fixture
def blobs(backend, tmp_path):
    with closing(open_blobs(tmp_path, backend)) as store:
        yield store


def test_records_are_replaced_whole_listed_by_space_and_outlive_their_store(records, backend, tmp_path):
    keys = ["", "../up", "Key", "key", "line\nbreak\0", "größe" * 200]
    assert records.get("one", "key") is None and records.keys("one") == [] == records.spaces()
    for key in keys:
        records.put("one", key, b"an older and longer value")
        records.put("one", key, key.encode() + b"\n\xff")
    records.put("two", "key", b"")
    records.put("three", "key", b"x")
    records.delete("three", "key")
    records.delete("three", "key")
    with closing(open_records(tmp_path, backend)) as again:
        assert again.spaces() == ["one", "two"] and again.keys("one") == sorted(keys)
        assert [again.get("one", key) for key in keys] == [key.encode() + b"\n\xff" for key in keys]
        assert again.get("two", "key") == b""


def test_a_file_record_lies_under_the_hash_of_its_key_among_whatever_else_is_there(tmp_path):
    records, digest = open_records(tmp_path, "files"), hashlib.sha256(b"key").hexdigest()
    records.put("one", "key", b"value")
    path = tmp_path / "records/one" / digest[:2] / digest[2:]
    assert path.read_bytes().endswith(b"\nvalue")
    for folder in path.parents[:3]:
        (folder / ".DS_Store").write_bytes(b"\0")
    assert (records.spaces(), records.keys("one")) == (["one"], ["key"])


def test_any_range_of_a_blob_reads_back_however_it_was_written(blobs):
    data, staged = hashlib.shake_128(b"seed").digest(2_200_000), blobs.stage()
    for start, end in ((0, 1), (1, 1), (1, 1_500_000), (1_500_000, 2_000_000)):
        staged.write(data[start:end])
    staged.commit("one", "key")
    blobs.append("one", "key", 2_000_000, data[2_000_000:])
    for offset in (0, 1, 2**20, 2**20 + 1, 1_999_999, len(data) - 1, len(data), 2**70):
        for length in (0, 1, 2, 600_000, 2**70):
            assert blobs.read("one", "key", offset, length) == data[offset : offset + length]
    assert (blobs.spaces(), blobs.sizes("one")) == (["one"], {"key": len(data)})
    blobs.delete("one", "key")
    assert blobs.size("one", "key") is None and blobs.spaces() == []
    with pytest.raises(NotFound):
        blobs.read("one", "key", 0, 1)


def test_appends_go_in_order_and_only_one_of_a_race_wins(blobs):
    def won(number):
        try:
            return blobs.append("one", "key", 2, bytes([number])) is None
        except Conflict:
            return False

    with pytest.raises(Conflict):
        blobs.append("one", "key", 2, b"early")
    assert blobs.size("one", "key") is None
    blobs.append("one", "key", 0, b"ab")
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(won, range(8)))
    assert outcomes.count(True) == 1
    assert blobs.read("one", "key", 0, 100) == b"ab" + bytes([outcomes.index(True)])


def test_a_staged_write_appears_on_commit_and_no_sweep_takes_an_open_one(blobs):
    blobs.append("one", "key", 0, b"old")
    staged, dropped, empty = blobs.stage(), blobs.stage(), blobs.stage()
    staged.write(b"newer")
    dropped.write(b"never")
    assert blobs.sweep() == [] and blobs.sizes("one") == {"key": 3}
    dropped.abort()
    staged.commit("one", "key")
    staged.abort()
    empty.commit("one", "empty")
    assert blobs.read("one", "key", 0, 9) == b"newer" and blobs.read("one", "empty", 0, 9) == b""
    assert blobs.sweep() == [] and blobs.sizes("one") == {"empty": 0, "key": 5}


def test_a_process_killed_in_a_staged_write_leaves_nothing_visible(blobs, backend, tmp_path):
    program = f"""
import os, pathlib
from axl.supervisor.storage import {backend} as backend
path = pathlib.Path({str(tmp_path)!r})
files = {backend == "files"}
blobs = backend.FileBlobs(path / "blobs") if files else backend.SqliteBlobs(path / "blobs.sqlite")
blobs.append("one", "earlier", 0, b"kept")
staged = blobs.stage()
staged.write(bytes(3_000_000))
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL
    assert (blobs.spaces(), blobs.sizes("one")) == (["one"], {"earlier": 4})
    assert blobs.sweep(dry_run=True) == blobs.sweep() == [3_000_000] and blobs.sweep() == []
    blobs.close()
    assert sum(path.stat().st_size for path in tmp_path.rglob("*")) < 500_000


def test_bad_names_and_unusable_folders_are_refused_alike(records, blobs, backend, tmp_path):
    for name in ("", "..", "../x", "a/b", "UPPER", "end\n"):
        with pytest.raises(InvalidRequest):
            records.put(name, "key", b"")
        with pytest.raises(InvalidRequest):
            blobs.append("one", name, 0, b"")
    (taken := tmp_path / "taken").touch()
    with pytest.raises(StorageFailed):
        open_records(taken, backend).put("one", "key", b"")
    with pytest.raises(StorageFailed):
        open_blobs(taken, backend).stage()
