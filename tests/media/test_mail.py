import base64
import binascii
from email.message import EmailMessage

import compressed_rtf
import pytest
from asn1crypto import cms

from fixtures import office
from fixtures.containers import unpacked, winmail
from fixtures.documents import parsed, problem_code
from fixtures.office import outlook_properties

RTF = rb"{\rtf1\ansi\ansicpg1252 Mar\'e9e haute\par}"
# A circled one, a variant kanji of names and a half-width katakana, as Windows writes them.
WINDOWS_JIS = b"\x1b$B2q5D-!|b66\x1b(I1\x1b(B"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


def read(path, data):
    path.write_bytes(data)
    return parsed(path)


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
        ("gb2312", "gb18030", "𠮷潮 €"),
        ("Shift_JIS", "cp932", "①髙橋"),
        ("iso-8859-1", "utf-8", "La marée"),
        ("hz-gb-2312", "hz", "潮汐磨坊"),
        ("us-ascii", "iso2022_jp", "会議の議題"),
        ("base64", "utf-8", "La marée"),
    ],
)
def test_a_mail_body_is_read_as_its_charset_is_meant(path, charset, encoding, body):
    trial = mail_of(path, charset, body.encode(encoding))
    assert (trial.outcome.status, trial.text) == ("done", body)


def test_a_mail_body_that_is_not_in_its_charset_says_where(path):
    trial = mail_of(path, "utf-8", "Bonjour.\nLa marée est haute.".encode("cp1252"))
    assert trial.text == "Bonjour.\nLa mar\ufffde est haute."
    assert "Byte 0xE9 in line 2" in trial.outcome.problem.message


def test_mail_that_names_latin_1_keeps_its_euros_and_dashes(path):
    path.write_bytes(
        b"MIME-Version: 1.0\nSubject: =?iso-8859-1?Q?=805?=\nContent-Type: text/plain; charset=iso-8859-1\n"
        b"\n10\x9615 caf\xe9s"
    )
    assert parsed(path.rename(path.with_suffix(".eml"))).text == "# €5\n\n10–15 cafés"


@pytest.mark.parametrize(
    ("charset", "body"),
    [("iso-2022-jp", WINDOWS_JIS), ("euc-jp", b"\xb2\xf1\xb5\xc4\xad\xa1\xfc\xe2\xb6\xb6\x8e\xb1")],
)
def test_japanese_mail_keeps_what_windows_adds(path, charset, body):
    trial = mail_of(path, charset, body)
    assert (trial.outcome.status, trial.text) == ("done", "会議①髙橋ｱ")


def test_escape_codes_that_no_codec_reads_are_reported(path):
    assert problem_code(mail_of(path, "iso-2022-cn", b"\x1b$)A\x0e=;;;\x0f")) == "partial"


@pytest.mark.parametrize(
    ("header", "text"),
    [
        (b"=?ISO-2022-JP?B?%s?=" % base64.b64encode(WINDOWS_JIS), "会議①髙橋ｱ"),
        (b"=?gb2312?B?%s?=" % base64.b64encode("陶喆".encode("gbk")), "陶喆"),
        (b"=?utf-8?Q?Mar=C3?=\n =?utf-8?Q?=A9e_haute?=", "Marée haute"),
        ("Прилив".encode("koi8-r"), "Прилив"),
        ("Marée".encode(), "Marée"),
    ],
)
def test_headers_and_names_are_read_as_bodies_are(path, header, text):
    trial = read(
        path,
        b"MIME-Version: 1.0\nSubject: %s\nFrom: %s <a@example.org>\n"
        b"Content-Type: multipart/mixed; boundary=b\n\n"
        b"--b\nContent-Type: text/plain; charset=koi8-r\n\nEbb\n"
        b'--b\nContent-Type: text/csv; name="%s"\n\na,b\n--b--\n' % (header, header, header),
    )
    assert trial.text == f"# {text}\n\n- From: {text} <a@example.org>\n\nEbb"
    assert unpacked(path) == {text: b"a,b"}


@pytest.mark.parametrize("codec", ["utf-16", "utf-16-le", "utf-16-be", "utf-8-sig"])
@pytest.mark.parametrize("transfer", ["8bit", "quoted-printable"])
def test_mail_that_an_editor_saved_anew(path, codec, transfer):
    mail = EmailMessage()
    mail["Subject"] = "Tides"
    charset = "utf-8" if codec == "utf-8-sig" else "iso-8859-2"
    mail.set_content("Przypływ", charset=charset, cte=transfer)
    mail.add_attachment(b"a,b", "text", "csv", filename="a.csv")
    assert read(path, mail.as_bytes().decode(charset).encode(codec)).text == "# Tides\n\nPrzypływ"
    assert unpacked(path) == {"a.csv": b"a,b"}


def test_a_body_in_utf_16_goes_by_its_mark(path):
    body = base64.b64encode("\ufeffMarée".encode("utf-16-be"))
    head = b"MIME-Version: 1.0\nContent-Type: text/plain; charset=utf-16\nContent-Transfer-Encoding: base64"
    assert read(path, head + b"\n\n" + body).text == "Marée"


