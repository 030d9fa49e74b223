"""Turns what a caller over HTTP asks for into a job, in one transaction: it is whole, or was never there."""

import hashlib
import os
import secrets
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec
from sqlalchemy import select

from tidemill.datatypes import tolerance
from tidemill.datatypes.http_messages import MOST_SOURCES, Link, Submission, Text
from tidemill.datatypes.outcomes import Outcome
from tidemill.errors import Conflict, Forbidden, InputError, Malformed, Problem, TooLarge, UsageError
from tidemill.generation.registry import Registry
from tidemill.jobs import webhooks
from tidemill.jobs.change_detector import ChangeDetector
from tidemill.jobs.producer import Producer
from tidemill.jobs.submit import Request, close_submission, hand_over, open_job
from tidemill.pipeline.intake import admit
from tidemill.pipeline.state.job_spec import JobSpec, mounted_now
from tidemill.settings import Settings
from tidemill.sources import uploads
from tidemill.sources.access_policy import AccessPolicy, entries
from tidemill.sources.confinement import confined
from tidemill.sources.fetch import Hashed
from tidemill.sources.found import Found
from tidemill.sources.stamps import content_stamp
from tidemill.sources.uploads import Spool
from tidemill.sources.walk import is_root, resolve, walk
from tidemill.steps.extraction.schemas import with_schema_settled
from tidemill.steps.registry import installed, step_class
from tidemill.store.columns import meta_column
from tidemill.store.database import Transaction, chunked
from tidemill.store.purge import Storing, until_stored
from tidemill.store.schema.core import jobs
from tidemill.store.schema.service import idempotency
from tidemill.store.store import Store

# Called once if a job needs workers. It refuses the job by raising.
Toll = Callable[[], None]

IDEMPOTENCY_SECONDS = 7 * 86400
_ADMITTED_AT_ONCE = 1000


class Accepted(NamedTuple):
    job_id: int
    # Set if an earlier request with the same idempotency key made the job.
    is_replay: bool = False


class Acceptance:
    """Checks a submission. `_prepare` and `_keep` do the slow work, and `_commit` makes the job."""

    def __init__(
        self, store: Store, tenant: str, asked: Submission, spool: Spool, key: str | None, toll: Toll
    ) -> None:
        self._store, self._tenant, self._asked, self._spool = store, tenant, asked, spool
        self._toll: Toll | None = toll
        files = [(one.name, one.hashed.sha256) for one in spool.files]
        self._fingerprint = hashlib.sha256(msgspec.json.encode((asked, files), order="sorted")).digest()
        self._key = hashlib.sha256(msgspec.json.encode((tenant, key))).digest() if key else None
        self._names: Counter[bytes] = Counter()
        count = len(files) + len(asked.texts) + len(asked.urls) + len(asked.uploads) + len(asked.unsent)
        if not count:
            raise Malformed("Give at least one file, text, URL or upload.")
        _check_count(count)

    def run(self, producer: Producer) -> Accepted:
        def attempt(storing: Storing) -> Accepted:
            self._keep()
            return producer.commit(lambda tx: self._commit(tx, storing))

        with self._store.read() as tx:
            if earlier := self._earlier(tx):
                return earlier
        self._prepare()
        return until_stored(self._store, attempt)

    def _earlier(self, tx: Transaction) -> Accepted | None:
        made = tx.first(select(idempotency).filter_by(key=self._key)) if self._key else None
        if made and made.request != self._fingerprint:
            raise Conflict("This Idempotency-Key was used for another request. Use a new key for a new job.")
        return Accepted(made.job_id, is_replay=True) if made else None

    def _prepare(self) -> None:
        asked, policy = self._asked, AccessPolicy.of(self._store.settings)
        check_steps(self._store.settings, asked)
        if asked.webhook:
            webhooks.check(asked.webhook, policy)
        with self._store.read() as tx:
            began = tx.between_listings()
        links = [link if isinstance(link, Link) else Link(link) for link in asked.urls]
        named = [checked_name(link.url, policy) for link in links]
        roots = list(filter(is_root, named))
        steps = None if asked.steps is None else sorted(set(asked.steps))
        params = with_schema_settled(asked.params)
        spec = JobSpec(steps, asked.models, params, roots, mounted_now() if roots else [], policy)
        route = spec.route(self._store.settings)

        self._sent = self._found_in_request()
        linked = (
            one._replace(meta=meta_column(link.meta))
            for link, name in zip(links, named, strict=True)
            for one in confined(walk([name], (), patterns=False), policy)
        )
        fetched = list(islice(linked, MOST_SOURCES + 1))
        _check_count(len(self._sent) + len(fetched))
        names = [one.name for one in self._sent] + named
        self._request = Request(
            self._tenant,
            names,
            spec,
            route,
            asked.force,
            asked.priority,
            True,
            asked.meta,
            max_failures=tolerance.checked(asked.max_failures),
            # Only an idempotency key says that two requests are the same.
            nonce=secrets.token_bytes(16),
            began=began,
        )
        hashes = {received.hashed.sha256 for received in self._spool.files}
        with self._store.read() as tx:
            held = {holder.sha256 for holder in uploads.holders(tx, self._tenant, hashes)}
        # Before the bytes are kept, so that a refused caller leaves nothing behind.
        if asked.force or hashes - held or any(not one.stamp for one in fetched):
            self._pay()
        self._fetched = fetched

    def _keep(self) -> None:
        """Put the bytes in storage. It can be repeated."""
        uploads.put(self._store, self._spool.files)
        spec, force = self._request.spec, self._request.force
        self._kept = self._fetched and hand_over(
            self._store, self._tenant, self._fetched, (), force, spec.policy
        )

    def _commit(self, tx: Transaction, storing: Storing) -> Accepted:
        if earlier := self._earlier(tx):
            return earlier
        job_id = open_job(tx, self._request)
        # What is named by its hash was not stored here, and is the tenant's to keep.
        storing.confirm_contents(
            tx, [*(one.hashed.sha256 for one in self._spool.files), *(one.upload for one in self._kept)]
        )
        detector = ChangeDetector(self._request, job_id)
        found = _recognised(tx, self._tenant, self._sent) + self._kept
        for chunk in chunked(self._request.with_meta(found), _ADMITTED_AT_ONCE):
            admit(tx, job_id, detector.changed(tx, chunk))
        detector.commit(tx)
        close_submission(tx, job_id)
        if tx.scalar(select(jobs.c.finished_at).filter_by(id=job_id)) is None:
            self._pay()
        if self._asked.webhook:
            webhooks.register(tx, job_id, self._asked.webhook)
        if self._key:
            made = {"key": self._key, "request": self._fingerprint, "job_id": job_id, "created_at": tx.now}
            tx.insert(idempotency, [made])
        return Accepted(job_id)

    def _pay(self) -> None:
        if self._toll:
            self._toll()
        self._toll = None

    def _found_in_request(self) -> list[Found]:
        found = [self._upload(one.name, one.hashed, None) for one in self._spool.files]
        for text in (text if isinstance(text, Text) else Text(text) for text in self._asked.texts):
            received = self._spool.add(text.name, text.text.encode())
            found.append(self._upload(text.name, received.hashed, meta_column(text.meta)))
        wanted = [(bytes.fromhex(upload.sha256), upload) for upload in self._asked.uploads]
        sizes = uploads.claim(self._store, self._tenant, {sha256 for sha256, _ in wanted})
        for sha256, upload in wanted:
            found.append(self._upload(upload.name, Hashed(sha256, sizes[sha256]), meta_column(upload.meta)))
        for one in self._asked.unsent:
            outcome = Outcome("skipped" if one.skipped else "failed", Problem(one.code, one.message))
            found.append(Found(self._name("unsent", one.name), outcome=outcome, meta=meta_column(one.meta)))
        return found

    def _upload(self, file_name: str, hashed: Hashed, meta: str | None) -> Found:
        name, stamp = (
            self._name(uploads.folder_of(hashed.sha256), file_name),
            content_stamp(hashed.sha256.hex()),
        )
        return Found(name, hashed.size, stamp, hashed.sha256, meta=meta)

    def _name(self, folder: str, file_name: str) -> bytes:
        self._names[name := uploads.source_name(folder, file_name)] += 1
        repeat = self._names[name]
        return uploads.source_name(f"{folder}-{repeat}", file_name) if repeat > 1 else name


