"""What the tests of questions share."""

import io
import json
import re
import threading
import time

from PIL import Image

from harness.chat_server import images_of, text_of


def photo(colour, size=(96, 64)):
    Image.new("RGB", size, colour).save(saved := io.BytesIO(), "PNG")
    return saved.getvalue()


def reds_of(body):
    """How red each image of a request is, which tells them apart."""
    return [Image.open(io.BytesIO(data)).getpixel((0, 0))[0] for data in images_of(body)]


def mark_of(body, words):
    """The id of the source that holds these words."""
    sources = re.findall(r'<source id="(S\d+)"[^>]*>(.*?)</source>', text_of(body), re.S)
    return next(mark for mark, text in sources if words in text)


def events_of(response):
    blocks = [dict(re.findall(r"^(\w+): (.*)", one, re.M)) for one in response.data.decode().split("\n\n")]
    return [(block["event"], json.loads(block["data"])) for block in blocks if block]


def talk_for_ever(monkeypatch):
    """Has every staged server write without end. The event is set when its caller hangs up."""
    hung_up = threading.Event()

    def stream(handler, *_):
        handler._open(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        try:
            while True:
                handler._event({"choices": [{"delta": {"content": "more "}}]})
                time.sleep(0.02)
        finally:
            hung_up.set()

    monkeypatch.setattr("harness.chat_server._Handler._stream", stream)
    return hung_up
