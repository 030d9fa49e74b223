"""What files' metadata states."""

import zlib
from datetime import datetime
from struct import pack

import av
import docx
import numpy as np
import pytest
import soundfile
from PIL import Image
from PIL.ExifTags import IFD, Base

from fixtures import office
from fixtures.documents import drawn_pdf, text_pdf
from tidemill.media.properties.reader import read_properties
from tidemill.media.properties.values import author_of, day_of, title_of
from tidemill.media.sniff import sniff

FACTS = TITLE, AUTHOR, DAY = "Marées du moulin", "Zoë Miller", "2021-03-04"
NOTHING = None, None, None
DC = 'xmlns:dc="http://purl.org/dc/elements/1.1/"'


def facts(path):
    found = read_properties(path, sniff(path, path.name))
    return found.title, found.author, found.date


def xmp(title=TITLE):
    return f"""<?xpacket begin="\ufeff"?><x:xmpmeta xmlns:x="adobe:ns:meta/">
    <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
    <rdf:Description {DC} xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:CreateDate="{DAY}T23:30:00-08:00">
    <dc:title><rdf:Alt><rdf:li xml:lang="x-default">{title}</rdf:li></rdf:Alt></dc:title>
    <dc:creator><rdf:Seq><rdf:li>{AUTHOR}</rdf:li></rdf:Seq></dc:creator>
    </rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>""".encode()


@pytest.mark.parametrize(
    "junk",
    [
        *("Microsoft Word - draft3.doc", "Microsoft Word - Budget", "Untitled", "untitled-1", "(anonymous)"),
        *("PowerPoint Presentation", "PowerPoint-Präsentation", "Slide 1", "Document1", "Book1", "Sheet1"),
        *("report.pdf", r"C:\Users\ann\plan", "IMG_0042", "DSC00042", "final_v2", "20210304", "-", " ", None),
        *("OLYMPUS DIGITAL CAMERA", "Track 01", "about:blank", "Caf\ufffd", "Untitled document"),
    ],
)
def test_junk_is_no_title(junk):
    assert title_of(junk) is None


@pytest.mark.parametrize(
    "title", ["Tides", "Book of Hours", "Untitled Goose Game", "Choosing a digital camera", "Node.js", "潮汐"]
)
def test_a_title_may_look_like_junk(title):
    assert title_of(f" {title}\n") == title


def test_programs_and_accounts_are_no_authors():
    junk = ["python-docx", "openpyxl", "Microsoft Office User", "Administrator", "user1", "anonymous", "DELL"]
    assert set(map(author_of, junk)) == {None}
    assert [author_of(name) for name in ("Ann Dell", "Microsoft Research")] == [
        "Ann Dell",
        "Microsoft Research",
    ]


def test_only_a_real_day_is_a_date():
    assert set(map(day_of, ["D:20210304235959-08'00'", "2021:03:04 10:00:00", "2021-03-04T10:00Z"])) == {DAY}
    junk = [
        "0000:00:00 00:00:00",
        "1970-01-01T00:00:00Z",
        "2021",
        "2021-02-30",
        "9999-12-31",
        "1601-01-01",
        None,
    ]
    assert set(map(day_of, junk)) == {None}
    assert day_of("2013-12-23T09:00:00Z") == "2013-12-23", "only the template's own minute is junk"


def test_what_libraries_leave_in_a_new_file_is_no_fact(tmp_path):
    assert facts(office.word(tmp_path / "a.docx", "text")) == NOTHING
    assert facts(office.slides(tmp_path / "a.pptx", "text")) == NOTHING
    assert facts(office.old_workbook(tmp_path / "a.xls", "text")) == NOTHING
    assert facts(text_pdf(tmp_path / "a.pdf", ["text"])) == NOTHING
    assert facts(office.workbook(tmp_path / "a.xlsx", "text"))[:2] == (None, None)


def test_a_pdfs_information(tmp_path):
    def describe(canvas):
        canvas.setTitle(TITLE)
        canvas.setAuthor(AUTHOR)
        canvas.setDateFormatter(lambda *_: "D:20210304233000-08'00'")

    assert facts(drawn_pdf(tmp_path / "a.pdf", describe)) == FACTS


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("has_own", [False, True])
def test_a_pdfs_own_xmp_is_told_from_a_figures(tmp_path, is_packed, has_own):
    def stream(packet):
        data, filter = (zlib.compress(packet), b"/Filter/FlateDecode") if is_packed else (packet, b"")
        return b"<</Type/Metadata/Subtype/XML%s/Length %d>>stream\n%s\nendstream" % (filter, len(data), data)

    objects = [
        b"<</Type/Catalog/Pages 2 0 R%s>>" % (b"/Metadata 5 0 R" * has_own),
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Metadata 4 0 R>>",
        stream(xmp("A figure")),
        *[stream(xmp())] * has_own,
    ]
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % one for one in enumerate(objects, 1))
    (path := tmp_path / "a.pdf").write_bytes(b"%PDF-2.0\n" + body + b"trailer<</Root 1 0 R>>\n%%EOF")
    assert facts(path) == (FACTS if has_own else NOTHING)


