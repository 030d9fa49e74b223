"""Search on both databases. One library is ingested for each, and is then asked in this process."""

import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta
from pathlib import Path

import pytest

from harness.embedding import FIRST_WORD, MEANING
from harness.site import Site
from tidemill import Tidemill, UsageError

STEPS = f"parse,{MEANING},{FIRST_WORD}"
FILLER = "Nothing of note happened on this day, and the weather stayed as it was."
TEXTS = {
    "car.txt": "Garage report: the car needs new brakes.",
    "doctor.txt": "Clinic letter: see the doctor about the knee.",
    "hamlet.txt": "To be or not to be",
    "scattered.txt": "Notes: not that it should be, or has to.",
    "chinese.txt": "本公司第三季度的销售收入增长了，发票号码为FP-20931。",
    "accents.txt": "Crème brûlée à Zürich",
    "ticket.txt": "Ticket IT-7788 is closed.",
    "other-ticket.txt": "Ticket 7788 is another matter.",
    "long.md": "\n\n".join([*[FILLER] * 20, "The **lighthouse** keeper retired.", *[FILLER] * 20]),
    **{f"invoices/{number}.txt": f"Invoice INV-{number} for flour." for number in range(2000, 2150)},
}


@pytest.fixture(scope="module", params=["embedded", "redis"])
def library(request, tmp_path_factory):
    servers = None if request.param == "embedded" else request.getfixturevalue("servers")
    site = Site(tmp_path_factory.mktemp("search"), request.param, servers)
    request.addfinalizer(site.close)
    site.write(TEXTS, "first")
    late = site.write(
        {"late.txt": "Reminder: a long time ago we sent an invoice, and it has not been paid."}, "second"
    )
    with zipfile.ZipFile(late / "box.zip", "w") as archive:
        archive.writestr("inside.txt", "Parcel with a compass.")
    site.start_worker()
    site.ingest(site.inbox / "first", "--meta", "team=mill", "--meta", 'a"b.c=ü', steps=STEPS)
    site.ingest(late, "--meta", "team=office", steps=STEPS)
    site.kill_everything()
    return site


@pytest.fixture
def client(library, monkeypatch):
    for name, value in library.environment.items():
        monkeypatch.setenv(name, value)
    with Tidemill() as opened:
        yield opened


def names(hits):
    return [Path(hit.source).name for hit in hits]


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("INV-2041", "2041.txt"),
        ("inv2041", "2041.txt"),
        ("what was on invoice INV-2107 then?", "2107.txt"),
        ("IT-7788", "ticket.txt"),
        ("automobile", "car.txt"),
        ("braking", "car.txt"),
        ("to be or not to be", "hamlet.txt"),
        ("销售收入", "chinese.txt"),
        ("今年的销售收入是多少", "chinese.txt"),
        ("票", "chinese.txt"),
        ("FP20931", "chinese.txt"),
        ("creme BRULEE", "accents.txt"),
        ("flour physician clinic letter", "doctor.txt"),
    ],
)
def test_the_best_hit(client, query, best):
    assert names(client.search(query))[0] == best


def test_scores_tell_a_sure_hit_from_a_common_word_and_from_nothing(client):
    sure, neighbour = client.search("INV-2041", limit=2)
    assert sure.score > 0.9 > 0.3 > neighbour.score
    assert client.search("for")[0].score < 0.4
    assert all(hit.score < 0.1 for hit in client.search("zebra chromodynamics"))


def test_any_query_is_just_text(client):
    for query in [
        '"',
        "'",
        "*",
        "-",
        "\\",
        "%s ?",
        ":query",
        "\0",
        "\udcff",
        "a" * 5000,
        "x " * 5000,
        "🙂",
        " ",
    ]:
        assert "car.txt" not in names(client.search(query))
    for query in [
        'brakes"',
        "NOT brakes",
        "-brakes",
        "!brakes & (",
        "words:brakes*",
        "brakes\0",
        "'; brakes --",
    ]:
        assert "car.txt" in names(client.search(query.replace("words:", "new:"), limit=3))


def test_a_hit_shows_the_words_that_matched(client):
    hit = client.search("lighthouse")[0]
    assert "The lighthouse keeper retired." in hit.snippet and len(hit.snippet) < 260
    assert (hit.page, hit.kind, hit.job) == (1, "document", 1)


