"""Putting many small files in storage, as the members of an archive are."""

import threading
from contextlib import closing

import pytest

from tidemill.errors import InputError
from tidemill.settings import Settings
from tidemill.sources.fetch import keeping_many
from tidemill.store.blobs.storage import content_key
from tidemill.store.store import Store


@pytest.fixture
def store(tmp_path):
    with closing(Store(Settings.load(home=tmp_path))) as store:
        yield store
        assert not list(store.local_folder("temporary").iterdir())


def damaged():
    yield b"half"
    raise InputError("corrupt", "It ends early.")


def test_writes_overlap_and_have_all_ended_with_the_block(store, monkeypatch):
    write, in_pairs = store.storage.write_file, threading.Barrier(2, timeout=30)
    monkeypatch.setattr(store.storage, "write_file", lambda *given: (in_pairs.wait(), write(*given)))
    bodies = [b"sack %d" % number for number in range(20)]
    with keeping_many(store) as keep:
        kept = [keep([body]) for body in bodies]
        with pytest.raises(InputError):
            keep(damaged())
    assert [store.storage.read(content_key(one.sha256)) for one in kept] == bodies


@pytest.mark.parametrize("count", [1, 20])
def test_a_write_that_fails_is_raised(store, monkeypatch, count):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(store.storage, "write_file", full)
    with pytest.raises(OSError, match="No space"), keeping_many(store) as keep:
        for number in range(count):
            keep([b"%d" % number])
