"""Questions through the real models."""

import re
import shlex
import wave
from pathlib import Path

from fixtures.documents import text_pdf
from fixtures.images import boat, quarters
from fixtures.sound import clip, write_video
from harness.chat_server import ChatServer, images_of, text_of
from tidemill import Tidemill

ROOT = Path(__file__).parents[2]
FILES = ROOT / "examples/files"


def test_the_manuals_product_photo_becomes_copy_and_speech(embedded):
    [line] = re.findall(
        r"^tidemill (ask .* --speak .*)$", (ROOT / "docs/how-to/ask-questions.md").read_text(), re.M
    )
    (embedded.folder / "examples").symlink_to(ROOT / "examples")
    # The smallest model may run on, and so be cut off.
    options = "--model", "smolvlm-256m", "--max-tokens", 32
    copy = embedded.run(*shlex.split(line), *options, expect=None).stdout.decode()
    assert re.search("boat|sail|toy", copy, re.I), copy
    with wave.open(str(embedded.folder / "advert.wav")) as sound:
        assert sound.getnframes() / sound.getframerate() > 0.15 * len(copy.split())


def test_a_scan_and_a_recording_reach_a_text_model_as_words(embedded):
    with ChatServer() as server, Tidemill(server.register(embedded.home).parent) as mill:
        reply = mill.ask(
            "What?", FILES / "repair-notice-scan.jpg", FILES / "harbour-notice.opus", model="staged"
        )
    [body] = server.requests
    assert reply.left_out == [] and images_of(body) == []
    assert {one.kind: one.start is None for one in reply.citations} == {"image": True, "audio": False}
    assert "repair" in text_of(body).lower() and re.search(
        "harbou?r", text_of(body).partition("time=")[2], re.I
    )


def test_a_video_gives_its_scenes_and_its_words_in_order(embedded):
    scenes = [(picture.convert("RGB").resize((320, 240)), 4) for picture in (boat(), quarters())]
    film = write_video(embedded.inbox / "film.mp4", scenes, clip("miller"))
    silent = write_video(embedded.inbox / "silent.mp4", scenes[:1])
    with (
        ChatServer() as server,
        Tidemill(embedded.home, config=server.register(embedded.home, inputs=["image"])) as mill,
    ):
        reply = mill.ask("What happens?", film, silent)
    [body] = server.requests
    assert reply.left_out == [] and len(images_of(body)) == 3 and "wheel" in text_of(body)
    starts = [one.start for one in reply.citations if one.source == str(film)]
    assert starts == sorted(starts) and starts[-1] >= 4


def test_middle_fusion_finds_a_page_by_its_meaning_and_says_what_it_left(embedded):
    pages = [f"Sack number {at} of barley came in with the morning tide. " * 8 for at in range(40)]
    pages[26] = "The physician lives next to the bakery."
    book = text_pdf(embedded.inbox / "book.pdf", pages)
    with ChatServer() as server, Tidemill(server.register(embedded.home, context=1000).parent) as mill:
        reply = mill.ask("Where can I find a doctor?", book, fusion="middle")
    assert "physician" in text_of(server.requests[0]) and 27 in [one.page for one in reply.citations]
    [note] = reply.notes
    assert len(reply.citations) < 10 and "Late fusion" in note
