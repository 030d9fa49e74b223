import base64
import zipfile

import pytest

from fixtures import office
from fixtures.containers import unpacked
from fixtures.documents import parsed

ODF = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
)
HEAD = '<?xml version="1.0" encoding="UTF-8"?>\n<?mso-application progid="Word.Document"?>\n'


@pytest.fixture
def read(tmp_path):
    def text_of(xml):
        (tmp_path / "file").write_text(HEAD + xml, "utf-8")
        [(name, data)] = unpacked(tmp_path / "file").items()
        assert unpacked(tmp_path / "file") == {name: data}
        (tmp_path / name).write_bytes(data)
        trial = parsed(tmp_path / name)
        assert trial.outcome.problem is None
        return trial.text

    return text_of


def test_flat_open_documents(read):
    def document(kind, body):
        return (
            f'<office:document {ODF} office:mimetype="application/vnd.oasis.opendocument.{kind}">'
            f"<office:body><office:{kind}>{body}</office:{kind}></office:body></office:document>"
        )

    text = '<text:h text:outline-level="1">Marée</text:h><text:p>Ebb</text:p>'
    assert read(document("text", text)) == "# Marée\n\nEbb"
    row = "<table:table-row>" + "<table:table-cell><text:p>Ebb</text:p></table:table-cell>" * 2
    sheet = f'<table:table table:name="Tides">{row}</table:table-row></table:table>'
    assert "| Ebb | Ebb |" in read(document("spreadsheet", sheet))


def test_word_s_flat_package(read, tmp_path):
    parts = ""
    with zipfile.ZipFile(office.word(tmp_path / "a.docx", "Marée")) as archive:
        for name in set(archive.namelist()) - {"[Content_Types].xml"}:
            data = archive.read(name)
            tag, inner = "binaryData", base64.b64encode(data)
            if data.startswith(b"<?xml"):
                tag, inner = "xmlData", data.partition(b"?>")[2]
            parts += f'<pkg:part pkg:name="/{name}"><pkg:{tag}>{inner.decode()}</pkg:{tag}></pkg:part>'
    space = "http://schemas.microsoft.com/office/2006/xmlPackage"
    assert read(f'<pkg:package xmlns:pkg="{space}">{parts}</pkg:package>') == "Marée"


def test_word_2003(read):
    def change(kind, text):
        return f'<aml:annotation w:type="Word.{kind}"><aml:content>{run(text)}</aml:content></aml:annotation>'

    def run(text):
        return f"<w:r><w:t>{text}</w:t></w:r>"

    text = read(
        '<w:wordDocument xmlns:w="http://schemas.microsoft.com/office/word/2003/wordml" '
        'xmlns:wx="http://schemas.microsoft.com/office/word/2003/auxHint" '
        'xmlns:aml="http://schemas.microsoft.com/aml/2001/core"><w:body><wx:sect>'
        f'<w:p><w:pPr><w:listPr><wx:t wx:val="4.1"/></w:listPr></w:pPr>{run("Rent:")}'
        f"{change('Deletion', '30')}{change('Insertion', '45')}</w:p>"
        f"<w:sectPr><w:hdr><w:p>{run('Lease')}</w:p></w:hdr></w:sectPr></wx:sect></w:body></w:wordDocument>"
    )
    assert text == "4.1 Rent:45\n\nLease"


def test_excel_2003(read):
    def cell(kind, value, more=""):
        return f'<Cell {more}><Data ss:Type="{kind}">{value}</Data></Cell>'

    space = "urn:schemas-microsoft-com:office:spreadsheet"
    head = cell("String", "=day") + cell("String", "note") + cell("String", "share")
    row = cell("DateTime", "2025-03-04T00:00:00.000") + cell("Number", "0.25", 'ss:Index="3" ss:StyleID="p"')
    text = read(
        f'<Workbook xmlns="{space}" xmlns:ss="{space}"><Styles><Style ss:ID="p">'
        '<NumberFormat ss:Format="Percent"/></Style></Styles><Worksheet ss:Name="Tides">'
        f"<Table><Row>{head}</Row><Row>{row}</Row></Table></Worksheet></Workbook>"
    )
    assert text.endswith("| =day | note | share |\n| --- | --- | --- |\n| 2025-03-04 |  | 25.00% |")
