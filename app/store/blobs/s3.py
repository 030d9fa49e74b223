"""S3, as storage and as a place that sources come from. Credentials and endpoint are boto3's own settings."""

import functools
import logging
import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from tidemill.errors import Outage, SetupError
from tidemill.store.blobs.base import Stored
from tidemill.system import activity
from tidemill.system.files import atomic_writer

log = logging.getLogger(__name__)

_CHUNK_BYTES = 1 << 20
_LAST_CHARACTER = "\U0010ffff"


def split_url(url: str) -> tuple[str, str]:
    """The bucket and the key. A key is taken as it stands: `?`, `#` and `%` mean nothing in it."""
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return bucket, key


@functools.cache
def _client() -> Any:
    try:
        import boto3
        from botocore.config import Config
    except ImportError:
        raise SetupError("S3 needs boto3. Install Tidemill's `servers` extra.") from None
    config = Config(connect_timeout=10, signature_version="s3v4", retries={"mode": "standard"})
    return boto3.client("s3", config=config)


def preload() -> None:
    """For a process that will fork: boto3 keeps the descriptions that it has read, and this opens nothing."""
    # Whatever is wrong is reported by the first real call.
    with suppress(Exception):
        import boto3

        # With keys, since looking for the real ones may ask a server.
        boto3.client("s3", aws_access_key_id="none", aws_secret_access_key="none")


@contextmanager
def _calling(bucket: str) -> Iterator[Any]:
    """Turns boto3's errors into a missing key, a refusal, a wrong set-up or an outage."""
    client = _client()
    from boto3.exceptions import Boto3Error
    from botocore import exceptions

    try:
        yield client
    except exceptions.ClientError as error:
        code, status = (
            error.response["Error"].get("Code"),
            error.response["ResponseMetadata"]["HTTPStatusCode"],
        )
        if code in ("NoSuchKey", "404"):
            raise FileNotFoundError(f"no such key in s3://{bucket}") from error
        if status >= 500 or status in (408, 429):
            raise Outage(f"S3 answers {code} for s3://{bucket}. Nothing is lost meanwhile.") from error
        refusal = Refusal if code in ("AccessDenied", "InvalidObjectState") else SetupError
        raise refusal(
            f"S3 answers {code} for s3://{bucket}. Check the bucket and the AWS_* settings."
        ) from error
    except (exceptions.NoCredentialsError, exceptions.ParamValidationError) as error:
        raise SetupError(
            f"s3://{bucket} cannot be used: {error}. Check the URL and the AWS_* settings."
        ) from error
    except (exceptions.BotoCoreError, Boto3Error) as error:
        raise Outage(f"s3://{bucket} cannot be reached: {error}. Nothing is lost meanwhile.") from error


class Refusal(SetupError):
    """S3 will not give this key, though it may give others."""


def _page(bucket: str, prefix: str, **start: str) -> tuple[list[dict[str, Any]], str | None]:
    """Entries, and the token that gives the next ones."""
    with _calling(bucket) as client:
        page = client.list_objects_v2(Bucket=bucket, Prefix=prefix, **start)
    return page.get("Contents", []), page.get("NextContinuationToken")


def list_objects(
    bucket: str, prefix: str, unwanted_folder: Callable[[str], str | None] = lambda _: None
) -> Iterator[dict[str, Any]]:
    """If `unwanted_folder` gives a folder for a page's last key, the rest of that folder is left out."""
    entries, token = _page(bucket, prefix)
    yield from entries
    while token:
        folder = unwanted_folder(last := entries[-1]["Key"]) if entries else None
        start = (
            {"StartAfter": max(last, folder + _LAST_CHARACTER)} if folder else {"ContinuationToken": token}
        )
        entries, token = _page(bucket, prefix, **start)
        yield from entries


def look_up(bucket: str, keys: Iterable[str]) -> Iterator[dict[str, Any]]:
    """The entries of those keys of one folder that exist. Each page begins at one that is still sought."""
    sought = sorted(wanted := set(keys))
    prefix = sought[0] if len(sought) == 1 else "".join(sought[0].rpartition("/")[:2])
    last, token = "", None
    while (at := bisect_right(sought, last)) < len(sought):
        before = sought[at][:-1]
        start = {"StartAfter": before} if before > last else {"ContinuationToken": token} if token else {}
        entries, token = _page(bucket, prefix, **start)
        yield from (entry for entry in entries if entry["Key"] in wanted)
        if not token:
            return
        last = entries[-1]["Key"] if entries else max(last, before)


