import bz2
import gzip
import lzma
import mailbox
import random
import tarfile
import zipfile

import pytest

from fixtures import office
from fixtures.documents import parsed, text_pdf
from tidemill.errors import InputError
from tidemill.media import base
from tidemill.media.containers import holds_members, is_archive, members
from tidemill.media.sniff import sniff

FILES = [("notes/a.txt", b"flood"), ("潮汐.txt", b"ebb")]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


def unpacked(path):
    """Each member's bytes or error code. The container's own error is under None."""
    found = {}
    try:
        for name, chunks in members(path, sniff(path, path.name)):
            try:
                found[name] = b"".join(chunks)
            except InputError as error:
                found[name] = error.problem.code
    except InputError as error:
        found[None] = error.problem.code
    return found


@pytest.mark.parametrize("compression", ["zip", "", "gz", "bz2", "xz"])
def test_archives_give_their_files(path, compression):
    if compression == "zip":
        office.zip_of(path, {"notes/": b"", **dict(FILES)})
    else:
        office.tar_of(path, FILES, compression)
    assert is_archive(sniff(path, "file"))
    assert unpacked(path) == dict(FILES)


def test_names_are_unique_and_relative_and_links_are_left_out(path):
    office.tar_of(path, [("a.txt", b"1"), ("./a.txt", b"2"), ("a (2).txt", b"3"), ("/../b\nc", b"4")])
    with tarfile.open(path, "a") as archive:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, "a.txt"
        archive.addfile(link)
    assert unpacked(path) == {"a.txt": b"1", "a (2).txt": b"2", "a (2) (2).txt": b"3", "b c": b"4"}


def test_a_zip_name_in_unflagged_utf8(path):
    office.zip_of(path, {"marXXe.txt": b"ebb"})
    path.write_bytes(path.read_bytes().replace(b"XX", "é".encode()))
    assert unpacked(path) == {"marée.txt": b"ebb"}


def test_a_bad_member_fails_alone(path):
    office.zip_of(path, {"locked": b"secret", "bad": b"slack", "good": b"ebb"}, zipfile.ZIP_STORED)
    data = bytearray(path.read_bytes().replace(b"slack", b"black"))
    data[data.index(b"PK\x01\x02") + 8] |= 1
    path.write_bytes(data)
    assert unpacked(path) == {"locked": "locked", "bad": "corrupt", "good": b"ebb"}


@pytest.mark.parametrize(("compression", "keep"), [("", 1024), ("", 1200), ("", 30_000), ("gz", 30_000)])
def test_a_truncated_tar_gives_what_it_has_and_says_so(path, compression, keep):
    office.tar_of(path, [("a", b"flood"), ("b", random.Random(1).randbytes(60_000))], compression)
    path.write_bytes(path.read_bytes()[:keep])
    found = unpacked(path)
    assert (found["a"], found.get("b", "truncated"), found[None]) == (b"flood", "truncated", "truncated")


def test_expansion_past_the_limit_is_refused_before_it_is_unpacked(path, monkeypatch):
    monkeypatch.setattr(base, "EXPANSION_FLOOR_BYTES", 1 << 20)
    assert unpacked(office.zip_of(path, {"zeros": bytes(4 << 20)})) == {None: "too_large"}
    assert unpacked(office.tar_of(path, [("zeros", bytes(4 << 20))], "gz")) == {None: "too_large"}


@pytest.mark.parametrize("make", [office.mime_mail, office.outlook_mail])
def test_mail_has_text_of_its_own_and_attachments(path, make):
    make(path, "See the table.", [("tides.csv", b"a,b"), ("tides.csv", b"c,d")])
    shape = sniff(path, "file")
    assert holds_members(shape) and not is_archive(shape)
    assert unpacked(path) == {"tides.csv": b"a,b", "tides (2).csv": b"c,d"}
    text = parsed(path).text
    assert text.startswith("# Marée\n\n- From: ") and text.endswith("\n\nSee the table.")


