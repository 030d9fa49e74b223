"""Connections that verify the broker, queues that it can declare, and words for what it refuses."""

import ssl
import sys
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

import kombu
from celery import Celery
from celery.app import amqp

from tidemill.errors import SetupError
from tidemill.system.tls import FILES, VERIFIED

_CHECK_URL = "Check the user, password and path in TIDEMILL_BROKER_URL."
# By the error's name, since Redis's driver may not be installed.
_REMEDIES = {
    "SSLCertVerificationError": "In TIDEMILL_BROKER_URL, use the host name that is in its certificate, and "
    "name a CA of your own with the option ssl_ca_certs.",
    "SSLError": "Check that this port speaks TLS, and whether it wants the option ssl_certfile.",
    "PreconditionFailed": "Delete that queue. It holds nothing that the database does not.",
    **dict.fromkeys(("AccessRefused", "NotAllowed"), _CHECK_URL),
    **dict.fromkeys(("AuthenticationError", "NoPermissionError", "ResponseError"), _CHECK_URL),
}


def tls_setting(url: str, asked: dict[str, Any] | None, operators: Any) -> dict[str, Any] | None:
    """Celery's `broker_use_ssl`. By itself, kombu checks no name for RabbitMQ, and nothing for Redis."""
    if asked is None and not operators:
        return None
    options = VERIFIED | (operators if isinstance(operators, dict) else {}) | (asked or {})
    first = urlsplit(url.partition(";")[0])
    if "amqp" not in first.scheme:
        return options
    spelling = {name: name.removeprefix("ssl_") for name in (*FILES, "ssl_cert_reqs")}
    options = {spelling.get(name, name): value for name, value in options.items()}
    if options.pop("ssl_check_hostname") and options["cert_reqs"] != ssl.CERT_NONE:
        options["server_hostname"] = options.get("server_hostname") or first.hostname or "localhost"
    return options


class _Queues(amqp.Queues):  # type: ignore[misc]
    def __setitem__(self, name: str, queue: kombu.Queue) -> None:
        # RabbitMQ's default may be quorum queues, which refuse a range of priorities.
        queue.queue_arguments = {"x-queue-type": "classic"} | (queue.queue_arguments or {})
        super().__setitem__(name, queue)


class AMQP(amqp.AMQP):  # type: ignore[misc]
    queues_cls = _Queues


def check_broker(app: Celery, queues: Iterable[str] = ()) -> None:
    """Raises what waiting will not mend, which Celery would try again for ever."""
    if "path" in app.conf.broker_transport_options:
        return
    try:
        with app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
            for name in queues:
                app.amqp.queues[name].declare(channel=connection.default_channel)
    except Exception as error:
        if fault := refusal(error):
            raise fault from error


def refusal(error: BaseException) -> SetupError | None:
    cause: BaseException | None = error
    while cause:
        if remedy := _REMEDIES.get(type(cause).__name__):
            said = getattr(cause, "verify_message", None) or str(cause)
            kind = "is not trusted" if isinstance(cause, ssl.SSLCertVerificationError) else "cannot be used"
            return SetupError(f"The broker {kind}: {said.rstrip('.')}. {remedy}")
        cause = cause.__cause__ or cause.__context__
    return None


def keep_flower_on_tls(app: Celery) -> None:
    """By itself, Flower sends RabbitMQ's password to the management API over plain HTTP."""
    flower = sys.modules.get("flower.options")
    if flower and app.conf.broker_use_ssl and not flower.options.broker_api:
        host = app.connection_for_read().hostname or "localhost"
        flower.options.broker_api = f"https://{f'[{host}]' if ':' in host else host}:15671/api/"
