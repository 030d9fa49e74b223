"""A record's title, author, date and language, through the real stages."""

import csv
import io

import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from tidemill import Remote

NOTE = "# Repairs\n\nDate: 4 March 2021\n\nThe wheel stands still until the new paddles have been fitted."
PAGE = '<title>Tides</title><meta name="author" content="Ann"><meta name="date" content="2020-05-06">Ebb'
NAMES = "title", "author", "date", "language"


@pytest.fixture
def service(site, open_service):
    service = open_service(site)
    service.folder = site.write({"a.md": NOTE, "b.html": PAGE, "c.txt": "ebb"})
    service.ingest(service.folder, steps=["parse"], meta={"title": "Mine"})
    return service


def dates(service):
    """The column by which a search filters must agree with the rows."""
    shown = [row.date for row in service.mill.export()]
    stored = service.site.sql("SELECT date FROM tidemill_sources WHERE gone IS NULL ORDER BY id")
    assert [date for (date,) in stored] == shown
    return shown


def test_they_come_through_every_face_and_leave_metadata_alone(service):
    wanted = [("Repairs", None, "2021-03-04", "en"), ("Tides", "Ann", "2020-05-06", None), (None,) * 4]
    with Remote(service.url) as remote:
        for export in (service.mill.export(), service.mill.export(1), remote.export()):
            assert [tuple(getattr(row, name) for name in NAMES) for row in export] == wanted
            assert [row.meta for row in export] == [{"title": "Mine"}] * 3
            assert [tuple(map(row.get, NAMES)) for row in export.arrow().read_all().to_pylist()] == wanted
            export.write(file := io.BytesIO(), "csv")
            lines = csv.DictReader(io.StringIO(file.getvalue().decode(), newline=""))
            assert [tuple(line[name] or None for name in NAMES) for line in lines] == wanted


def test_the_date_follows_corrections_edits_and_a_cleared_cache(service):
    mill, note = service.mill, service.folder / "a.md"
    assert dates(service) == ["2021-03-04", "2020-05-06", None]
    mill.correct(note, "Date: 5 March 2021")
    assert dates(service)[0] == "2021-03-05"
    note.write_text("Date: 6 March 2021")
    service.ingest(note, steps=["parse"])
    assert dates(service)[0] == "2021-03-06"
    mill.clear(mill.result(note).sha256)
    assert dates(service)[0] is None


def test_a_file_that_an_earlier_release_identified_gains_them_when_it_is_read_again(service):
    service.site.sql("UPDATE tidemill_contents SET properties = NULL")
    service.site.sql("UPDATE tidemill_results SET superseded_at = 1")
    assert service.mill.result(service.folder / "b.html").author is None
    service.ingest(service.folder, steps=["parse"])
    assert service.mill.result(service.folder / "b.html").author == "Ann"
    assert dates(service) == ["2021-03-04", "2020-05-06", None]


def test_pictures_that_share_a_result_keep_their_own_dates(service):
    for day in (4, 5):
        exif = Image.Exif()
        exif[IFD.Exif] = {Base.DateTimeOriginal: f"2019:03:0{day} 10:00:00"}
        Image.new("RGB", (64, 64), "teal").save(path := service.folder / f"{day}.jpg", exif=exif)
        service.ingest(path, steps=["ocr"])
    assert service.mill.result(path).reuse
    assert dates(service)[3:] == ["2019-03-04", "2019-03-05"]
