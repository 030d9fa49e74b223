import base64
import io
import json

import pytest

from fixtures.documents import left_for_ocr, parsed, problem_code, scan_of
from tidemill.media.pixels import pixels
from tidemill.media.sniff import sniff


@pytest.fixture
def shown(tmp_path):
    def read(markup, encoding="utf-8"):
        (tmp_path / "page.html").write_text(markup, encoding)
        return parsed(tmp_path / "page.html").text

    return read


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<ol start=7><li>Rent<li value=12>Repairs<li>Keys</ol>", "7. Rent\n12. Repairs\n13. Keys"),
        ("<ol reversed><li>\n  c<li>b<li>a</ol>", "3. c\n2. b\n1. a"),
        ("<ol type=I start=4><li><p>Rent<li><b>Keys</b></ol>", "- IV. Rent\n\n- V. **Keys**"),
        (
            "<ol><li>Rent<ol type=a start=26><li>x<li>y</ol><li>Keys</ol>",
            "1. Rent\n\n   - z. x\n   - aa. y\n2. Keys",
        ),
        ("<style>.c li{list-style:inside upper-alpha}</style><ul class=c><li>Rent</ul>", "- A. Rent"),
        ("<ol start=12 style='list-style-type:cjk-ideographic'><li>租金</ol>", "- 十二. 租金"),
        ("<ol style='list-style:none'><li>4.1 Rent</ol>", "- 4.1 Rent"),
        (
            "<style>ol{counter-reset:n;list-style:none}"
            "li::before{counter-increment:n;content:counters(n,'.') ' '}"
            "</style><ol><li>Rent<li>Repairs<ol><li>Roof<li>Gate</ol><li>Keys</ol>",
            "- 1 Rent\n- 2 Repairs\n   - 2.1 Roof\n   - 2.2 Gate\n- 3 Keys",
        ),
        (
            r"<style>h2:before{counter-increment:c;content:'\a7 ' counter(c)} "
            "body{counter-reset:c}</style><h2>A</h2><h2>B</h2>",
            "## §1 A\n\n## §2 B",
        ),
        (
            "<table><tr><th>a<th>b<tr><td><ol start=3><li>x<li>y</ol><td>z</table>",
            "| a | b |\n| --- | --- |\n| 3. x 4. y | z |",
        ),
    ],
)
def test_items_have_the_numbers_that_a_browser_shows(shown, markup, text):
    assert shown(markup) == text


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<span style='TEXT-DECORATION: underline line-through'>£90</span>£70", "~~£90~~£70"),
        (
            "<style>.sale>.was{text-decoration-line:line-through}</style><p class=sale><i class=was>9</i> 7",
            "*~~9~~* 7",
        ),
        (
            "<style>#a{text-decoration:none} p{text-decoration:line-through}</style><p id=a>x<p>y",
            "x\n\n~~y~~",
        ),
        (
            "<style>@media print{p{text-decoration:line-through}}"
            "a:hover{text-decoration:line-through}</style><p><a>x",
            "x",
        ),
        ("<del><p>one</p><p>two <s>three</s></p></del>", "~~one~~\n\n~~two three~~"),
        (
            "<table><tr><th>a<th>b<tr style='text-decoration:line-through'><td>x<td>1 &lt; 2</table>",
            "| a | b |\n| --- | --- |\n| ~~x~~ | ~~1 < 2~~ |",
        ),
    ],
)
def test_struck_text_is_marked(shown, markup, text):
    assert shown(markup) == text


def test_a_form_gives_its_answers(shown):
    form = (
        "<p>Name <input value='Ann &amp; Lee'><input type=hidden value=token>"
        "<input type=password value=secret>"
        "<p><label><input type=radio checked>Owner</label><label><input type=radio>Tenant</label>"
        "<p>Berth <select><option>A<option selected>B</select><ul><li><input type=checkbox checked> Paid</ul>"
    )
    assert shown(form) == "Name Ann & Lee\n\n☒ Owner ☐ Tenant\n\nBerth B\n\n- ☒ Paid"


def test_a_frame_that_the_page_holds_is_read_in_place(shown):
    assert shown("<p>a</p><iframe srcdoc='<p>b</p>'></iframe><p>c</p>") == "a\n\nb\n\nc"


def test_a_page_is_read_in_the_charset_that_it_names_unless_it_is_utf_8(shown):
    for encoding in ("iso8859-7", "utf-8"):
        assert shown("<meta charset=iso-8859-7><p>Ά 5", encoding) == "Ά 5"


def test_a_notebook_is_read_as_it_is_shown(tmp_path):
    scan_of("High tide").save(picture := io.BytesIO(), "PNG")
    drawn = base64.encodebytes(picture.getvalue()).decode()
    table = "<style>td{}</style><table><tr><th>boat<th>m<tr><td>Tern<td>7</table>"
    outputs = [
        {"output_type": "stream", "text": ["10%\r100%\n", "done\n"]},
        {"data": {"text/html": [table], "text/plain": "boat m"}},
        {
            "data": {
                "image/png": drawn,
                "text/plain": "<Figure size 9x9>",
            }
        },
        {"ename": "KeyError", "evalue": "'ebb'", "traceback": ["\x1b[31m..."]},
    ]
    cells = [
        {"cell_type": "markdown", "source": ["# Größe\n", "![Plan](data:image/svg+xml;base64,AAAA)"]},
        {"cell_type": "code", "source": "plot(boats)", "outputs": outputs},
    ]
    path = tmp_path / "boats"
    path.write_text(json.dumps({"cells": cells, "metadata": {"language_info": {"name": "python"}}}))
    trial = parsed(path)
    assert trial.text.split("\n\n") == [
        "# Größe\n![Plan]()",
        "```python\nplot(boats)\n```",
        "```\n100%\ndone\n```",
        "| boat | m |\n| --- | --- |\n| Tern | 7 |",
        "```\nKeyError: 'ebb'\n```",
    ]
    [part] = left_for_ocr(trial)
    assert pixels(path, sniff(path, path.name), part).size == (1240, 1754)
    path.write_text(path.read_text()[:-9])
    assert problem_code(parsed(path)) == "corrupt"


def test_a_drawing_gives_its_words(tmp_path):
    (tmp_path / "plan").write_text(
        '<?xml version="1.0"?><!-- Plan --><svg xmlns="http://www.w3.org/2000/svg"><style>a{}</style>'
        '<path d="M0 0"/><text y="1"><tspan y="1">No</tspan><tspan>rth</tspan>'
        '<tspan y="9">quay</tspan></text>'
        "<switch><foreignObject><div>Fuel &amp; water</div></foreignObject>"
        "<text>Fuel...</text></switch></svg>"
    )
    assert parsed(tmp_path / "plan").text == "North quay\n\nFuel & water"
