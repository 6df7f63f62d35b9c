import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SITE = ROOT / "site"
WIDE, NARROW = {"width": 1400, "height": 900}, {"width": 375, "height": 667}


class UnderASubPath(SimpleHTTPRequestHandler):
    """As GitHub Pages serves a project."""

    def translate_path(self, path):
        self.directory = str(SITE)
        return super().translate_path(path.removeprefix("/project")) * path.startswith("/project/")

    def send_error(self, code, *_):
        self.send_response(code)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write((SITE / "404.html").read_bytes())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def address():
    with ThreadingHTTPServer(("127.0.0.1", 0), UnderASubPath) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/project/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, address):
    """A page that fails its test on an error in the console, or a request to another host."""
    page, troubles = browser.new_page(viewport=WIDE), []

    def guard(route):
        if route.request.url.startswith((address, "file:", "blob:")):
            route.continue_()
        else:
            troubles.append(route.request.url)
            route.abort()

    page.route("**/*", guard)
    page.on("pageerror", troubles.append)
    page.on("console", lambda said: said.type == "error" and troubles.append(said))
    yield page
    page.close()
    assert troubles == []


def fits_a_phone(page):
    page.set_viewport_size(NARROW)
    page.wait_for_function("document.documentElement.scrollWidth <= innerWidth", timeout=5_000)
    return True
