"""The HTTP service under test: in this process with the stages run by hand, or as `tidemill serve`."""

import hashlib
import json
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import urllib3
import uvicorn

from harness.inline import Inline
from harness.pictures import GLANCE
from harness.steps import ECHO
from tidemill.api.server import make_app
from tidemill.steps.registry import installed


def sha(data):
    return hashlib.sha256(data if isinstance(data, bytes) else data.encode()).hexdigest()


class Api:
    """One caller. Each call asserts the status, or else that all went well."""

    def __init__(self, url, key=None):
        self.url, self.key = url, key
        self._pool = urllib3.PoolManager(retries=False, timeout=60)

    def call(self, method, path, expect=None, headers=None, query=None, **body):
        headers = ({"Authorization": f"Bearer {self.key}"} if self.key else {}) | (headers or {})
        url = f"{self.url}/api/v1{path}?{urlencode(query or {}, doseq=True)}"
        response = self._pool.request(method, url, headers=headers, **body)
        assert response.status == expect if expect else response.status < 300, (
            response.status,
            response.data,
        )
        return response

    def get(self, path, expect=None, headers=None, **query):
        return self.call("GET", path, expect, headers, query).json()

    def post(self, path, body=None, expect=None, headers=None, **query):
        return self.call("POST", path, expect, headers, query, json=body).json()

    def submit(self, files=(), expect=None, headers=None, **job):
        """`files` are pairs of a name and its content."""
        job = {"steps": ["echo"]} | job
        if not files:
            return self.post("/jobs", job, expect, headers)
        fields = [*(("files", file) for file in files), ("job", json.dumps(job))]
        return self.call("POST", "/jobs", expect, headers, fields=fields).json()

    def items(self, job, **query):
        return self.get(f"/jobs/{job['job']}/items", **query)["items"]

    def events(self, job, last_id=None):
        """Each as its name, id and data."""
        headers = {"Last-Event-ID": last_id} if last_id else {}
        with self.call("GET", f"/jobs/{job['job']}/events", None, headers, preload_content=False) as stream:
            pending = b""
            for chunk in stream.read_chunked():
                *blocks, pending = (pending + chunk).split(b"\n\n")
                for fields in (dict(re.findall(r"(\w+): (.*)", block.decode())) for block in blocks):
                    if "event" in fields:
                        yield fields["event"], fields.get("id"), json.loads(fields["data"])


class Service(Inline):
    """Has the steps `echo` and `glance` installed. Nothing is computed until `run` is called."""

    def __init__(self, site, monkeypatch, *, is_exposed=False, **settings):
        site.set(own_workers=0, **settings)
        # With a broker of its own, since nothing reads the messages.
        for name, value in (site.environment | {"TIDEMILL_BROKER_URL": ""}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setitem(installed(), "echo", ECHO)
        monkeypatch.setitem(installed(), "glance", GLANCE)
        super().__init__(site.home)
        self.site, self.app = site, make_app(self.mill, is_exposed=is_exposed)
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.api = Api(self.url)
        self._server = uvicorn.Server(uvicorn.Config(self.app, log_config=None))
        self.app.state.is_stopping = lambda: self._server.should_exit
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def close(self):
        self._server.should_exit = True
        self._thread.join()
        super().close()

    def caller(self, tenant, **options):
        return Api(self.url, self.mill.for_tenant(tenant).create_key(**options)[1])

    def done(self, api=None, files=(), **job):
        """The items of a job that has been run."""
        api = api or self.api
        submitted = api.submit(files, **job)
        self.run()
        return api.items(submitted)


def install_echo(site):
    """As a plug-in, for the site's processes."""
    package = site.folder / "plug-ins" / "echo-1.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: echo\nVersion: 1\n")
    (package / "entry_points.txt").write_text(f"[tidemill.steps]\necho = {ECHO}\n")
    site.environment["PYTHONPATH"] += f":{package.parent}"


def serve(site):
    """`tidemill serve`'s process, and a caller of it."""
    process = site.start("serve", "--port", 0)
    site.until(lambda: process.poll() is not None or "Serving at" in process.log.read_text())
    found = re.search(r"http://[\d.]+:\d+", process.log.read_text())
    assert found, process.log.read_text()
    return process, Api(found[0])


class Peer(ThreadingHTTPServer):
    """A server on loopback to fetch from and report to. `answers` maps a path to its replies, in turn."""

    def __init__(self):
        self.answers, self.seen = {}, []
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        replies = self.server.answers.get(self.path, [(404, "")])
        status, text = replies.pop(0) if len(replies) > 1 else replies[0]
        self.server.seen.append((self.path, self.headers, body))
        self.send_response(status)
        self.send_header("Location", text if 300 <= status < 400 else "")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass
