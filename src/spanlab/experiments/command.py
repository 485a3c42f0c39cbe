"""An agent that is a program: the case goes to its standard input, and its standard output is the answer."""

import asyncio
import atexit
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import IO

from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from spanlab.model import SpanlabError, UsageError

TIMEOUT_S = 300.0
MAX_OUTPUT_BYTES = 16 * 2**20
_GRACE_S = 2
_QUOTED_BYTES = 2000

_running: set[subprocess.Popen[bytes]] = set()


@dataclass(frozen=True)
class Command:
    """`command` is split into words as a shell would split it, but no shell runs it."""

    command: str | Sequence[str]
    _: KW_ONLY
    timeout: float = TIMEOUT_S
    cwd: str | os.PathLike[str] | None = None
    env: Mapping[str, str] | None = None
    """Added to this process's environment."""

    @property
    def name(self) -> str:
        return self.command if isinstance(self.command, str) else shlex.join(map(str, self.command))

    @property
    def words(self) -> list[str]:
        if not isinstance(self.command, str):
            return list(map(str, self.command))
        try:
            # A backslash separates folders on Windows.
            return shlex.split(self.command.replace("\\", "\\\\") if sys.platform == "win32" else self.command)
        except ValueError as error:
            raise UsageError(f"Cannot read the command {self.command!r}: {error}.") from None

    def resolved(self) -> list[str]:
        """The words, with the program's full path: Windows finds no .cmd file by itself. Raises if it cannot start."""
        if not (words := self.words):
            raise UsageError("An agent's command is empty.")
        if isinstance(self.command, str) and (operator := next((w for w in words if w in ("|", "&&", ">", "<")), None)):
            raise UsageError(f"No shell runs {self.name!r}, so {operator} does nothing. Put the command in a script.")
        program = os.path.join(self.cwd or ".", words[0]) if os.path.dirname(words[0]) else words[0]  # noqa: PTH118, PTH120
        if not (found := shutil.which(program, path=(self.env or {}).get("PATH"))):
            raise UsageError(f"Cannot run {self.name!r}: no program {words[0]!r} was found.")
        return [str(Path(found).absolute()), *words[1:]]

    async def run(self, text: str, environment: Mapping[str, str]) -> str:
        """Its spans join the current trace. Raises SpanlabError unless it exits with 0 in time."""
        parent: dict[str, str] = {}
        TraceContextTextMapPropagator().inject(parent)
        env = {**environment, "PYTHONIOENCODING": "utf-8", **(self.env or {}), "TRACEPARENT": parent["traceparent"]}
        # Files cannot fill up and block as pipes do, and a process that it leaves behind cannot hold them open on us.
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
            given.write(text.encode(errors="replace"))
            given.seek(0)
            words = self.resolved()
            process = subprocess.Popen(
                words, stdin=given, stdout=out, stderr=errors, cwd=self.cwd, env=env, start_new_session=True
            )
            _running.add(process)
            try:
                problem = await self._watch(process, out, errors)
            finally:
                _end(process)
            if problem or process.returncode:
                errors.seek(max(_size(errors) - _QUOTED_BYTES, 0))
                last_words = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise SpanlabError(problem or f"exit code {process.returncode}: {last_words}".rstrip(": "))
            out.seek(0)
            return out.read(MAX_OUTPUT_BYTES).decode("utf-8-sig", errors="replace").replace("\r\n", "\n").rstrip("\n")

    async def _watch(self, process: subprocess.Popen[bytes], out: IO[bytes], errors: IO[bytes]) -> str | None:
        started, problem = time.monotonic(), None
        while problem is None:
            finished, elapsed = process.poll() is not None, time.monotonic() - started
            if _size(out) > MAX_OUTPUT_BYTES or _size(errors) > 16 * MAX_OUTPUT_BYTES:
                problem = f"it printed more than {MAX_OUTPUT_BYTES >> 20} MB"
            elif finished:
                return None
            elif elapsed > self.timeout:
                problem = f"no answer within {self.timeout:g} s"
            else:
                await asyncio.sleep(min(0.002 + elapsed / 100, 0.05))
        # A traced program writes its spans when it is asked to end, and they show where it was stuck.
        _signal(process, signal.SIGTERM)
        deadline = time.monotonic() + _GRACE_S
        while process.poll() is None and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        return problem


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _signal(process: subprocess.Popen[bytes], number: int) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, number)


def _end(process: subprocess.Popen[bytes]) -> None:
    """With all that it started."""
    _signal(process, getattr(signal, "SIGKILL", signal.SIGTERM))
    process.wait()
    _running.discard(process)


@atexit.register
def _end_all() -> None:
    """Each has a session of its own, which Ctrl-C does not reach."""
    for process in list(_running):
        _end(process)
