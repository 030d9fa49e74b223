"""Workers give way to a question, and get their priority back afterwards."""

import os
import signal
from contextlib import closing
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest

from harness.inline import Inline
from tidemill.asking.precedence import Precedence
from tidemill.pipeline.lanes import Offer
from tidemill.pipeline.pulse import Beat
from tidemill.priority import set_priority
from tidemill.store.tables import batches
from tidemill.workers import keeper, regaining


@pytest.mark.skipif(not psutil.LINUX, reason="reads Linux's scheduling policy")
def test_workers_give_way_while_a_question_needs_the_cores(embedded):
    embedded.set(lease_seconds=1)
    supervisor = psutil.Process(embedded.start_worker().pid)

    def policies():
        pools = [one for worker in supervisor.children() for one in worker.children()]
        return {os.sched_getscheduler(one.pid) for one in pools}

    precedence = Precedence(embedded.store)
    with precedence.question():
        # Again and again, since a claim passes over a worker whose short lease has just lapsed.
        embedded.until(lambda: precedence.claim() or os.SCHED_IDLE in policies())
    assert {os.sched_getscheduler(worker.pid) for worker in supervisor.children()} == {os.SCHED_OTHER}
    precedence.release()
    assert os.geteuid() or policies() == {os.SCHED_OTHER}

    # As by an asker that then dies.
    for worker in supervisor.children():
        set_priority(worker, is_low=True)
    assert os.SCHED_IDLE in policies()
    embedded.until(lambda: os.geteuid() or policies() == {os.SCHED_OTHER})


@pytest.mark.skipif(not psutil.LINUX, reason="reads Linux's scheduling policy")
def test_a_process_that_stays_low_is_replaced_only_if_it_starves(embedded, monkeypatch):
    waited = iter([0, 0, 1e6])
    monkeypatch.setattr(regaining, "set_priority", lambda worker, is_low: None)
    monkeypatch.setattr(regaining, "seconds_waited", lambda pid: {"a": next(waited)})
    watcher = keeper.Keeper(embedded.store, "", Offer([], 1, "cpu"), print)
    process = embedded.start(600, program=["sleep"])
    os.sched_setscheduler(process.pid, os.SCHED_IDLE, os.sched_param(0))
    with closing(Inline(embedded.home)) as inline:
        inline.mill.ingest(embedded.write(["Harbour dues are forty pounds."]), steps=["parse"])
        [batch] = inline.batches()
        with embedded.store.write() as tx:
            tx.update(batches, [{"holder": watcher.name, "pid": process.pid, "id": batch.id}])

        for _ in range(2):
            watcher._regainer.look()
        assert not watcher._regainer.replaced
        watcher._regainer.look()
        assert process.wait() == -signal.SIGKILL
        watcher._keep()

        assert batch.id not in [one.id for one in inline.batches()]
        assert embedded.sql("SELECT attempts FROM tidemill_items") == [(0,)]


def test_successors_that_are_lowered_too_are_each_left_twice_as_long(monkeypatch):
    pool, lives, waited = [], [], iter(range(0, 10**9, 10**6))
    worker = SimpleNamespace(pid=0, children=lambda: pool)
    monkeypatch.setattr(regaining, "psutil", SimpleNamespace(Process=lambda: worker, NoSuchProcess=OSError))
    monkeypatch.setattr(regaining, "set_priority", lambda worker, is_low: None)
    monkeypatch.setattr(regaining, "is_lowered", lambda pid, worker: True)
    monkeypatch.setattr(regaining, "seconds_waited", lambda pid: {"a": next(waited)})
    regainer = regaining.Regainer()

    for pid in range(1, 5):
        pool.append(Mock(pid=pid, kill=pool.clear))
        lives.append(next(looks for looks in range(20) if regainer.look() or not pool))

    assert lives == [1, 2, 4, 8]


def test_time_spent_giving_way_is_no_stall(embedded, monkeypatch):
    watcher, beat = keeper.Keeper(embedded.store, "", Offer([], 1, "cpu"), print), Beat(1, 0, None, None)
    waited = iter([{"a": 50, "b": 7}, {"a": 60, "b": 407}])
    monkeypatch.setattr(keeper, "time", SimpleNamespace(monotonic=lambda: 500))
    monkeypatch.setattr(keeper, "seconds_waited", lambda pid: next(waited))
    assert watcher._silence(os.getpid(), beat) == 500

    monkeypatch.setattr(keeper, "is_lowered", lambda pid, worker: True)
    assert [watcher._silence(os.getpid(), beat) for _ in range(2)] == [500, 100]