def test_office_files(tmp_path):
    document = docx.Document()
    core = document.core_properties
    core.title, core.author, core.created = TITLE, AUTHOR, datetime(2021, 3, 4, 10)
    document.save(tmp_path / "a.docx")
    assert facts(tmp_path / "a.docx") == FACTS

    meta = f"""<m {DC} xmlns:meta="urn:meta"><dc:title>{TITLE}</dc:title><dc:creator>An editor</dc:creator>
    <meta:initial-creator>{AUTHOR}</meta:initial-creator><dc:date>2022-01-02</dc:date>
    <meta:creation-date>{DAY}T10:00:00</meta:creation-date></m>"""
    members = {"mimetype": "application/vnd.oasis.opendocument.text", "meta.xml": meta}
    assert facts(office.zip_of(tmp_path / "a.odt", members)) == FACTS

    members = {
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": '<c><rootfile full-path="b.opf"/></c>',
        "b.opf": f"<p {DC}><dc:title>{TITLE}</dc:title><dc:creator>{AUTHOR}</dc:creator>"
        f"<dc:date>{DAY}</dc:date></p>",
    }
    assert facts(office.zip_of(tmp_path / "a.epub", members)) == FACTS

    info = r"{\title Mar\'e9es du moulin}{\author Zo\u235? Miller}{\creatim\yr2021\mo3\dy4\hr10}"
    (tmp_path / "a.rtf").write_text(rf"{{\rtf1\ansi\ansicpg1252{{\info{info}}}text}}")
    assert facts(tmp_path / "a.rtf") == FACTS


def test_an_old_office_file_is_read_in_its_code_page(tmp_path):
    ticks = int((datetime(2021, 3, 4, 10) - datetime(1601, 1, 1)).total_seconds()) * 10**7
    values = {1: pack("<IHxx", 2, 1251), 2: pack("<II8s", 30, 7, "Прилив".encode("cp1251"))}
    values[12] = pack("<IQ", 64, ticks)
    table, body = b"", b""
    for number, value in values.items():
        table, body = table + pack("<II", number, 8 + 8 * len(values) + len(body)), body + value
    summary = pack("<HH20xI16xI", 0xFFFE, 0, 1, 48) + pack("<II", 8 + len(table + body), 3) + table + body
    path = office.ole(tmp_path / "a.doc", {"WordDocument": b"x", "\x05SummaryInformation": summary})
    assert facts(path) == ("Прилив", None, DAY)


def test_mail(tmp_path):
    (path := tmp_path / "a.eml").write_text(
        "From: =?utf-8?q?Zo=C3=AB_Miller?= <zoe@example.com>\nSubject: =?iso-8859-1?q?Mar=E9es?= du moulin\n"
        "Date: Thu, 4 Mar 2021 23:30:00 -0800\n\nDate: 5 May 2020"
    )
    assert facts(path) == FACTS
    path.write_text("From: zoe@example.com\nSubject: report.pdf\nDate: soon\n\ntext")
    assert facts(path) == ("report.pdf", "zoe@example.com", None)
    assert facts(office.outlook_mail(tmp_path / "a.msg", "text")) == ("Marée", "mill@example.com", None)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_a_web_page(tmp_path, encoding):
    (path := tmp_path / "a.html").write_text(
        f'<html lang="fr-CA"><head><title>\n Mar&eacute;es du moulin</title>'
        f'<meta name="Author" content="{AUTHOR}">'
        f'<meta property="article:published_time" content="{DAY}T10:00:00Z"></head>'
        "<body><svg><title>A wheel</title></svg><p>La marée était très haute, et le meunier l'a évitée.</p>",
        encoding,
    )
    assert facts(path) == FACTS
    assert read_properties(path, sniff(path, path.name)).language == "fr"


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff"])
def test_exif(tmp_path, suffix):
    exif = Image.Exif()
    exif[Base.XPTitle], exif[Base.XPAuthor] = (f"{one}\0".encode("utf-16-le") for one in (TITLE, AUTHOR))
    exif[Base.DateTime] = "2022:01:02 10:00:00"
    exif[IFD.Exif] = {Base.DateTimeOriginal: "2021:03:04 10:00:00"}
    Image.new("RGB", (8, 8)).save(path := tmp_path / f"a.{suffix}", exif=exif.tobytes())
    assert facts(path) == FACTS


def test_a_pictures_xmp_and_a_cameras_own_name(tmp_path):
    picture, exif = Image.new("RGB", (8, 8)), Image.Exif()
    picture.save(tmp_path / "a.jpg", xmp=xmp())
    assert facts(tmp_path / "a.jpg") == FACTS
    exif[Base.Make], exif[Base.ImageDescription] = "Samsung Techwin", "SAMSUNG CSC"
    exif[Base.Artist] = AUTHOR.encode()
    picture.save(tmp_path / "b.jpg", exif=exif)
    assert facts(tmp_path / "b.jpg") == (None, AUTHOR, None)


@pytest.mark.parametrize("suffix", ["flac", "ogg", "wav"])
def test_a_recordings_tags(tmp_path, suffix):
    with soundfile.SoundFile(path := tmp_path / f"a.{suffix}", "w", 16000, 1) as sound:
        sound.title, sound.artist, sound.date = FACTS
        sound.write(np.zeros(1600))
    assert facts(path) == FACTS


def test_a_phones_recording_has_the_day_of_its_container(tmp_path):
    with av.open(path := tmp_path / "a.m4a", "w") as container:
        container.metadata["creation_time"] = f"{DAY}T10:00:00Z"
        stream = container.add_stream("aac", 16000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 16000), "f4"), "fltp", "mono")
        frame.rate = 16000
        container.mux([*stream.encode(frame), *stream.encode()])
    assert facts(path) == (None, None, DAY)


@pytest.mark.parametrize("core", ["<title>cut", "<a>" + " " * (5 << 20) + "<title>Ebb</title></a>"], ids=len)
def test_damaged_or_swollen_metadata_gives_nothing(tmp_path, core):
    members = {"[Content_Types].xml": "", "word/document.xml": "", "docProps/core.xml": core}
    assert facts(office.zip_of(tmp_path / "a.docx", members)) == NOTHING