def test_a_forwarded_mail_is_a_member(path):
    mail = office.message("Read this.")
    mail.add_attachment(office.message("High tide is at six."))
    path.write_bytes(mail.as_bytes())
    assert "six" not in parsed(path).text
    path.write_bytes(unpacked(path)["attachment.eml"])
    assert "High tide is at six." in parsed(path).text


def mail_of(path, charset, body):
    path.write_bytes(f"MIME-Version: 1.0\nContent-Type: text/plain; charset={charset}\n\n".encode() + body)
    return parsed(path.rename(path.with_suffix(".eml")))


@pytest.mark.parametrize(
    ("charset", "encoding", "body"),
    [
        *(
            (name, "cp1252", "La marée est haute à six heures, déjà.")
            for name in ("windows-1252", "us-ascii", "no-such")
        ),
        ("us-ascii", "utf-8", "La marée"),
        ("gb2312", "gbk", "潮汐磨坊的喆"),
        ("ks_c_5601-1987", "cp949", "똠방 밀물"),
        ("iso-2022-kr", "iso2022_kr", "밀물과 썰물"),
        ("utf-7", "utf-7", "La marée"),
    ],
)
def test_a_mail_body_is_read_as_its_charset_is_meant(path, charset, encoding, body):
    trial = mail_of(path, charset, body.encode(encoding))
    assert (trial.outcome.status, trial.text) == ("done", body)


def test_a_mail_body_that_is_not_in_its_charset_says_where(path):
    trial = mail_of(path, "utf-8", "Bonjour.\nLa marée est haute.".encode("cp1252"))
    assert trial.text == "Bonjour.\nLa mar\ufffde est haute."
    assert "Byte 0xE9 in line 2" in trial.outcome.problem.message


def test_a_mailbox_gives_its_messages(path):
    box = mailbox.mbox(path)
    box.add(office.message("Flood"))
    box.add(office.message("Ebb"))
    box.close()
    found = unpacked(path)
    assert list(found) == ["1.eml", "2.eml"] and b"Ebb" in found["2.eml"] and b"Ebb" not in found["1.eml"]


def test_a_line_that_opens_with_from_stays_in_its_message(path):
    first, second = (
        b"Subject: Tides\n\nHello.\n\nFrom Monday we open at 9:30.\nAnn\n",
        b"Subject: Ebb\n\nBye.\n",
    )
    envelope = b"From ann@example.org Mon Jan  4 10:00:00 2027\n"
    path.write_bytes(envelope + first + b"\n" + envelope + second)
    assert unpacked(path) == {"1.eml": first, "2.eml": second}


def test_mail_that_names_latin_1_keeps_its_euros_and_dashes(path):
    path.write_bytes(
        b"MIME-Version: 1.0\nSubject: =?iso-8859-1?Q?=805?=\nContent-Type: text/plain; charset=iso-8859-1\n"
        b"\n10\x9615 caf\xe9s"
    )
    assert parsed(path.rename(path.with_suffix(".eml"))).text == "# €5\n\n10–15 cafés"


def test_other_documents_hold_no_members(path):
    assert not holds_members(sniff(text_pdf(path, ["Ebb"]), "file"))
    assert not holds_members(sniff(office.web_page(path, "Ebb"), "file"))


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_a_compressed_file_is_an_archive_of_one(tmp_path, compress):
    path, data = tmp_path / "Tides.CSV.z", random.Random(0).randbytes(300_000)
    path.write_bytes(compress(data))
    assert unpacked(path) == {"content.csv": data}
    path.write_bytes(path.read_bytes()[:-5])
    assert "truncated" in unpacked(path).values()


def test_archives_inside_an_archive_share_its_limit(path, monkeypatch):
    monkeypatch.setattr(base, "EXPANSION_FLOOR_BYTES", 1_000_000)
    inner = office.zip_of(path, {"zeros.gz": gzip.compress(bytes(400_000))}).read_bytes()
    office.zip_of(path, {**{f"{number}.zip": inner for number in range(4)}, "a.txt": b"flood"})
    assert list(unpacked(path).values()) == [inner, inner, "too_large", "too_large", b"flood"]
