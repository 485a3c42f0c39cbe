"""Debian's chromium under Playwright, and the dashboard as its command runs it."""

import re
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.components import debian_program


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        # No name resolves, so neither a page nor the browser itself can reach another machine.
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=debian_program("chromium", "chromium"), args=offline)
        yield browser
        browser.close()


@contextmanager
def dashboard(location):
    """Gives its address. Anything more that it prints, such as a traceback, is a failure."""
    command = [sys.executable, "-m", "spanlab", "dashboard", "--no-open", "--port", "0", "--store", str(location)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]
        finally:
            process.terminate()
        assert (process.stderr.read(), process.wait()) == ("Ctrl-C stops.\n", 0)
