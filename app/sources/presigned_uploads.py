"""Uploads that go straight to S3. Their bytes count as a content only once the server has hashed them."""

import hashlib
import re
import secrets
import time

from tidemill.datatypes.http_messages import Presigned
from tidemill.errors import Malformed, NotFound, UsageError
from tidemill.sources import uploads
from tidemill.sources.fetch import Hashed
from tidemill.store.blobs.s3 import S3Storage
from tidemill.store.blobs.storage import content_key
from tidemill.store.store import Store

_FOLDER = "incoming"
_VALID_SECONDS = 3600


def presign(store: Store, tenant: str, size: int) -> Presigned:
    if size > store.settings.upload_limit:
        raise Malformed(str(uploads.too_large(store)))
    upload_id = secrets.token_hex(16)
    url, fields = _bucket(store).presigned_post(_key(tenant, upload_id), size, _VALID_SECONDS)
    return Presigned(upload_id, url, fields, _VALID_SECONDS)


def complete(store: Store, tenant: str, upload_id: str) -> Hashed:
    storage, sent = _bucket(store), _key(tenant, upload_id)
    # The sender can still overwrite its own key, so the bytes are hashed where it cannot.
    sealed = f"{_FOLDER}/sealed/{secrets.token_hex(16)}"
    try:
        if not re.fullmatch("[0-9a-f]{32}", upload_id):
            raise FileNotFoundError
        storage.copy(sent, sealed)
    except FileNotFoundError:
        raise NotFound("Nothing waits under this upload's id. Send its form to S3 first.") from None
    try:
        digest, size = hashlib.sha256(), 0
        for chunk in storage.chunks(sealed):
            digest.update(chunk)
            if (size := size + len(chunk)) > store.settings.upload_limit:
                raise uploads.too_large(store)
        hashed = Hashed(digest.digest(), size)
        # Noted first, so that no purge deletes the bytes once they are found to be there.
        with store.write() as tx:
            uploads.note(tx, tenant, [hashed])
        if not storage.exists(content_key(hashed.sha256), hashed.size):
            storage.copy(sealed, content_key(hashed.sha256))
    finally:
        storage.delete(sealed)
    storage.delete(sent)
    return hashed


def clear_abandoned(store: Store) -> None:
    if isinstance(store.storage, S3Storage):
        for key, modified_at in store.storage.under(_FOLDER):
            if modified_at < time.time() - uploads.KEPT_SECONDS:
                store.storage.delete(key)


def _key(tenant: str, upload_id: str) -> str:
    return f"{_FOLDER}/{hashlib.sha256(tenant.encode()).hexdigest()[:32]}/{upload_id}"


def _bucket(store: Store) -> S3Storage:
    if not isinstance(store.storage, S3Storage):
        raise UsageError("This server's storage is not S3. Send the bytes to /api/v1/contents.")
    return store.storage
