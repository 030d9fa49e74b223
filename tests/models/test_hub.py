"""Downloads from a hub on loopback that refuses some requests."""

import json
import os
import subprocess
import sys
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

REVISION = "ab" * 20
FILES = {"config.json": b"{}", "model.safetensors": b"weights"}
FETCH = f"""
import time; time.sleep = lambda _: None
from tidemill.models.hub import fetch, pin, read_json
try:
    read_json(model := pin("mill/model@{REVISION}"), "config.json")
    print(*sorted(path.name for path in fetch(model).iterdir()))
except Exception as error:
    print(type(error).__name__, error)
"""


class Hub(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        name = self.path.rpartition("/")[2]
        status, headers = self.server.refusal(self.path) or (200, {})
        listed = [
            {"type": "file", "path": one, "rfilename": one, "size": len(data), "oid": one}
            for one, data in FILES.items()
        ]
        about = {"id": "mill/model", "sha": REVISION, "siblings": listed}
        about = listed if "/tree/" in self.path and status == 200 else about
        body = FILES.get(name) or json.dumps(about).encode()
        self.send_response(status)
        for pair in (
            headers | {"ETag": sha1(body).hexdigest(), "X-Repo-Commit": REVISION, "Content-Length": len(body)}
        ).items():
            self.send_header(*pair)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET


@pytest.fixture
def fetch(tmp_path):
    """In a new process, since the hub's library reads its address once."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "HF_HOME": str(tmp_path / "downloads"),
        "TIDEMILL_CACHE": str(tmp_path / "cache"),
    }

    def run(refusal):
        server.refusal = refusal
        return subprocess.check_output([sys.executable, "-c", FETCH], env=environment, text=True)

    yield run
    server.shutdown()
    server.server_close()


def test_a_download_that_the_hub_put_off_is_tried_again(fetch):
    assert fetch(lambda path: path.startswith("/api/") and (429, {})).startswith("Outage")
    assert fetch(lambda _: None) == "config.json model.safetensors\n"


def test_a_gated_model_is_named_as_one(fetch):
    assert "set HF_TOKEN" in fetch(lambda _: (401, {"X-Error-Code": "GatedRepo"}))
