"""`spanlab gateway` in a process of its own, as a user runs it."""

import time

import spanlab
from tests.support.listening import Listening
from tests.support.model_calls import resource


class Gateway(Listening):
    def __init__(self, *options):
        super().__init__("gateway", *options)
        self.messages += self.process.stderr.readline()
        self.root, self.url = self.urls[0], f"{self.urls[0]}/v1"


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