def test_a_limit_is_filled(client):
    assert len(set(names(client.search("flour", limit=140)))) == 140


def test_a_filter_finds_what_many_better_hits_would_bury(client, library):
    assert "late.txt" not in names(client.search("invoice", limit=100))
    for only in [
        {"job": 2},
        {"meta": {"team": "office"}},
        {"path": library.inbox / "second"},
        {"path": "*/la?e.txt"},
        {"label": "reminder:"},
    ]:
        assert names(client.search("invoice", limit=1, **only)) == ["late.txt"], only


def test_filters_leave_out_the_rest(client, library):
    today = date.today()
    for kept in [
        {"kind": "document"},
        {"since": today - timedelta(1), "until": today},
        {"since": datetime.min, "until": datetime.max},
        {"meta": {'a"b.c': "ü"}},
    ]:
        assert names(client.search("brakes", **kept))[0] == "car.txt"
    for none in [
        {"kind": ["image", "audio"]},
        {"since": today + timedelta(1)},
        {"until": today - timedelta(2)},
        {"meta": {"team": "mill", "absent": "x"}},
        {"label": "unlikely"},
        {"path": library.inbox / "fir"},
    ]:
        assert client.search("brakes", **none) == [], none
    assert names(client.search(path=library.inbox / "second/box.zip", kind="document"))[0] == "inside.txt"
    for wrong in [{"kind": "film"}, {"job": 99}, {"limit": 0}]:
        with pytest.raises(UsageError):
            client.search("brakes", **wrong)


def test_an_item_s_metadata_overrules_its_job_s(client, library):
    library.sql(
        """UPDATE tidemill_sources SET meta = '{"team": "harbour"}' WHERE id = """
        f"(SELECT source_id FROM tidemill_items WHERE id = {client.search('creme')[0].item})"
    )
    assert names(client.search("creme", meta={"team": "harbour"})) == ["accents.txt"]
    assert "accents.txt" not in names(client.search("creme", meta={"team": "mill"}))


def test_like_a_source_or_any_file(client, library, tmp_path):
    alike = names(client.search(like=library.inbox / "first/invoices/2000.txt", limit=149))
    assert sorted(alike) == [f"{number}.txt" for number in range(2001, 2150)]
    example = tmp_path / "example.txt"
    example.write_text("Clinic letter: see the physician.")
    before = library.sql("SELECT count(*) FROM tidemill_results")
    assert names(client.search(like=example))[0] == "doctor.txt"
    assert library.sql("SELECT count(*) FROM tidemill_results") == before
    example.write_text("Invoice for flour")
    assert names(client.search("INV-2149", like=example))[0] == "2149.txt"
    example.write_bytes(b"\0\1\2" * 50)
    for wrong in (example, tmp_path / "absent.txt"):
        with pytest.raises(UsageError):
            client.search(like=wrong)


def test_like_a_source_that_has_changed_goes_by_the_file_as_it_is(client, library):
    example = library.inbox / "first/hamlet.txt"
    example.write_text("Clinic letter: see the physician.")
    try:
        assert names(client.search(like=example))[0] == "doctor.txt"
    finally:
        example.write_text(TEXTS["hamlet.txt"])


def test_another_tenant_finds_nothing(client, library):
    with Tidemill(tenant="other") as other:
        assert other.search("invoice") == other.search(kind="document") == []
        with pytest.raises(UsageError):
            other.search("invoice", job=1)


def test_many_threads_get_the_same_answers(client):
    queries = [f"flour INV-{number}" for number in range(2000, 2024)]
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(client.search, queries)) == list(map(client.search, queries))


def test_the_command_goes_on_without_a_step_of_another_version(library):
    ended = library.run(
        "search", "-brakes", "--meta", "team=mill", "--since", "2020-01-01", env={"TEST_MEANING_VERSION": "2"}
    )
    assert "car.txt  page 1" in ended.stdout.decode()
    assert "goes on without the vectors" in ended.said


def test_forgotten_words_leave_the_disk(client, library):
    assert names(client.search("compass"))[0] == "inside.txt"
    client.forget(library.inbox / "second/box.zip")
    assert client.search("compass") == []
    assert client.check() == []
    if library.setup == "embedded":
        assert not any(b"ompass" in path.read_bytes() for path in library.home.glob("tidemill.db*"))
