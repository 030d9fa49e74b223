"""Tenants take turns, and a priority orders only its own tenant's jobs."""

from collections import Counter

import pytest

from harness.inline import Inline
from harness.steps import ECHO


class Bench(Inline):
    def __init__(self, site):
        super().__init__(site.home)
        self.site = site

    def submit(self, tenant, name, count, priority=0, texts=None):
        folder = self.site.write(texts or [f"{name} {n}" for n in range(count)], name)
        return self.mill.for_tenant(tenant).ingest(folder, steps=[ECHO], priority=priority)

    def identify(self):
        while ready := [batch for batch in self.batches() if batch.stage == "identify"]:
            self.advance(ready[0])

    def run_until(self, inferred):
        """In the order of the broker. Returns the first word of each input that the model has seen."""
        while len(self.site.ledger("inferred")) < inferred:
            self.advance(min(self.batches(), key=lambda batch: (not batch.urgent, batch.stage != "identify")))
        return [text.split()[0] for text in self.site.ledger("inferred")]


@pytest.fixture
def bench(embedded, open_bench):
    return open_bench(embedded)


def test_neither_priority_nor_many_jobs_get_a_tenant_more_than_its_share(bench):
    for number in range(6):
        bench.submit("greedy", f"greedy{number}", 100, priority=1000 * number)
    bench.submit("modest", "modest", 300, priority=-5)
    bench.submit("third", "third", 300)
    shares = Counter(name.rstrip("012345") for name in bench.run_until(700)[200:])
    assert all(100 <= shares[tenant] <= 250 for tenant in ("greedy", "modest", "third")), shares


def test_a_priority_orders_a_tenants_own_jobs_while_another_is_at_work(bench):
    bench.submit("other", "other", 300)
    bench.submit("own", "bulk", 300)
    bench.run_until(100)
    bench.submit("own", "urgent", 75, priority=5)
    bench.identify()
    assert not any(batch.urgent for batch in bench.batches())
    order = bench.run_until(400)
    first, last = order.index("urgent"), len(order) - order[::-1].index("urgent")
    assert order.count("urgent") == 75 and first <= 175
    assert set(order[first:last]) == {"urgent", "other"}


def test_ever_higher_priorities_pile_up_no_batches(bench):
    for number in range(6):
        bench.submit("greedy", f"greedy{number}", 60, priority=number)
        bench.identify()
    assert sum(batch.step == ECHO for batch in bench.batches()) == 4


def test_a_tenant_does_not_wait_behind_the_priorities_of_one_that_sent_the_same_bytes(bench):
    bench.submit("greedy", "first", 400, priority=9)
    bench.submit("greedy", "last", 1, texts=["shared"])
    bench.identify()
    job = bench.submit("modest", "same", 1, priority=-1, texts=["shared"])
    assert "shared" in bench.run_until(150)
    bench.run()
    assert job.progress().done == 1 and bench.site.ledger("inferred").count("shared") == 1