def test_apple_mail_is_read_without_its_property_list(path):
    mail = office.message("High tide.", [("a.csv", b"a,b"), ("b.csv", b"")])
    mail.get_payload()[-1]["X-Apple-Content-Length"] = "90"
    data = mail.as_bytes()
    trial = read(path, b"%-10d\n%s<?xml version='1.0'?><plist><dict/></plist>" % (len(data), data))
    assert trial.outcome.status == "done" and trial.text.endswith("\n\nHigh tide.")
    assert unpacked(path) == {"a.csv": b"a,b", "b.csv": "unsupported"}
    assert problem_code(read(path, b"99\nMIME-Version: 1.0\n\nHigh")) == "partial"


def test_files_and_ciphers_in_the_text_are_accounted_for(path):
    attached = b"begin 644 a.csv\n%s`\nend\n" % binascii.b2a_uu(b"a,b")
    assert read(path, b"MIME-Version: 1.0\n\nSee this.\n" + attached).text == "See this."
    assert unpacked(path) == {"a.csv": b"a,b"}
    trial = read(
        path, b"MIME-Version: 1.0\n\nHi\n-----BEGIN PGP MESSAGE-----\n\nhQ\n-----END PGP MESSAGE-----"
    )
    assert trial.text == "Hi" and "encrypted" in trial.outcome.problem.message


def test_a_picture_written_into_the_body_is_a_member(path):
    picture = bytes(range(256)) * 8
    body = b'<img src="data:image/png;base64,%s">' % base64.b64encode(picture)
    path.write_bytes(b"MIME-Version: 1.0\nContent-Type: text/html\n\n" + body)
    assert unpacked(path) == {"embedded.png": picture}


def test_signed_mail_is_read_and_encrypted_mail_is_reported(path):
    inner = office.message("High tide.", [("a.csv", b"a,b")]).as_bytes()
    content = {"content_type": "data", "content": inner}
    signed = {"version": "v1", "digest_algorithms": [], "encap_content_info": content, "signer_infos": []}
    sealed = cms.ContentInfo({"content_type": "signed_data", "content": signed}).dump()
    head = b"MIME-Version: 1.0\nContent-Type: application/pkcs7-mime\nContent-Transfer-Encoding: base64\n\n"
    assert read(path, head + base64.encodebytes(sealed)).text == "High tide."
    assert unpacked(path) == {"a.csv": b"a,b"}
    assert "encrypted" in read(path, head + b"AAAA").outcome.problem.message
    kept = unpacked(office.outlook_mail(path, "-", [("smime.p7m", sealed)]))["signed.eml"]
    assert read(path, kept).text == "High tide."


def test_winmail_gives_its_body_and_its_files_by_their_long_names(path):
    files = [
        (b"LEASE~1.TXT", b"nine years", {0x3707: "Lease – draft.txt"}),
        ("счёт.csv".encode("cp1251"), b"a,b", {}),
    ]
    data = winmail(
        {0x37: "Lease", 0x1013: "<p>Счёт <s>30</s> 45 прилагается</p>".encode("cp1251")}, files, 1251
    )
    assert read(path, data).text == "# Lease\n\nСчёт ~~30~~ 45 прилагается"
    assert unpacked(path) == {"Lease – draft.txt": b"nine years", "счёт.csv": b"a,b"}


def test_winmail_gives_a_body_in_rtf_and_a_forwarded_message(path):
    inner = winmail({0x1000: "High tide."}, [(b"a.csv", b"a,b", {})])
    interface = bytes.fromhex("0703020000000000c000000000000046")
    path.write_bytes(
        winmail({0x1009: compressed_rtf.compress(RTF)}, [(b"Fw", b"", {0x3701: interface + inner})])
    )
    found = unpacked(path)
    assert list(found) == ["body.rtf", "Fw.dat"] and read(path, found["body.rtf"]).text == "Marée haute"
    trial = read(path, found["Fw.dat"])
    assert (trial.outcome.status, trial.text, unpacked(path)) == ("done", "High tide.", {"a.csv": b"a,b"})


def test_a_cut_winmail_says_so(path):
    data = winmail({0x1000: "High tide."}, [(b"a", b"ebb", {}), (b"b", b"flood" * 40, {})])
    assert problem_code(read(path, data[:-100])) == "partial"
    assert unpacked(path) == {"a": b"ebb", "b": "corrupt"}


def test_an_outlook_file_gives_a_body_in_rtf_and_an_attached_item(path):
    first = "__attach_version1.0_#00000000"
    item = outlook_properties(24, {0x37: "Marée", 0x1000: "High tide."})
    item[first] = outlook_properties(8, {0x3704: "A.CSV", 0x3701: b"a,b"})
    attached = outlook_properties(8, {0x3001: "Fw"}) | {"__substg1.0_3701000D": item}
    office.ole(path, outlook_properties(32, {0x1009: compressed_rtf.compress(RTF)}) | {first: attached})
    assert parsed(path).outcome.status == "done"
    found = unpacked(path)
    assert read(path, found.pop("Fw.eml")).text == "# Marée\n\nHigh tide."
    assert found == {"body.rtf": RTF, "Fw/A.CSV": b"a,b"}


def test_a_saved_page_is_read_with_its_style_sheet(path):
    trial = read(
        path,
        b"MIME-Version: 1.0\nContent-Type: multipart/related; boundary=b\n\n"
        b"--b\nContent-Type: text/html\n\n<p><span class=was>90</span> 70</p>\n"
        b"--b\nContent-Type: text/css\n\n.was{text-decoration:line-through}\n--b--\n",
    )
    assert (trial.text, unpacked(path)) == ("~~90~~ 70", {})
