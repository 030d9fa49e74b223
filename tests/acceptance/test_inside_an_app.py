"""Beside a Django and Celery project, in its processes, its environment, its database and its broker."""

import asyncio
import io
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import redis
from PIL import Image

from harness.steps import ECHO, echo
from tidemill import AsyncTidemill, Tidemill
from tidemill.broker.celery_app import make_app
from tidemill.broker.publish import publish
from tidemill.models import cache
from tidemill.pipeline.leases import Ticket
from tidemill.settings import Settings
from tidemill.steps.route import build_route

RUNTIMES = {"ctranslate2", "faiss", "onnxruntime", "openvino", "sentence_transformers", "timm", "torch"}


def test_it_lives_inside_a_django_and_celery_project(distributed):
    site = distributed
    broker = site.environment["TIDEMILL_BROKER_URL"]
    site.environment |= {
        "DJANGO_SETTINGS_MODULE": "fixtures.shop.settings",
        "CELERY_BROKER_URL": broker,
        "CELERY_RESULT_BACKEND": broker,
    }
    Image.new("RGB", (8, 8)).save(picture := io.BytesIO(), "PNG")
    texts = {f"task-{number}.txt": f"invoice {number}" for number in range(4)}
    site.write(texts | {"view.txt": "a view", "more/a.txt": "tide", "more/a.png": picture.getvalue()})
    site.write({"a.csv": "a,b\n1,2\n", "b.png": picture.getvalue() + b"\0"}, "unread")
    python = [sys.executable, "-m"]
    site.start("celery", "-A", "fixtures.shop", "worker", "-c", 2, "-E", "--without-mingle", program=python)

    # No worker of Tidemill's runs, so a task of the shop's starts them.
    seen = site.finish(site.start("fixtures.shop.probe", site.inbox, program=python))

    assert seen["from tasks"] == [echo(text) for text in texts.values()]
    assert seen["from the view"] == [echo("a view")]
    assert seen["changed"] == {}, json.dumps(seen["changed"])
    assert seen["published"] == ["fixtures.shop.tasks.read_invoice"] and not any(seen["children"])
    assert seen["tasks of tidemill"] == []
    assert RUNTIMES.isdisjoint(seen["modules"])
    assert set(site.ledger("importers")) == {"shop"}
    relations = site.sql("SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace")
    assert {name.partition("_")[0] for (name,) in relations} == {"shop", "tidemill"}
    assert site.sql("SELECT count(*) FROM shop_invoice") == [(4,)]


def test_workers_keep_to_their_prefix_whatever_another_app_has_set(distributed):
    site = distributed
    site.set(own_workers=0)
    (site.folder / "theirs.py").write_text("imports = ['absent']\ntask_time_limit = 0.01\n")
    server = redis.Redis.from_url(site.environment["TIDEMILL_BROKER_URL"])
    theirs = dict.fromkeys(
        ("CELERY_BROKER_URL", "CELERY_BROKER_READ_URL", "CELERY_BROKER_WRITE_URL"), "absent://"
    )
    site.environment |= theirs | {
        "CELERY_RESULT_BACKEND": "absent://",
        "CELERY_LOADER": "absent:Loader",
        "CELERY_CONFIG_MODULE": "theirs",
        "DJANGO_SETTINGS_MODULE": "absent.settings",
    }
    before = {*server.keys(), *server.pubsub_channels()}
    site.start_worker()
    ingest = site.start("ingest", site.write(["infer:block"]), "--steps", ECHO, "--json")
    site.until(lambda: site.ledger("blocked"))
    names = {*server.keys(), *server.pubsub_channels()} - before
    site.flag("mended")
    # Its replacement is spawned, and so reads the environment afresh.
    os.kill(int(site.ledger("blocked")[0]), signal.SIGKILL)

    assert site.finish(ingest)["done"] == 1
    assert {b"tidemill:unacked", b"tidemill:_kombu.binding.tidemill.pidbox"} <= names
    assert [name for name in names if not name.startswith(b"tidemill:")] == []


