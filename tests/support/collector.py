"""A scripted OTLP/HTTP collector, and `spanlab serve` in a process of its own."""

import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.listening import Listening
from tests.support.telemetry import read

HANG, RESET = "hang", "reset"


class Collector:
    """Answers with each of `script` in turn, then accepts. An answer is `(status, headers, body)`, HANG or RESET."""

    def __init__(self, *script, port=0, max_bytes=2**30, takes_logs=True, tls=None):
        self.script, self.requests, self.spans, self.logs = list(script), [], [], []
        self._closing = threading.Event()
        collector = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                collector.requests.append((self.path, self.headers, len(body)))
                answer = collector.script.pop(0) if collector.script else None
                if len(body) > max_bytes or (self.path.endswith("logs") and not takes_logs):
                    answer = (413 if len(body) > max_bytes else 404), {}, b""
                if answer == HANG:
                    collector._closing.wait()
                if answer in (HANG, RESET):
                    return
                if answer is None:
                    batch = read(gzip.decompress(body) if self.headers["content-encoding"] else body)
                    collector.spans += batch.spans
                    collector.logs += batch.logs
                status, headers, content = answer or (200, {}, b"")
                self.send_response(status)
                for name, value in {**headers, "content-length": len(content)}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()


class Serve(Listening):
    def __init__(self, *options, **environment):
        super().__init__("serve", *options, **environment)
        self.url, self.grpc_url = self.urls[0], self.urls[-1]