def object_chunks(bucket: str, key: str) -> Iterator[bytes]:
    with _calling(bucket) as client, closing(client.get_object(Bucket=bucket, Key=key)["Body"]) as body:
        for chunk in body.iter_chunks(_CHUNK_BYTES):
            activity.tick()
            yield chunk


@functools.cache
def _warn_of_versions(bucket: str) -> None:
    log.warning(
        "s3://%s keeps old versions of what is deleted or forgotten. "
        "Allow s3:ListBucketVersions and s3:DeleteObjectVersion, or let a lifecycle rule expire them.",
        bucket,
    )


class S3Storage:
    def __init__(self, url: str, downloads: Path) -> None:
        self._bucket, prefix = split_url(url)
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")
        self._downloads = downloads

    def write(self, key: str, data: bytes, *, durable: bool = True) -> None:
        with _calling(self._bucket) as client:
            client.put_object(Bucket=self._bucket, Key=self._prefix + key, Body=data)

    def write_file(self, key: str, path: Path) -> None:
        if path.stat().st_size <= 8 * _CHUNK_BYTES:
            # The managed upload starts threads, which costs more than sending a small file.
            self.write(key, path.read_bytes())
            return
        # Not `upload_file`, which hides S3's answer in an error of its own.
        with path.open("rb") as file, _calling(self._bucket) as client:
            client.upload_fileobj(file, self._bucket, self._prefix + key, Callback=lambda _: activity.tick())

    def read(self, key: str) -> bytes:
        return b"".join(self.chunks(key))

    def chunks(self, key: str) -> Iterator[bytes]:
        return object_chunks(self._bucket, self._prefix + key)

    def copy(self, key: str, to: str) -> None:
        """Within S3."""
        with _calling(self._bucket) as client:
            client.copy({"Bucket": self._bucket, "Key": self._prefix + key}, self._bucket, self._prefix + to)

    def presigned_post(self, key: str, size: int, seconds: int) -> tuple[str, dict[str, str]]:
        """The URL and fields of a form with which anyone can write exactly `size` bytes to `key`."""
        with _calling(self._bucket) as client:
            bound = [["content-length-range", size, size]]
            form = client.generate_presigned_post(self._bucket, self._prefix + key, None, bound, seconds)
        return form["url"], form["fields"]

    def local_file(self, key: str) -> Path:
        """Kept for a while, since each part of a big file asks for the whole."""
        path = self._download(key)
        try:
            os.utime(path)
        except FileNotFoundError:
            with atomic_writer(path) as file:
                file.writelines(object_chunks(self._bucket, self._prefix + key))
        return path

    def exists(self, key: str, size: int | None = None) -> bool:
        try:
            with _calling(self._bucket) as client:
                found = client.head_object(Bucket=self._bucket, Key=self._prefix + key)
        except FileNotFoundError:
            return False
        return size in (None, found["ContentLength"])

    def _download(self, key: str) -> Path:
        return self._downloads / key.replace("/", "-")

    def delete(self, key: str) -> None:
        self._download(key).unlink(missing_ok=True)
        with _calling(self._bucket) as client:
            deleted = client.delete_object(Bucket=self._bucket, Key=self._prefix + key)
        if deleted.get("DeleteMarker"):
            try:
                self._delete_versions(self._prefix + key)
            except Refusal:
                _warn_of_versions(self._bucket)

    def _delete_versions(self, key: str) -> None:
        """A bucket with versions only hides what is deleted. The markers go last, or it would reappear."""
        with _calling(self._bucket) as client:
            pages = client.get_paginator("list_object_versions").paginate(Bucket=self._bucket, Prefix=key)
            found = pages.build_full_result()
            # A latest version was written since, by someone who needs it.
            hidden = [one for one in found.get("Versions", ()) if not one["IsLatest"]]
            for one in (*hidden, *found.get("DeleteMarkers", ())):
                if one["Key"] == key:
                    client.delete_object(Bucket=self._bucket, Key=key, VersionId=one["VersionId"])

    def under(self, folder: str) -> Iterator[Stored]:
        for entry in list_objects(self._bucket, f"{self._prefix}{folder}/"):
            yield Stored(entry["Key"].removeprefix(self._prefix), entry["LastModified"].timestamp())

    def close(self) -> None:
        _client().close()
