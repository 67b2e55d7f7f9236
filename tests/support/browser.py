"""Headless Chromium, which can reach nothing but loopback."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
CELL = """from distributed import Client
client = Client()
result = client.submit(pow, 2, 10).result()
print(len(client.nthreads()), "workers computed", result)"""


@contextlib.contextmanager
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        tab = browser.new_page(viewport={"width": 1100, "height": 560})
        tab.set_default_timeout(90_000)
        yield tab
        browser.close()


def run_a_cell(tab, url):
    """In a new notebook. Returns what it printed."""
    tab.goto(url)
    tab.locator(".jp-LauncherCard[data-category=Notebook]").first.click()
    tab.get_by_text("| Idle").wait_for()
    tab.locator(".jp-Notebook:visible .cm-content").first.fill(CELL)
    tab.keyboard.press("Shift+Enter")
    return tab.locator(".jp-OutputArea-output", has_text="computed").inner_text().strip()
