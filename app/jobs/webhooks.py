"""Reports a job's end to its caller, at least once. Signed as Standard Webhooks specifies."""

import base64
import binascii
import hmac
import time
from typing import Any
from urllib.parse import urlsplit

import msgspec
from sqlalchemy import select

from tidemill.datatypes.http_messages import Webhook
from tidemill.errors import Forbidden, InputError, UsageError
from tidemill.jobs.status import counts_of
from tidemill.sources.access_policy import AccessPolicy
from tidemill.store.columns import printable
from tidemill.store.database import Transaction
from tidemill.store.schema.core import jobs
from tidemill.store.schema.service import webhooks
from tidemill.store.store import Store

# Before each further attempt, in seconds: about a day in all.
_PAUSES = (1, 5, 30, 120, 600, 1800, 3600, 10_800, 21_600, 43_200)
_TIMEOUT_SECONDS = 10
_LEASE_SECONDS = 3 * _TIMEOUT_SECONDS
_REPORTED = "job", "state", "total", "done", "failed", "skipped", "cancelled", "reused", "seconds"


class Delivery(msgspec.Struct, frozen=True):
    # pending, delivered or abandoned
    state: str
    attempts: int
    last_error: str | None


def check(webhook: Webhook, policy: AccessPolicy) -> None:
    """Tells the caller at once of what can never work. Each delivery checks the address again."""
    from tidemill.sources.guarded_http import allowed_addresses

    try:
        _signing_key(webhook.secret)
        url = urlsplit(webhook.url)
        port = url.port or {"http": 80, "https": 443}[url.scheme]
        if url.scheme not in ("http", "https") or not url.hostname or "@" in url.netloc:
            raise ValueError
        if not (webhook.url + webhook.secret).isprintable():
            raise ValueError
        allowed_addresses(policy, url.hostname, port)
    except binascii.Error:
        raise UsageError("After whsec_, a webhook's secret is base64.") from None
    except (ValueError, KeyError):
        raise UsageError("A webhook needs an http(s) URL with no password, and a printable secret.") from None
    except InputError as error:
        raise Forbidden(f"The webhook is refused. {error}") from None
    except OSError:
        # The name may resolve by the time that the job ends.
        return


def register(tx: Transaction, job_id: int, webhook: Webhook) -> None:
    row = {"job_id": job_id, "url": webhook.url, "secret": webhook.secret}
    tx.insert(webhooks, [row | {"state": "pending", "attempts": 0, "due_at": tx.now}])


def delivery_of(tx: Transaction, job_id: int) -> Delivery | None:
    row = tx.first(select(*webhooks.c[Delivery.__struct_fields__]).filter_by(job_id=job_id))
    return Delivery(*row) if row else None


def take_due(store: Store, limit: int) -> list[Any]:
    """Each is leased, so that of several servers one sends it, and another if that one dies."""
    ended = (
        select(jobs, *webhooks.c["url", "secret", "attempts"])
        .join(webhooks, webhooks.c.job_id == jobs.c.id)
        .where(webhooks.c.state == "pending", jobs.c.finished_at.is_not(None))
        .order_by(webhooks.c.due_at)
        .limit(limit)
    )
    with store.read() as tx:
        if not tx.first(ended.where(webhooks.c.due_at <= tx.now)):
            return []
    with store.write() as tx:
        due = list(tx.rows(ended.where(webhooks.c.due_at <= tx.now)))
        tx.update(webhooks, [{"due_at": tx.now + _LEASE_SECONDS, "job_id": job.id} for job in due])
        return due


def deliver(store: Store, job: Any) -> None:
    """`job` is from `take_due`."""
    with store.read() as tx:
        progress = counts_of(tx, job)
        event_id = f"job_{tx.counter('store_id'):x}_{job.id}_{int(job.finished_at * 1000)}"
    data = {name: getattr(progress, name) for name in _REPORTED}
    data["meta"] = msgspec.json.decode(job.meta or "{}")
    body = msgspec.json.encode({"type": f"job.{job.state}", "data": data})
    error = _post(AccessPolicy.of(store.settings), job.url, job.secret, event_id, body)
    is_last = job.attempts >= len(_PAUSES)
    with store.write() as tx:
        # Unless a retry has set the job running meanwhile.
        if tx.scalar(select(jobs.c.finished_at).filter_by(id=job.id)) == job.finished_at:
            row = {
                "state": "delivered" if not error else "abandoned" if is_last else "pending",
                "attempts": job.attempts + 1,
                "due_at": tx.now + (0 if is_last else _PAUSES[job.attempts]),
                "last_error": error and printable(error),
                "job_id": job.id,
            }
            tx.update(webhooks, [row])


def signature(secret: str, event_id: str, timestamp: str, body: bytes) -> str:
    signed = hmac.digest(_signing_key(secret), f"{event_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(signed).decode()}"


def _signing_key(secret: str) -> bytes:
    if secret.startswith("whsec_"):
        return base64.b64decode(secret.removeprefix("whsec_"), validate=True)
    return secret.encode()


def _post(policy: AccessPolicy, url: str, secret: str, event_id: str, body: bytes) -> str | None:
    """Returns what went wrong. No redirect is followed, and the answer's body is not read."""
    from urllib3.exceptions import HTTPError

    from tidemill.sources.guarded_http import guarded_pool

    timestamp = str(int(time.time()))
    headers = {
        "content-type": "application/json",
        "webhook-id": event_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": signature(secret, event_id, timestamp, body),
    }
    try:
        with guarded_pool(policy) as pool:
            response = pool.request(
                "POST", url, body, headers=headers, retries=False, timeout=_TIMEOUT_SECONDS,
                redirect=False, preload_content=False,
            )  # fmt: skip
            response.close()
    except (HTTPError, InputError) as error:
        return str(error)
    return None if 200 <= response.status < 300 else f"The receiver answers {response.status}."