def renew_policy(store: Store, job_id: int, policy: AccessPolicy) -> None:
    """Before a retry, the job gets the present lists. The operator's own jobs have none."""
    with store.write() as tx:
        spec = JobSpec.of(tx.first(select(jobs.c.order).filter_by(id=job_id)))
        if spec.policy:
            tx.update(
                jobs, [{"order": msgspec.structs.replace(spec, policy=policy).as_column(), "id": job_id}]
            )


def _check_count(count: int) -> None:
    if count > MOST_SOURCES:
        raise TooLarge(f"A job over HTTP has at most {MOST_SOURCES:,} sources. Submit several.")


def check_steps(settings: Settings, asked: Submission) -> None:
    """Naming a class or a model would let a caller choose code for the server to import or download."""
    for step in (*(asked.steps or ()), *asked.models):
        if step not in installed():
            raise Malformed(
                f"There is no step called {step!r}. Choose from {', '.join(sorted(installed()))}."
            )
    allowed = {*entries(settings.allowed_models), *Registry.of(settings).listed} if asked.models else ()
    for step, model in asked.models.items():
        if model != step_class(step).default_model and model not in allowed:
            raise Forbidden(
                f"The model {model!r} is no default, nor listed in TIDEMILL_ALLOWED_MODELS, nor in"
                " tidemill.toml's [models]."
            )


def checked_name(url: str, policy: AccessPolicy) -> bytes:
    if url.startswith(("http://", "https://")):
        try:
            address = urlsplit(url)
            if address.hostname and address.port != 0 and url.isprintable():
                return resolve(url)
        except ValueError:
            pass
    elif url.startswith(("s3://", "/")) and "\0" not in url:
        name = resolve(url, must_exist=False)
        try:
            policy.check_source(name)
        except InputError as error:
            raise Forbidden(f"{url}: {error}") from None
        return name
    raise UsageError(f"{url!r} is no http(s) URL, s3:// URL or absolute path.")


def _recognised(tx: Transaction, tenant: str, sent: Sequence[Found]) -> list[Found]:
    """Each with the content that the tenant has under another name, so that no worker need look at it.

    Of a name only the ending bears on the format.
    """
    content_ids = {
        (holder.sha256, _ending(holder.name)): holder.content_id
        for holder in uploads.holders(tx, tenant, {one.upload for one in sent if one.upload})
        if holder.stored and holder.was_sent and holder.stamp == content_stamp(holder.sha256.hex())
    }
    return [one._replace(content_id=content_ids.get((one.upload, _ending(one.name)))) for one in sent]


def _ending(name: bytes) -> bytes:
    _, dot, ending = os.path.basename(name).rpartition(b".")
    return dot and dot + ending.lower()
