"""Recognises archives and compressed files."""

# One file in gzip, bzip2, xz or Zstandard. The extension that it has inside follows, as in "compressed.csv".
COMPRESSED = "compressed"
# An Office document as one XML file. Its member is the same document in its usual form.
FLAT_OFFICE = "flat_office"

SEVEN_ZIP, RAR = b"7z\xbc\xaf\x27\x1c", b"Rar!\x1a\x07"
PACKED = (
    *(b"PK\x03\x04", b"PK\x05\x06", b"\xd0\xcf\x11\xe0", SEVEN_ZIP, RAR),
    *(b"\x1f\x8b\x08", b"BZh", b"\xfd7zXZ\x00", b"\x28\xb5\x2f\xfd"),
)


def is_archive_format(format: str) -> bool:
    return format in ("7z", FLAT_OFFICE, "iwork", "mbox", "tar", "zip") or format.startswith(COMPRESSED)


def is_tar(head: bytes) -> bool:
    return head.startswith(b"ustar", 257) and head[262:263] in b"\0 " and b"\0" in head[:257]
