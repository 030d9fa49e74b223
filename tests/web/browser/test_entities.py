"""Entities on the search page."""

from playwright.sync_api import expect

from harness.tagger import KnownNames
from tidemill.steps.builtin.entities import Entities


def test_a_click_on_an_entity_shows_its_files_and_its_company(open_page, open_service, embedded, monkeypatch):
    monkeypatch.setattr(Entities, "load", lambda *_: KnownNames())
    service = open_service(embedded)
    files = {"a.txt": "Marie Curie wrote from Paris.", "b.txt": "Bayer opened in Zurich."}
    service.ingest(embedded.write(files), steps=["entities"])
    page = open_page(service, "/search")
    page.get_by_role("link", name="Paris", exact=True).click()
    expect(page.get_by_role("navigation", name="Appears with").get_by_role("link")).to_have_text(
        ["Marie Curie"]
    )
    expect(page.locator("a.hit .name")).to_have_text(["a.txt"])
