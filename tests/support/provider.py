"""A scripted OpenAI and Anthropic server on 127.0.0.1.

    with Provider(Turn(tools=[("weather", {"city": "Oslo"})]), "It rains.") as provider:
        provider.openai().chat.completions.create(model="gpt-5-mini", messages=[...])
        provider.requests[0].json["messages"]

Each request takes the next turn of the script, and then `default`. A turn is a Turn, a string, or a function from
the Received request to either. One script serves Chat Completions, Responses, Messages and embeddings, streamed or not.
The bodies are written out in `provider_bodies`, without spanlab's own writers, so that tests of those can fail.
"""

import gzip
import json
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import provider_bodies

KEY = "test-key"


@dataclass(frozen=True)
class Turn:
    text: str | None = None
    tools: Sequence[tuple] = ()
    """Each is (name, arguments) or (name, arguments, id)."""
    reasoning: str | None = None
    input_tokens: int = 12
    """Includes the cached tokens, whatever the API."""
    output_tokens: int = 5
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float | None = None
    model: str | None = None
    """The model named in the reply. By default the one that was asked for."""
    truncated: bool = False
    """The reply stopped at the token limit."""

    status: int = 200
    """Any other status answers with `error` in the provider's error shape."""
    error: str = "The scripted model failed."
    body: bytes | None = None
    """Sent in place of whatever else the turn says."""
    headers: dict = field(default_factory=dict)
    gzip: bool = False
    delay: float = 0
    """Seconds before the reply begins."""
    gap: float = 0
    """Seconds between the events of a stream."""
    fault: str | None = None
    """`reset` closes the connection with no reply, and `hang` waits for the client to leave.

    After `after` words of a stream, `cut` drops the connection, `end` ends the body cleanly with no last event,
    `error` sends an error event and `hang` waits for the client to leave.
    """
    after: int = 2


@dataclass
class Received:
    method: str
    path: str
    headers: dict
    """Names are in lower case."""
    body: bytes
    sent: bytes = b""
    """The body of the reply, as far as it has been sent."""
    client_left: threading.Event = field(default_factory=threading.Event)

    @property
    def json(self):
        return json.loads(self.body)


class Provider:
    def __init__(self, *script, default="Hello from the scripted model.", port=0):
        self.script = deque(script)
        self.default = default
        self.requests = []
        self._lock = threading.Lock()
        self._clients = []
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.provider = self
        self.port = self._server.server_port
        self.root = f"http://127.0.0.1:{self.port}"
        """The base URL for Anthropic's client."""
        self.url = f"{self.root}/v1"
        """The base URL for OpenAI's client."""

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        """Closes the open connections too, so that the server is really gone."""
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._server.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        for client in self._clients:
            client.close()

    def add(self, *turns):
        self.script.extend(turns)

    @property
    def environment(self):
        """The variables that point both clients here."""
        urls = {"OPENAI_BASE_URL": self.url, "ANTHROPIC_BASE_URL": self.root}
        return urls | {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}

    def openai(self, **options):
        from openai import OpenAI

        self._clients.append(client := OpenAI(**_options(self.url, options)))
        return client

    def async_openai(self, **options):
        from openai import AsyncOpenAI

        return AsyncOpenAI(**_options(self.url, options))

    def anthropic(self, **options):
        from anthropic import Anthropic

        self._clients.append(client := Anthropic(**_options(self.root, options)))
        return client

    def async_anthropic(self, **options):
        from anthropic import AsyncAnthropic

        return AsyncAnthropic(**_options(self.root, options))

    def _take(self, request):
        with self._lock:
            self.requests.append(request)
            number = len(self.requests)
            turn = self.script.popleft() if self.script else self.default
        turn = turn(request) if callable(turn) else turn
        return number, Turn(turn) if isinstance(turn, str) else turn


def _options(url, options):
    return {"base_url": url, "api_key": KEY, "max_retries": 0, **options}


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.connections = set()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def answer(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.received = request = Received(self.command, self.path, headers, self.read_body())
        number, turn = self.server.provider._take(request)
        try:
            time.sleep(turn.delay)
            self.play(request, turn, number)
        except OSError:
            request.client_left.set()
            raise

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def read_body(self):
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def play(self, request, turn, number):
        api = provider_bodies.api_at(request.path) if request.method == "POST" else None
        if turn.fault == "reset":
            self.close_connection = True
        elif turn.body is not None:
            self.send_whole(turn, turn.status, turn.body)
        elif turn.status != 200:
            self.send_whole(turn, turn.status, provider_bodies.error(api, turn.status, turn.error))
        elif request.path.partition("?")[0].endswith("/models"):
            self.send_whole(turn, 200, {"object": "list", "data": [{"id": "gpt-5-mini", "object": "model"}]})
        elif api is None:
            self.send_whole(turn, 404, provider_bodies.error(api, 404, f"Unknown path {request.path}"))
        elif request.json.get("stream"):
            self.send_events(turn, api, provider_bodies.events(api, turn, request.json, number))
        elif turn.fault == "hang":
            self.wait_for_client_to_leave()
        else:
            self.send_whole(turn, 200, provider_bodies.whole(api, turn, request.json, number))

    def begin(self, turn, status, headers):
        self.send_response(status)
        for name, value in (headers | turn.headers).items():
            self.send_header(name, value)
        self.end_headers()

    def send_whole(self, turn, status, body):
        self.received.sent = body = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"content-type": "application/json", **({"retry-after-ms": "1"} if status != 200 else {})}
        if turn.gzip:
            body, headers["content-encoding"] = gzip.compress(body), "gzip"
        self.begin(turn, status, headers | {"content-length": str(len(body))})
        self.wfile.write(body)

    def send_events(self, turn, api, events):
        self.begin(turn, 200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        words = 0
        for is_word, event in events:
            if turn.fault and words == turn.after:
                if turn.fault == "error":
                    self.send_event(api, provider_bodies.error_event(api, turn.error))
                elif turn.fault == "hang":
                    self.wait_for_client_to_leave()
                self.close_connection = turn.fault in ("cut", "hang")
                break
            self.send_event(api, event)
            words += is_word
            if turn.gap:
                time.sleep(turn.gap)
        if not self.close_connection or not turn.fault:
            self.wfile.write(b"0\r\n\r\n")

    def send_event(self, api, event):
        data = event if isinstance(event, str) else json.dumps(event, ensure_ascii=False, separators=(",", ":"))
        chunk = (f"data: {data}\n\n" if api == "chat" else f"event: {event['type']}\ndata: {data}\n\n").encode()
        self.received.sent += chunk
        self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def wait_for_client_to_leave(self):
        if select.select([self.connection], [], [], 60)[0]:
            self.received.client_left.set()
        self.close_connection = True
