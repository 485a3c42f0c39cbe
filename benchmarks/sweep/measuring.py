"""The time and peak memory of a command, and of a request to a server. Linux only: a server's come from /proc."""

import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import running
from tests.support.components import free_port

SPANLAB = [sys.executable, "-m", "spanlab"]
_NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def _restart_peak(pid):
    """From the process's present size."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def command(words, **options) -> Usage:
    """A child's peak starts from its parent's, so this process must stay smaller than any command."""
    _restart_peak("self")
    with tempfile.TemporaryFile("w+", encoding="utf-8") as messages:
        start = time.perf_counter()
        with subprocess.Popen([*SPANLAB, *words], stdout=subprocess.DEVNULL, stderr=messages, **options) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            messages.seek(0)
            raise RuntimeError(messages.read())
    return Usage(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3)


class Server(NamedTuple):
    pid: int
    url: str

    def request(self, path, body: Path | None = None, content_type="application/json") -> Usage:
        _restart_peak(self.pid)
        headers = {"Content-Type": content_type, "Content-Length": str(body.stat().st_size)} if body else {}
        start, cpu = time.perf_counter(), self._cpu_seconds()
        with (body or Path(os.devnull)).open("rb") as file:
            asked = urllib.request.Request(self.url + path, file if body else None, headers)
            with _NO_PROXY.open(asked) as answer:
                while answer.read(2**16):
                    pass
        seconds = time.perf_counter() - start
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[1]
        return Usage(seconds, self._cpu_seconds() - cpu, int(peak) / 1e3)

    def _cpu_seconds(self):
        ticks = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def serving(*words, **options):
    """Each of spanlab's servers prints its address once it listens."""
    port = free_port()
    with running([*SPANLAB, *words, "--port", port], stderr=subprocess.PIPE, **options) as process:
        process.stderr.readline()
        yield Server(process.pid, f"http://127.0.0.1:{port}")
