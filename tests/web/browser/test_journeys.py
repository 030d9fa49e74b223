"""What a person does on the page, in headless Chromium, against a real server and real workers."""

import json
import re

from playwright.sync_api import expect

from harness.dictation import PHRASES


def drop(page, path):
    """As from a file manager, which Playwright itself cannot play."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for phase in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": phase, "x": 100, "y": 200, "data": data})


def link(page, name):
    return page.get_by_role("link", name=name)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def figure(page, name):
    return page.locator("dl > div").filter(has=page.get_by_text(name, exact=True)).locator("dd")


def choose_parse(page):
    page.get_by_text("Steps:").click()
    page.get_by_label("parse").check()


def open_file(open_page, served, name):
    page = open_page(served, "/jobs/1")
    link(page, name).click()
    expect(page.get_by_role("heading", name=name)).to_be_visible()
    return page


def search(page, words):
    page.get_by_role("searchbox").fill(words)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text(words)
    return page.locator(".hit")


def downloaded(page, name):
    with page.expect_download() as download:
        link(page, name).click()
    return [json.loads(line) for line in download.value.path().read_text().splitlines()]


def test_a_folder_is_dropped_watched_paged_and_exported(open_page, served):
    notes = {f"deep/{at:02}.txt": f"Ledger entry {at}" for at in range(60)}
    folder = served.write(notes | {".hidden": "no", "torn.pdf": b"%PDF-1.7 and no more"}, "ledgers")
    page = open_page(served)
    choose_parse(page)
    drop(page, folder)
    expect(page.get_by_role("heading", name="ledgers")).to_be_visible()
    expect(page.get_by_text("Finished")).to_be_visible()
    expect(figure(page, "Done")).to_have_text("60 of 61")
    expect(figure(page, "Throughput")).to_contain_text("files/")

    rows = page.locator("a.entry")
    for turn, count in ((None, 50), ("Next files", 11), ("Previous files", 50)):
        if turn:
            button(page, turn).click()
        expect(rows).to_have_count(count)
    expect(button(page, "Previous files")).to_be_focused()
    link(page, "1 file").click()
    expect(rows).to_have_text([re.compile("torn.pdf")])

    page.get_by_text("Export", exact=True).click()
    assert {row["text"] for row in downloaded(page, "JSON Lines")} == {*notes.values(), ""}


def test_chosen_files_are_read_and_known_ones_say_why_they_were_reused(open_page, served):
    # At the very address of the link below, or its first click would redraw the view under the chooser.
    page = open_page(served, "/")
    choose_parse(page)
    folder = served.write({"tides-again.txt": "High water at six.", ".hidden": "no"}, "chosen")
    file = served.write({"tides.txt": "High water at six."}, "single") / "tides.txt"
    for label, path in (("Choose files", file), ("Choose a folder", folder)):
        link(page, "Jobs").click()
        with page.expect_file_chooser() as chooser:
            button(page, label).click()
        chooser.value.set_files(path)
        expect(figure(page, "Done")).to_have_text("1 of 1")
        expect(page.get_by_text("Finished")).to_be_visible()
    link(page, "tides-again.txt").click()
    expect(page.get_by_text("High water at six.")).to_be_visible()
    expect(page.locator(".note")).to_contain_text("taken from tides.txt, because it holds the same content")
    expect(page.locator(".heading")).to_contain_text(re.compile(r"last processed .*20\d\d"))


def test_failures_are_grouped_by_cause_and_one_cause_is_retried(open_page, served):
    folder = served.write(
        {"a.txt": "infer:raise a", "b.txt": "infer:raise b", "c.pdf": b"%PDF-1.7 no"}, "bad"
    )
    job = served.ingest(folder, expect=None)["job"]
    page = open_page(served, f"/jobs/{job}")
    causes = page.locator(".cause")
    expect(causes).to_have_text([re.compile("2 files"), re.compile("1 file")])
    served.flag("mended")
    causes.first.get_by_role("button").click()
    expect(figure(page, "Done")).to_have_text("2 of 3")
    expect(causes).to_have_count(1)


def test_a_scan_is_corrected_found_exported_and_restored(open_page, served):
    page = open_file(open_page, served, "receipt.png")
    page.wait_for_selector(".box")
    expect(page.locator(".sheet img")).to_have_js_property("naturalWidth", 400)
    picture, box = (page.locator(one).bounding_box() for one in (".sheet img", ".box"))
    assert abs(box["x"] - picture["x"] - picture["width"] / 2) < 1, "the stand-in's box is the right half"

    read = page.locator(".line").inner_text()
    page.locator(".line").click()
    page.keyboard.type("Shackles and varnish")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".line")).to_have_text("Shackles and varnish")
    assert served.rows()["receipt.png"]["text"] == "Shackles and varnish"
    hits = search(page, "shackles")
    expect(hits.locator("mark")).to_have_text("Shackles")
    expect(hits.locator("img")).to_have_js_property("naturalWidth", 256)

    link(page, "Corrections").click()
    [pair] = [pair for pair in downloaded(page, "Training pairs") if pair["kind"] == "image"]
    assert (pair["page"], pair["original"], pair["text"]) == (1, read, "Shackles and varnish")
    card = page.locator("section", has_text="receipt.png")
    expect(card.locator("del")).to_have_text(read)
    button(card, "Restore the original").click()
    expect(card).to_have_count(0)
    expect(search(page, "shackles")).to_have_count(0)


def test_a_transcript_plays_from_a_phrase_and_is_corrected(open_page, served):
    page = open_file(open_page, served, "notice.wav")
    page.get_by_text(PHRASES[1]).click()
    expect(page.locator("li.current")).to_contain_text(PHRASES[1])
    assert page.locator("audio").evaluate("audio => (audio.pause(), audio.currentTime)") >= 4

    button(page, "Correct the phrase at 0:04").click()
    page.get_by_label("Corrected text").fill("Keep clear of the wheel.")
    button(page, "Save").click()
    expect(page.locator(".line").nth(1)).to_contain_text("Keep clear of the wheel.Corrected")
    assert "00:00:04,000 --> 00:00:07,500\nKeep clear of the wheel." in (
        served.run("export", 1, "--format", "srt").stdout.decode()
    )
    search(page, "wheel").click()
    expect(page.locator("audio")).to_have_js_property("currentTime", 4)


def test_similar_texts_are_shown_with_their_differences(open_page, served):
    page = open_page(served, "/duplicates?kind=similar")
    link(page, "rules.txt").click()
    expect(page.get_by_text("The text differs in 1 place.")).to_be_visible()
    assert sorted(page.locator("del, ins").all_inner_texts()) == ["fifty", "forty"]


def test_a_change_in_a_picture_is_marked_on_both(open_page, served):
    files = open_page(served).request.get("/api/v1/jobs/1/files").json()["files"]
    ids = {file["source"].rpartition("/")[2]: file["item"] for file in files}
    page = open_page(served, f"/compare/{ids['invoice.png']}/{ids['invoice-ticked.png']}")
    expect(page.get_by_text("The pictures differ in 1 place.")).to_be_visible()
    expect(page.locator(".side .differs")).to_have_count(2)


def test_not_a_duplicate_is_remembered_and_recomputes(open_page, served):
    page = open_file(open_page, served, "invoice-mailed.jpg")
    expect(page.locator(".note")).to_contain_text(re.compile("invoice.png, because .* scaled to 75%"))
    link(page, "Duplicates").click()
    link(page, "Verified 1").click()
    # The similar files, which are shown until then, include this one too.
    expect(link(page, "Verified 1")).to_have_attribute("aria-current", "true")
    link(page, "invoice-mailed.jpg").click()
    inferred = len(served.ledger("inferred"))
    button(page, "Not a duplicate").click()
    expect(page.get_by_text("Finished")).to_be_visible()
    assert len(served.ledger("inferred")) == inferred + 1
    link(page, "Duplicates").click()
    expect(link(page, "Verified 0")).to_be_visible()


def test_the_keyboard_reaches_a_file_whose_name_and_text_stay_text(open_page, served):
    page = open_page(served)
    expect(page.get_by_role("heading", name="Jobs")).to_be_visible()
    page.keyboard.press("/")
    page.keyboard.type("barnacle\n")
    expect(page.locator(".hit")).to_have_count(1)
    for _ in range(10):
        page.keyboard.press("Tab")
        if page.locator(".hit:focus").count():
            break
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="<img src=x onerror=alert(1)>.txt")).to_be_focused()
    expect(page.locator(".page-text")).to_contain_text("<b>barnacle</b>")
    expect(page.locator("main :is(script, b, img)")).to_have_count(0)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Corrected text")).to_be_focused()
    page.keyboard.press("Escape")
    expect(button(page, "Correct")).to_be_focused()


def test_it_fits_a_phone_follows_a_dark_system_and_remembers_a_choice(open_page, served):
    page = open_page(served, color_scheme="dark", viewport={"width": 360, "height": 700})
    for path, title in (("/", "Drop"), ("/jobs/1", "/in"), ("/search", "Latest"), ("/items/1", ".txt")):
        page.goto(f"/#{path}")
        expect(page.get_by_role("heading", level=1)).to_contain_text(title)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path

    def brightness():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    assert brightness() < 50
    button(page, "Switch between light and dark").click()
    page.reload()
    assert brightness() > 200


def test_an_answer_that_breaks_off_is_reported_and_not_taken_for_an_empty_one(open_page, served):
    page = open_page(served)
    page.route("**/api/v1/entities?*", lambda route: route.fulfill(body='[{"name": "Har'))
    page.goto("/#/search")
    expect(page.get_by_text("The server cannot be reached")).to_be_visible()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Latest")


def test_a_server_with_keys_asks_for_one(open_page, guarded):
    page = open_page(guarded)
    for key, outcome in (("wrong", "That key is not valid"), (guarded.key, "Signed in as harbour")):
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
        expect(page.get_by_text(outcome)).to_be_visible()
    button(page, "Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()
