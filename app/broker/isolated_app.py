"""A Celery app that shares nothing with another in the same process or environment."""

import functools
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from celery import Celery, uuid
from celery.app.utils import Settings as CelerySettings
from celery.backends.base import DisabledBackend
from celery.loaders.app import AppLoader
from kombu import Connection

from tidemill.broker.connections import AMQP, keep_flower_on_tls
from tidemill.system import forks


class _Settings(CelerySettings):  # type: ignore[misc]
    """Celery lets CELERY_BROKER_URL and its kin, which may be another app's, overrule any setting."""

    broker_url = broker_read_url = broker_write_url = property(lambda self: self.get("broker_url"))
    result_backend = None


class _Loader(AppLoader):  # type: ignore[misc]
    """Workers, beat and Flower import the default modules. A producer never does."""

    def read_configuration(self, *_: object) -> dict[str, Any]:
        return {}

    def import_default_modules(self) -> list[Any]:
        modules: list[Any] = super().import_default_modules()
        if self.app.is_guest:
            self.app.is_guest = False
            keep_flower_on_tls(self.app)
            for module in modules:
                for name, function in getattr(module, "TASKS", {}).items():
                    self.app.task(function, name=name, bind=True, shared=False, lazy=False)
        return modules


class IsolatedApp(Celery):  # type: ignore[misc]
    def __init__(self, main: str = "tidemill", **options: Any) -> None:
        own = {"set_as_current": False, "fixups": [], "loader": _Loader, "amqp": AMQP}
        super().__init__(main, **options | own)
        object.__setattr__(self._conf, "__class__", _Settings)
        # Until it is known to have the process to itself.
        self.is_guest = True
        self._link: Connection | None = None
        self._sending = threading.Lock()
        forks.protect(self)

    @functools.cached_property
    def backend(self) -> DisabledBackend:
        """Celery would read every installed package's entry points to find it, which slows each command."""
        return DisabledBackend(self)

    def _task_from_fun(self, function: Callable[..., Any], **options: Any) -> Any:
        """Celery offers each `shared_task` to every app there is."""
        is_own = getattr(function, "__module__", "").startswith(("tidemill.", "celery."))
        return super()._task_from_fun(function, **options) if is_own else None

    def send_task(self, name: str, args: Sequence[Any] = (), kwargs: Any = None, **options: Any) -> Any:
        """A guest keeps off Celery's own path, which resizes kombu's shared pools, calls the application's
        signal handlers, and makes the message a child of the application's task."""
        if not self.is_guest:
            return super().send_task(name, args, kwargs, **options)
        queue = self.amqp.queues[options["queue"]]
        message = self.amqp.as_task_v2(
            options.get("task_id") or uuid(),
            name,
            args,
            kwargs,
            chain=options.get("chain"),
            ignore_result=True,
        )
        with self._sending:
            self._link = self._link or self.connection_for_write()
            try:
                self._link.Producer().publish(
                    message.body,
                    routing_key=queue.name,
                    headers=message.headers,
                    priority=options.get("priority"),
                    declare=[queue],
                    serializer="json",
                    delivery_mode="persistent",
                    retry=True,
                    retry_policy={"max_retries": 1, "interval_start": 0},
                    **message.properties,
                )
            except BaseException:
                self._drop_link()
                raise
        return None

    def close(self) -> None:
        self.before_fork()
        super().close()

    def before_fork(self) -> None:
        with self._sending:
            self._drop_link()

    def after_fork_in_child(self) -> None:
        self._link, self._sending = None, threading.Lock()

    def _drop_link(self) -> None:
        link, self._link = self._link, None
        if link:
            # The broker may be gone.
            with suppress(Exception):
                link.release()
