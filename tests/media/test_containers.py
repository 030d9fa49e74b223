import base64
import bz2
import gzip
import lzma
import mailbox
import random
import tarfile
import zipfile
import zlib

import inflate64
import py7zr
import pytest

from fixtures import office
from fixtures.containers import pdf_of, seven_zip, stream, unpacked
from fixtures.documents import parsed, text_pdf
from tidemill.media import base
from tidemill.media.archives.packages import zstd
from tidemill.media.containers import holds_members, is_archive
from tidemill.media.sniff import sniff

FILES = [("notes/a.txt", b"flood"), ("潮汐.txt", b"ebb")]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


@pytest.mark.parametrize("compression", ["zip", "", "gz", "bz2", "xz", "7z"])
def test_archives_give_their_files(path, compression):
    if compression == "zip":
        office.zip_of(path, {"notes/": b"", **dict(FILES)})
    elif compression == "7z":
        seven_zip(path, FILES)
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


def test_other_documents_hold_no_members(path):
    assert not holds_members(sniff(text_pdf(path, ["Ebb"]), "file"))
    assert not holds_members(sniff(office.web_page(path, "Ebb"), "file"))


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zstd.compress])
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


def test_a_7z_that_is_locked_cut_or_too_large_says_so(path, monkeypatch):
    for hidden in (False, True):
        assert unpacked(seven_zip(path, FILES, password="tide", header_encryption=hidden)) == {None: "locked"}
    path.write_bytes(seven_zip(path, FILES).read_bytes()[:-9])
    assert unpacked(path) == {None: "truncated"}
    monkeypatch.setattr(base, "EXPANSION_FLOOR_BYTES", 1 << 20)
    assert unpacked(seven_zip(path, [("zeros", bytes(4 << 20))])) == {None: "too_large"}


def test_a_damaged_7z_gives_what_lies_before_the_damage(path):
    seven_zip(path, [("a", b"flood"), ("b", b"slack")], filters=[{"id": py7zr.FILTER_COPY}])
    path.write_bytes(path.read_bytes().replace(b"slack", b"black"))
    assert unpacked(path) == {"a": b"flood", None: "corrupt"}


def test_an_iwork_file_gives_its_preview_and_says_if_that_is_not_all(tmp_path):
    new = {"Index/Document.iwa": b"\0", "preview.jpg": b"large", "preview-micro.jpg": b"s"}
    assert unpacked(office.zip_of(tmp_path / "a", new)) == {"preview.jpg": b"large", None: "partial"}
    old = {"index.xml": b"<a/>", "QuickLook/Thumbnail.jpg": b"picture", "QuickLook/Preview.pdf": b"all"}
    assert unpacked(office.zip_of(tmp_path / "a.pages", old)) == {"preview.pdf": b"all"}
    assert unpacked(office.zip_of(tmp_path / "a.key", {"Index.zip": b"-"})) == {None: "unsupported"}


def test_a_pdf_gives_its_listed_and_its_pinned_files(path):
    pdf_of(
        path,
        b"/Collection<<>>/Names<</EmbeddedFiles<</Names[(a)4 0 R(b)<</F(elsewhere.pdf)>>]>>>>",
        b"/Annots[<</Subtype/FileAttachment/Rect[0 0 9 9]/FS 4 0 R>><</Subtype/Movie/Rect[0 0 9 9]>>"
        b"<</Subtype/FileAttachment/Rect[0 0 9 9]/FS<</F(pinned.txt)/EF<</F 6 0 R>>>>>>]",
        b"<</F(LISTED~1.TXT)/UF(listed.txt)/EF<</F 5 0 R>>>>",
        stream(b"flood"),
        stream(b"ebb"),
    )
    assert holds_members(sniff(path, "file"))
    assert unpacked(path) == {
        "listed.txt": b"flood",
        "elsewhere.pdf": "unsupported",
        "recording on page 1": "unsupported",
        "pinned.txt": b"ebb",
    }


def test_a_pdf_with_only_a_pinned_file_holds_members(path):
    pinned = b"/Annots[<</Subtype/FileAttachment/Rect[0 0 9 9]/FS<</F(a.txt)/EF<</F 4 0 R>>>>>>]"
    assert holds_members(sniff(pdf_of(path, b"", pinned, stream(b"ebb")), "file"))


def test_an_xfa_form_gives_its_wording_and_its_answers(path):
    def field(name, caption, more=""):
        return f'<field name="{name}"><caption><value><text>{caption}</text></value></caption>{more}</field>'

    def box(name, on):
        return field(name, name, f"<ui><checkButton/></ui><items><text>{on}</text></items>")

    template = (
        '<template xmlns="http://www.xfa.org/schema/xfa-template/3.3/"><subform>'
        f"<draw><value><text>Berth application</text></value></draw>{field('boat', 'Vessel:')}"
        f'<exclGroup name="role">{box("Owner", "o")}{box("Tenant", "t")}</exclGroup></subform></template>'
    )
    data = (
        '<xfa:datasets xmlns:xfa="http://www.xfa.org/schema/xfa-data/1.0/"><xfa:data>'
        "<form><boat>Tern</boat><boat>Skua</boat><role>t</role></form></xfa:data></xfa:datasets>"
    )
    form = b"/NeedsRendering true/AcroForm<</Fields[]/XFA[(template)4 0 R(datasets)5 0 R]>>"
    pdf_of(path, form, b"", stream(template.encode()), stream(data.encode()))
    assert holds_members(sniff(path, "file"))
    lines = unpacked(path)["form.txt"].decode().split("\n\n")
    assert lines == ["Berth application", "Vessel: Tern", "☐ Owner", "☒ Tenant", "boat: Skua"]


def test_a_file_written_into_a_web_page_is_a_member(path):
    encoded = base64.b64encode(b"a,b").decode()
    office.web_page(path, f'<a href="data:text/csv;base64,{encoded}" download="tides.csv">Tides</a>')
    assert holds_members(sniff(path, "file")) and unpacked(path) == {"tides.csv": b"a,b"}
    assert not holds_members(sniff(office.web_page(path, '<img src="data:image/png;base64,AAAA">'), "file"))


def test_a_tar_in_zstandard_gives_its_files(path):
    path.write_bytes(zstd.compress(office.tar_of(path, FILES, "").read_bytes()))
    assert unpacked(path) == dict(FILES)


@pytest.mark.parametrize("method", [9, zipfile.ZIP_BZIP2])
def test_a_zip_packed_by_deflate64_or_bzip2_is_read_and_checked(path, method):
    data, deflater = random.Random(1).randbytes(9000) * 9, inflate64.Deflater()
    packed = deflater.deflate(data) + deflater.flush() if method == 9 else bz2.compress(data)
    for checksum, expected in [(zlib.crc32(data), data), (0, "corrupt")]:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("a", packed)
            entry = archive.getinfo("a")
            entry.compress_type, entry.file_size, entry.CRC = method, len(data), checksum
        assert unpacked(path) == {"a": expected}
