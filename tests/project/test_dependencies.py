"""What is imported is declared, and the private names of Celery that are relied on still exist."""

import ast
import inspect
import pkgutil
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from kombu.transport import virtual
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tidemill.broker import sqlite

ROOT = Path(__file__).parents[2]


def imported():
    for path in (
        path for top in ("app", "tasks", "workers", "migrations") for path in (ROOT / top).rglob("*.py")
    ):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [
        lines for name, lines in project["optional-dependencies"].items() if name not in ("dev", "benchmarks")
    ]
    declared = {
        canonicalize_name(Requirement(line).name)
        for lines in (project["dependencies"], *extras)
        for line in lines
    }
    packages = {name.partition(".")[0] for name in imported()} - {"tidemill", *sys.stdlib_module_names}
    # Zstandard comes from one or the other, by Python's version.
    packages -= {"backports", "compression"}
    providers = metadata.packages_distributions()
    assert len(packages) > 30
    assert {
        name for name in packages if declared.isdisjoint(map(canonicalize_name, providers[name]))
    } == set()


# An override that its library no longer calls fails silently, so each is looked for where it is used.
@pytest.mark.parametrize(
    ("user", "uses"),
    [
        ("celery._state:_get_active_apps", "_apps"),
        ("celery:Celery.__init__", "self._conf = Settings("),
        ("celery:Celery.task", "self._task_from_fun("),
        ("celery:shared_task", "app._task_from_fun("),
        ("celery.concurrency.prefork:TaskPool.on_start", "self.Pool"),
        ("billiard.pool:Pool.__init__", "self._ctx = context"),
        ("billiard.pool:Pool._create_worker_process", "self._ctx.Value("),
        ("billiard.pool:Pool.WorkerProcess", "self.Process("),
        ("kombu.transport.virtual:Channel._get_message_priority", "priority"),
        ("kombu.transport.virtual:Transport.drain_events", "self._deliver"),
        ("billiard.pool:ResultHandler", "on_ready_counter.get_lock()"),
    ],
)
def test_celery_still_uses_what_is_overridden(user, uses):
    assert uses in inspect.getsource(pkgutil.resolve_name(user))


@pytest.mark.parametrize(
    "name", ["_put", "_put_fanout", "_get", "_size", "_purge", "_new_queue", "_delete", "_queue_bind"]
)
def test_kombu_still_calls_the_methods_of_the_sqlite_broker(name):
    assert name in vars(sqlite.Channel)
    assert f".{name}(" in inspect.getsource(virtual.base) + inspect.getsource(virtual.exchange)
