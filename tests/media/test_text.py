import random
import socket

import pytest

from fixtures.documents import parsed, problem_code
from tidemill.datatypes.media_info import MediaInfo
from tidemill.media.base import MAX_TEXT_BYTES
from tidemill.media.sniff import sniff
from tidemill.media.text.encoding import clean
from tidemill.media.text.sections import SECTION_CHARACTERS, sections
from tidemill.steps.registry import step_for
from tidemill.steps.route import build_route

FRENCH = "Le meunier a fermé l’écluse à marée haute – la farine coûte 3 €."
CHINESE = "潮汐磨坊在涨潮时蓄水，退潮时水轮开始转动。"
TABLE = "| day | sacks |\n| --- | --- |\n| Monday | 12 |\n| Tuesday | -3 |"


@pytest.fixture
def saved(tmp_path):
    def save(name, data):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return tmp_path / name

    return save


def paragraphs(count, seed=1):
    words = random.Random(seed)
    return [
        " ".join(words.choices(["tide", "mill", "pond", "gate", "ebb", "flour"], k=50)) for _ in range(count)
    ]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((FRENCH, name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")),
        *((CHINESE, name) for name in ("utf-8", "utf-16", "gb18030")),
        ("Plain words. " * 500 + FRENCH, "cp1252"),
        (FRENCH, "mac-roman"),
        ("Der Müller öffnet die Schleuse, während das Wasser fällt.", "cp850"),
        ("Мельник закрыл шлюз во время прилива.", "cp866"),
        ("Młynarz zamknął śluzę, gdy przyszedł przypływ i świeża mąka była gotowa.", "iso8859-2"),
    ],
)
def test_text_as_people_save_it(saved, text, encoding):
    assert parsed(saved("note.txt", f"{text}\r\n".encode(encoding))).text == text


@pytest.mark.parametrize("end", ["a café", "½ cup", "Acme®", "£12.50", "20 °C", "“fine”", "high\xa0tide"])
def test_english_with_one_accent_or_symbol_is_windows_1252(saved, end):
    text = "The miller shuts the gate when the pond is full, and opens it as the tide goes out. " * 3 + end
    assert parsed(saved("note.txt", text.encode("cp1252"))).text == text


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_wide_text_is_known_without_a_name(saved, encoding):
    assert parsed(saved("note", FRENCH.encode(encoding))).text == FRENCH


@pytest.mark.parametrize(
    "data",
    [
        FRENCH.encode() + b" caf\xe9 au lait",
        "It’s plain but for one mark.".encode() + b" caf\xe9 au lait",
        "Мельник закрыл шлюз во время прилива.".encode() + b" caf\xe9 au lait",
        CHINESE.encode() + b" caf\xe9 au lait",
        "".join(f"X{number}F,£0.{number}\n" for number in range(50)).encode("cp1252"),
        "".join(f"Widget {number};0.{number} €\n" for number in range(50)).encode() + b" caf\xe9 au lait",
    ],
    ids=range(6),
)
@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
def test_an_encoding_that_is_only_a_guess_is_not_passed_off_as_known(saved, name, data):
    trial = parsed(saved(name, data))
    assert problem_code(trial) == "partial" and "only a guess" in trial.outcome.problem.message


def test_a_guess_that_reads_as_windows_1252_does_is_taken(saved):
    trial = parsed(
        saved("a.txt", "".join([*(f"{n},0.5\n" for n in range(500)), "1,Zürich"]).encode("cp1252"))
    )
    assert problem_code(trial) is None and trial.text.endswith("Zürich")


@pytest.mark.parametrize(
    ("name", "data", "said"),
    [
        ("a.txt", FRENCH.encode()[:-2], "truncated"),
        ("a.txt", FRENCH.encode("utf-16")[:-1], "truncated"),
        (
            "a.eml",
            f"Content-Type: text/plain; charset=utf-8\n\n{FRENCH}{CHINESE}".encode() + b"\xa3 4",
            "not UTF-8",
        ),
    ],
    ids=range(3),
)
def test_text_that_lacks_a_character_is_kept_and_says_why(saved, name, data, said):
    trial = parsed(saved(name, data))
    assert trial.text.startswith(FRENCH[:-2])
    assert problem_code(trial) == "partial" and said in trial.outcome.problem.message


