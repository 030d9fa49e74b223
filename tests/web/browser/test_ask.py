import pytest
from playwright.sync_api import expect

from fixtures.documents import text_pdf
from harness.asking import mark_of, photo, talk_for_ever
from harness.chat_server import MID_STREAM_ERROR, ChatServer, images_of


@pytest.fixture
def server(embedded):
    with ChatServer() as started:
        started.register(embedded.home, inputs=["text", "image"])
        started.register(embedded.home, "painter", output="image")
        yield started


def _ask(page, question):
    page.get_by_label("Question").fill(question)
    page.keyboard.press("Enter")


def test_an_answer_stays_text_and_its_citation_leads_to_the_page(embedded, server, open_service, open_page):
    service = open_service(embedded)
    pages = [*(f"Rule {at} is on fenders." for at in range(5)), "Harbour dues are forty pounds."]
    service.ingest(text_pdf(embedded.inbox / "rules.pdf", pages), steps=["parse"])
    server.reply = lambda body: (
        f"<img src=x onerror=alert(1)> **Forty** m<sup>2</sup> [{mark_of(body, 'forty')}]."
    )
    page = open_page(service, "/ask")
    _ask(page, "What are the dues?")
    expect(page.locator("#answer")).to_have_text("<img src=x onerror=alert(1)> **Forty** m2 [S1].")
    expect(page.locator("#answer sup")).to_have_text("2")
    page.get_by_role("link", name="rules.pdf · page 6").click()
    expect(page.locator("#page")).to_have_value("6")
    page.go_back()
    expect(page.locator("#answer")).to_contain_text("Forty")

    server.stage(MID_STREAM_ERROR)
    _ask(page, "And the harbour dues?")
    expect(page.get_by_role("alert")).to_contain_text("staged")


def test_files_are_attached_drawn_from_and_stopped(embedded, server, open_service, open_page, monkeypatch):
    page = open_page(open_service(embedded), "/ask")
    folder = embedded.write({"boat.png": photo("red"), "bad.pdf": b"%PDF-1.4 oh"})
    page.locator("input[type=file]").set_input_files(sorted(folder.iterdir()))
    page.get_by_label("Answer as").select_option("image")
    _ask(page, "A poster of this")
    expect(page.locator("img.drawn")).to_have_js_property("naturalWidth", 64)
    expect(page.locator(".note")).to_contain_text("bad.pdf")
    assert len(images_of(server.requests[0])) == 1

    hung_up = talk_for_ever(monkeypatch)
    page.get_by_label("Remove bad.pdf").click()
    _ask(page, "Say more")
    expect(page.locator("#answer")).to_contain_text("more more")
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_text("Stopped.")).to_be_visible()
    assert hung_up.wait(30)
    expect(page.get_by_role("button", name="Ask")).to_be_focused()

    hung_up = talk_for_ever(monkeypatch)
    page.get_by_label("Up to").select_option("2048")
    _ask(page, "Say still more")
    expect(page.locator("[aria-busy] #answer")).to_contain_text("more more")
    page.get_by_role("link", name="Jobs").click()
    assert hung_up.wait(30) and server.requests[-1]["max_tokens"] == 2048
    page.go_back()
    expect(page.get_by_label("Up to")).to_have_value("2048")
