"""Bulk work gives way to questions."""

import os

import psutil

from harness.service import serve


def test_a_servers_pools_are_nicer_than_it_and_share_its_session(embedded):
    process, api = serve(embedded)
    api.submit([("a.txt", b"Low tide is at six.")], steps=["parse"])
    server = psutil.Process(process.pid)
    [supervisor] = embedded.until(server.children)
    workers = embedded.until(lambda: len(found := supervisor.children()) >= 2 and found)
    niced = min(server.nice() + 10, 19)

    embedded.until(lambda: all(niced in {one.nice() for one in worker.children()} for worker in workers))
    assert {worker.nice() for worker in workers} == {server.nice()}
    # Ctrl-C must not reach the supervisor, which may have other clients.
    assert os.getsid(supervisor.pid) == os.getsid(server.pid)
    assert os.getpgid(supervisor.pid) != os.getpgid(server.pid)
