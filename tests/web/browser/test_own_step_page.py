"""The page shows what any step gave, and the traceback of one that raised."""

from playwright.sync_api import expect

from harness.service import serve

STEP = """
from tidemill import Step

class Mine(Step):
    def transform(self, data):
        return {"shout": data.decode().upper(), "share": 6 / (len(data) - 1)}
"""


def test_an_items_page_shows_outputs_and_tracebacks_as_text(embedded, open_page):
    (embedded.folder / "mine.py").write_text(STEP)
    folder = embedded.write({"a.txt": "<b>tide", "b.txt": "x"})
    embedded.run("ingest", folder, "--steps", "mine:Mine", expect=1)
    embedded.url = serve(embedded)[1].url
    page = open_page(embedded, "/items/1")
    expect(page.locator(".step-output h2")).to_have_text("mine:Mine")
    expect(page.locator(".step-output dd")).to_have_text(["<B>TIDE", "1.0"])
    page.goto("/#/items/2")
    expect(page.locator(".traceback pre")).to_contain_text('File "mine.py", line 6, in transform')
