"""`spanlab gateway` in a process of its own, as a user runs it."""

import re
import subprocess
import sys
import time

import spanlab
from tests.support.model_calls import resource


class Gateway:
    def __init__(self, *options):
        command = [sys.executable, "-m", "spanlab", "gateway", "--port", "0", *map(str, options)]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8")
        self.messages = self.process.stderr.readline()
        if not (found := re.search(r"http://127\.0\.0\.1:\d+", self.messages)):
            self.stop()
            raise RuntimeError(f"The gateway did not start: {self.messages}")
        self.messages += self.process.stderr.readline()
        self.root, self.url = found[0], f"{found[0]}/v1"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        """The exit code. Afterwards `messages` has all that the gateway printed."""
        if not self.process.stderr.closed:
            self.process.terminate()
            self.messages += self.process.stderr.read()
            self.process.stderr.close()
        return self.process.wait()


def stored_spans(count, **filters):
    """Waits for a running gateway to have stored this many spans."""
    deadline = time.monotonic() + 30
    with spanlab.open_store() as store:
        while len(spans := store.spans(order="start", **filters)) < count and time.monotonic() < deadline:
            time.sleep(0.02)
    return spans


def through(gateway, provider, api, **options):
    """The API's resource on a client that points at the gateway."""
    return resource(provider, api, base_url=gateway.root if api == "messages" else gateway.url, **options)
