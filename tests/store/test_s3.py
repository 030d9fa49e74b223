"""Storage in a real S3 server."""

import secrets

import pytest

from tidemill.errors import SetupError
from tidemill.store.blobs import s3


@pytest.fixture
def bucket(servers, monkeypatch):
    for name, value in servers.s3_settings.items():
        monkeypatch.setenv(name, value)
    s3._client.cache_clear()
    servers.s3().create_bucket(Bucket=(name := f"test-{secrets.token_hex(6)}"))
    yield name
    s3._client.cache_clear()


def test_a_bucket_with_versions_keeps_none_of_what_is_deleted(servers, bucket, tmp_path):
    servers.s3().put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    storage = s3.S3Storage(f"s3://{bucket}", tmp_path)
    for key in ("sack", "sack", "sacks"):
        storage.write(key, b"flour")
    storage.delete("sack")
    left = servers.s3().list_object_versions(Bucket=bucket)
    assert [one["Key"] for one in left["Versions"] + left.get("DeleteMarkers", [])] == ["sacks"]


def test_a_large_upload_that_is_refused_is_no_outage(bucket, tmp_path, monkeypatch):
    (large := tmp_path / "large").write_bytes(bytes(9 << 20))
    monkeypatch.setattr("boto3.DEFAULT_SESSION", None)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(SetupError, match="Check the bucket"):
        s3.S3Storage(f"s3://{bucket}", tmp_path).write_file("large", large)