def test_a_forked_child_shares_no_connection_with_its_parent(site, monkeypatch):
    site.set(own_workers=0)
    for name, value in site.environment.items():
        monkeypatch.setenv(name, value)
    folder = site.write(["one"])
    with Tidemill() as mill:
        mill.ingest(folder, steps=[ECHO])
        child = os.fork()
        try:
            is_clean = mill.store.database.engine.pool.checkedin() == 0
            jobs = {mill.ingest(folder, steps=[ECHO], meta={"n": f"{child} {n}"}).id for n in range(10)}
        finally:
            if not child:
                os._exit(0 if sys.exception() is None and is_clean else 1)
        assert os.waitpid(child, 0)[1] == 0
        assert len(jobs) == 10 and len(mill.jobs(100)) == 21


def test_a_wait_that_times_out_leaves_the_job_running(embedded, monkeypatch):
    monkeypatch.setenv("TIDEMILL_OWN_WORKERS", "0")

    async def use():
        async with AsyncTidemill(embedded.home) as mill:
            job = await mill.ingest(embedded.write(["one"]), steps=[ECHO])
            with pytest.raises(TimeoutError):
                await job.wait(0.05)
            assert (await job.progress()).state == "running" and await job.cancel() == 1
            return (await job.wait()).state, [row.status async for row in mill.results()]

    # The browser's tests keep a loop running in the main thread.
    with ThreadPoolExecutor() as pool:
        assert pool.submit(asyncio.run, use()).result() == ("cancelled", ["cancelled"])


def test_an_operators_overrides_apply_and_keep_the_key_prefix(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from celeryconfig import *\nbroker_transport_options = {'socket_timeout': 9}"
    )
    # In a process of its own, since any other Celery app in this one would turn the overrides off.
    code = "from tidemill.tasks import app; print(app.conf.task_send_sent_event, dict(app.conf))"
    given = {
        "CELERY_CONFIG_MODULE": "mine",
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "TIDEMILL_BROKER_URL": "redis://unused.invalid/0",
    }
    said = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | given, text=True
    )
    assert said.startswith("True") and "'socket_timeout': 9" in said and "'tidemill:'" in said


def test_a_client_uses_the_cache_that_its_own_settings_file_names(tmp_path, monkeypatch):
    monkeypatch.delenv("TIDEMILL_CACHE", raising=False)
    monkeypatch.delenv("TIDEMILL_CONFIG", raising=False)
    monkeypatch.setattr(cache, "_of_client", None)
    (tmp_path / "named.toml").write_text('cache = "kept"')
    with Tidemill(tmp_path / "home", config=tmp_path / "named.toml"):
        build_route([ECHO])
        assert list((tmp_path / "kept" / "steps").iterdir())


def test_no_task_is_shared_in_either_direction(tmp_path):
    from celery import Celery

    ours, theirs = make_app(Settings(home=tmp_path)), Celery("theirs", set_as_current=False)
    theirs.task(name="theirs.add")(echo)
    with ours, theirs:
        ours.conf.include = ["tidemill.tasks.stages"]
        ours.loader.import_default_modules()
        assert "tidemill.infer" in ours.tasks and "theirs.add" not in ours.tasks
        assert [name for name in theirs.tasks if not name.startswith("celery.")] == ["theirs.add"]


def test_a_producers_own_connection_delivers_a_whole_chain(any_broker):
    """The sweeper would hide a failure to publish, by sending the batch itself a little later."""
    settings = Settings(
        home=any_broker.home, broker_url=any_broker.environment.get("TIDEMILL_BROKER_URL", "")
    )
    with make_app(settings) as app, app.connection_for_read() as connection:
        publish(app, [Ticket(7, "label", "tidemill.infer", ("prepare", "infer", "store"), False)])
        message = app.amqp.queues["tidemill.cpu"](connection.default_channel).get(no_ack=True)
        arguments, _, more = message.payload
    assert (message.headers["task"], arguments) == ("tidemill.prepare", [7, "label"])
    assert [(link["task"], link["options"]["queue"]) for link in more["chain"]] == [
        ("tidemill.store", "tidemill.cpu"),
        ("tidemill.infer", "tidemill.infer"),
    ]
