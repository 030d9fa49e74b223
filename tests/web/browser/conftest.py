import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from fixtures.invoices import encoded, invoice
from harness.dictation import DICTATION, silence
from harness.pictures import GLANCE
from harness.service import serve
from harness.site import Site

_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
_PATIENCE_MS = 60_000
_RULES = " ".join(
    f"Rule {at}: boats at berth {3 * at} keep fenders out on the {at}th tide." for at in range(30)
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """They share one browser and one server."""
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("browser"))


@pytest.fixture(scope="package")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_FLAGS)


def _serve(site):
    site.url = serve(site)[1].url
    return site


@pytest.fixture(scope="package")
def served(browser, tmp_path_factory):
    """A server whose first job has read a few files of each kind."""
    site = Site(tmp_path_factory.mktemp("served"))
    files = {
        "invoice.png": encoded(invoice(1)),
        "invoice-mailed.jpg": encoded(invoice(1), "JPEG", 70, 0.75),
        "invoice-ticked.png": encoded(invoice(1, change="tick")),
        "receipt.png": encoded(invoice(2)),
        "notice.wav": silence(12),
        "rules.txt": f"{_RULES} Dues are forty pounds.",
        "rules-new.txt": f"{_RULES} Dues are fifty pounds.",
        "<img src=x onerror=alert(1)>.txt": "<script>alert(1)</script> <b>barnacle</b>",
    }
    try:
        _serve(site).start_worker()
        site.ingest(site.write(files), steps=f"parse,{GLANCE},{DICTATION}")
        yield site
    finally:
        site.close()


@pytest.fixture
def guarded(browser, embedded):
    """A server that needs a key."""
    embedded.key = embedded.run("keys", "create", "--tenant", "harbour").stdout.decode().strip()
    return _serve(embedded)


@pytest.fixture
def open_page(browser):
    """A test fails if its page throws, breaks its security policy, or asks another server for anything."""
    contexts, faults = [], []

    def opened(site, path="", **options):
        contexts.append(context := browser.new_context(base_url=site.url, **options))
        context.set_default_timeout(_PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
        page.on(
            "request", lambda asked: asked.url.startswith((site.url, "data:")) or faults.append(asked.url)
        )
        page.on("dialog", lambda box: box.accept() if box.type == "confirm" else faults.append(box.dismiss()))
        page.goto(f"/#{path}")
        return page

    yield opened
    for context in contexts:
        context.close()
    assert faults == []