def test_nothing_unstorable_comes_out(saved):
    assert parsed(saved("note.txt", "high\0tide")).text == "high tide"
    assert clean("a\ud800b\x0c\x1b[32mc") == "a b c"
    assert "\0" not in parsed(saved("page.html", "<p>high&#0;tide &#xD800;</p>")).text.encode().decode()


def test_names_that_are_read_alike_share_a_format(saved):
    formats = [sniff(saved(name, "a,b"), name).format for name in ("a.txt", "a.md", "a", "a.csv", "a.html")]
    assert formats == ["text", "text", "text", "csv", "html"]


@pytest.mark.parametrize(
    ("name", "data", "status", "code"),
    [
        ("data.bin", random.Random(1).randbytes(3000), "skipped", "unsupported"),
        ("noise.txt", random.Random(1).randbytes(3000), "skipped", "unsupported"),
        ("program", b"\x7fELF\x02\x01\x01" + bytes(200), "skipped", "unsupported"),
        ("numbers.bin", b"".join(bytes([one, 0]) for one in range(32, 127)), "skipped", "unsupported"),
        ("._paper.pdf", b"\x00\x05\x16\x07" + bytes(200), "skipped", "unsupported"),
        ("paper.pdf", b"Access denied", "failed", "corrupt"),
        ("photo.jpg", b"Access denied", "failed", "corrupt"),
        ("notes.md", b"A PDF starts with %PDF-1.7.", "done", None),
        ("notes.txt", b"BZh is how bzip2 starts.", "done", None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_taken_for_text(saved, name, data, status, code):
    trial = parsed(saved(name, data))
    assert (trial.outcome.status, problem_code(trial)) == (status, code)


def test_lines_like_headers_make_no_mail(saved):
    assert parsed(saved("note", "Order: 12 sacks\nReceived: yes\n")).text == "Order: 12 sacks\nReceived: yes"


def test_a_huge_text_is_refused_unread(saved):
    path = saved("log.txt", "line\n" * 2000)
    with path.open("r+b") as file:
        file.truncate(MAX_TEXT_BYTES + 1)
    problem = parsed(path).outcome.problem
    assert problem.code == "too_large" and "128 MiB" in problem.message


def test_a_thousand_small_texts_fit_one_batch():
    step = step_for(build_route(["parse"])[0].recipe)
    assert 1000 * step.inputs(MediaInfo("document", "text", size=500), {})[0].work <= step.batch_work


def test_sections_join_to_the_text_and_an_edit_moves_few():
    blocks = paragraphs(600)
    before = sections("\n\n".join(blocks))
    assert "\n\n".join(before) == "\n\n".join(blocks)
    assert max(map(len, before)) <= SECTION_CHARACTERS and len(before) < 60
    blocks.insert(100, "A new paragraph. " * 20)
    assert len(set(sections("\n\n".join(blocks))) - set(before)) <= 3


def test_sections_start_at_headings_and_leave_code_whole():
    code = "```\nfirst()\n\n# not a heading\n\nsecond()\n```"
    chapters = ["\n\n".join([f"# Part {n}", "## Start", *paragraphs(9, n), code]) for n in range(20)]
    found = sections("\n\n".join(chapters))
    assert len(found) > 5
    assert all(section.startswith("# Part") and section.endswith(code) for section in found)


@pytest.mark.parametrize("unit", ["the same line\n", "no line ends. ", "word ", "潮", "潮汐。"])
def test_text_without_paragraphs_is_cut_all_the_same(unit):
    found = sections(unit * 30_000)
    assert max(map(len, found)) <= SECTION_CHARACTERS
    assert len(found) < len(unit) * 10
    assert "".join("".join(found).split()) == "".join(unit.split()) * 30_000


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_csv_with_any_delimiter(saved, delimiter, encoding):
    data = "day,sacks\r\nMonday,12\r\n\r\nTuesday,-3\r\n".replace(",", delimiter).encode(encoding)
    assert parsed(saved("log.csv", data)).text == TABLE


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("sep=;\nday;sacks\nMonday;12\nTuesday;-3", TABLE),
        ("Mill log\n\nday,sacks,,\nMonday,12,,\nTuesday,-3,,", f"Mill log\n\n{TABLE}"),
        ("1,5;2,5\n3,5;4,5", "| 1,5 | 2,5 |\n| --- | --- |\n| 3,5 | 4,5 |"),
        ('a,b\n"x, y\nz",p|q', "| a | b |\n| --- | --- |\n| x, y<br>z | p\\|q |"),
        ("a,b\n1,2,3", "| a | b |  |\n| --- | --- | --- |\n| 1 | 2 | 3 |"),
        ("note\nebb, then flood\nslack", "| note |\n| --- |\n| ebb, then flood |\n| slack |"),
        ("Größe;Mühle\n1;Süd".encode("cp1252"), "| Größe | Mühle |\n| --- | --- |\n| 1 | Süd |"),
    ],
)
def test_csv_oddities(saved, data, expected):
    assert parsed(saved("log.csv", data)).text == expected


def test_a_csv_quote_that_never_closes_is_named(saved):
    trial = parsed(saved("log.csv", 'day,sacks\n"two\nlines",1\nMonday,"12\nTuesday,3\nFriday,4\n'))
    assert trial.outcome.problem.code == "partial"
    assert "line 4 never closes" in trial.outcome.problem.message
    assert "Friday" in trial.text
    assert parsed(saved("whole.csv", 'day,note\nMonday,"two\nlines"')).outcome.status == "done"


def test_each_section_of_a_long_table_has_its_head(saved):
    rows = [f"{number},{number * 7}" for number in range(4000)]
    segments = parsed(saved("log.csv", "\n".join(["day,sacks", *rows]))).segments
    assert len(segments) > 5
    assert all(segment.text.startswith("| day | sacks |\n| --- | --- |\n| ") for segment in segments)
    assert [line for s in segments for line in s.text.splitlines()[2:]] == [
        f"| {row.replace(',', ' | ')} |" for row in rows
    ]


def test_a_soft_hyphen_does_not_part_a_word(saved):
    page = saved("page.html", "<title>Ge&shy;zeiten</title><p>Ge&shy;zeiten&#173;mühle</p>")
    assert parsed(page).text == "Gezeitenmühle"


def test_html_becomes_markdown(saved):
    page = (
        '<html><meta charset="windows-1252"><title>Mill &amp; pond</title><style>p{}</style><body>'
        "<form><h2>Marée</h2><script>hidden()</script><ul><li>Ebb<li>Flood</ul>"
        '<img alt="Wheel" src="data:image/png;base64,AAAA">'
        "<table><tr><th>day<th>sacks<tr><td>Monday<td>12<tr><td>Tuesday<td>-3</table></form>"
    )
    text = parsed(saved("page", page.encode("cp1252"))).text
    assert text == f"# Mill & pond\n\n## Marée\n\n- Ebb\n- Flood\n\nWheel\n\n{TABLE}"


def test_html_nested_past_the_limit_is_partial(saved):
    trial = parsed(saved("page.html", "<p>Top</p>" + "<div>" * 5000 + "Bottom"))
    assert "Top" in trial.text
    assert problem_code(trial) == "partial"


def test_html_with_too_many_tags_is_refused(saved):
    problem = parsed(saved("page.html", "<p>" * 1_500_001)).outcome.problem
    assert problem.code == "too_large" and "1,500,000 HTML tags" in problem.message


def test_nothing_that_a_page_refers_to_is_fetched(saved):
    secret = saved("secret.txt", "combination")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        tags = f'<link rel=stylesheet href="{url}"><img src="{url}"><iframe src="{secret.as_uri()}"></iframe>'
        text = parsed(saved("page.html", f"<p>Tide</p>{tags}")).text
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert "Tide" in text and "combination" not in text
