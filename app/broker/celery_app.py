"""Builds the Celery app. SQL is the truth, so it is tuned to wake workers and keeps no results."""

from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from celery import Celery
from celery.schedules import crontab
from kombu import Queue
from kombu.transport import TRANSPORT_ALIASES

from tidemill.broker.connections import tls_setting
from tidemill.broker.isolated_app import IsolatedApp
from tidemill.broker.overrides import operators_overrides
from tidemill.errors import SetupError
from tidemill.pipeline.queues import CALLS, INFERENCE, POOL
from tidemill.settings import Settings
from tidemill.system.tls import split_tls

TOP_PRIORITY = 9

TRANSPORT_ALIASES["tidemill"] = "tidemill.broker.sqlite:Transport"

_DEFAULTS: dict[str, Any] = {
    "include": ["tidemill.tasks.stages", "tidemill.tasks.upkeep", "tidemill.workers.hooks"],
    "accept_content": ["json"],
    "task_ignore_result": True,
    "task_queues": [Queue(name, name, name) for name in (POOL, INFERENCE, CALLS)],
    "task_default_queue": POOL,
    "task_queue_max_priority": TOP_PRIORITY,
    # With these two a worker holds no message that it cannot start, so priorities take effect at once.
    "task_acks_late": True,
    "worker_prefetch_multiplier": 1,
    "worker_cancel_long_running_tasks_on_connection_loss": False,
    "worker_enable_prefetch_count_reduction": False,
    "worker_disable_rate_limits": True,
    # CUDA and SQLite connections do not survive a fork.
    "worker_pool_start_method": "spawn",
    "worker_proc_alive_timeout": 120,
    "worker_lost_wait": 0.1,
    "broker_connection_max_retries": None,
    "broker_connection_retry_on_startup": True,
    "broker_channel_error_retry": True,
    "control_exchange": "tidemill",
    "event_exchange": "tidemill.events",
    "event_queue_prefix": "tidemill.events",
    # The schedule needs no memory, so two beats share no file.
    "beat_scheduler": "celery.beat:Scheduler",
    "beat_schedule": {
        "sweep": {"task": "tidemill.sweep", "schedule": 60, "options": {"expires": 60}},
        "tidy": {"task": "tidemill.tidy", "schedule": 3600, "options": {"expires": 3600}},
        "compact": {
            "task": "tidemill.compact",
            "schedule": crontab(minute=0, hour=3),
            "options": {"expires": 7200},
        },
    },
}


def make_app(settings: Settings) -> Celery:
    app = IsolatedApp()
    overrides = operators_overrides()
    broker = _broker(settings, overrides.pop("broker_use_ssl", None))
    # Merged, since Tidemill's own hold the key prefix and the embedded broker's path.
    options = broker["broker_transport_options"] | overrides.get("broker_transport_options", {})
    app.conf.update(_DEFAULTS | broker | overrides | {"broker_transport_options": options})
    return app


def _broker(settings: Settings, operators_tls: Any) -> dict[str, Any]:
    # Taken out of the URL, from which Flower would not read them and kombu would take them alone.
    url, tls = split_tls(settings.broker_url or "tidemill://localhost")
    tls = tls_setting(url, tls, operators_tls)
    scheme = urlsplit(url).scheme
    # A publisher gives up quickly, since the sweeper sends again.
    options: dict[str, Any] = {"max_retries": 1, "interval_start": 0.1}
    if scheme == "tidemill":
        options["path"] = str(settings.home / "broker.db")
    elif scheme in ("redis", "rediss", "sentinel", "redis+socket"):
        if not find_spec("redis"):
            raise SetupError("Redis needs its driver. Install Tidemill's `servers` extra.")
        options |= {
            "global_keyprefix": "tidemill:",
            "priority_steps": list(range(TOP_PRIORITY + 1)),
            "socket_timeout": 30,
            "socket_connect_timeout": 5,
            "socket_keepalive": True,
        }
    elif scheme in ("amqp", "amqps", "pyamqp"):
        options |= {"confirm_publish": True}
    else:
        raise SetupError(
            "TIDEMILL_BROKER_URL must be redis://HOST/NUMBER or amqp://USER:PASSWORD@HOST/VHOST."
        )
    return {"broker_url": url, "broker_use_ssl": tls, "broker_transport_options": options}
