"""Starting a program with tracing in it: this side builds the command, and `start_program` runs on the other."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from spanlab.model import UsageError

FINDINGS_VARIABLE = "SPANLAB_DOCTOR_FOLDER"
"""Set by `spanlab doctor`: where each Python process leaves its findings."""
RUN_VARIABLE = "SPANLAB_RUN"
"""Set by `spanlab run`."""


def resolved(command: Sequence[str]) -> list[str]:
    """The command with its program's full path. A bare script is run by this Python."""
    if command[0].endswith(".py") and Path(command[0]).is_file():
        return [sys.executable, *command]
    found = shutil.which(command[0])
    if found is None:
        raise UsageError(f"There is no program {command[0]!r}. Write the command as in `-- python app.py`.")
    return [found, *command[1:]]


def startup_environment() -> dict[str, str]:
    folders = [str(Path(__file__).parent / "startup"), os.environ.get("PYTHONPATH")]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, folders))}


def hand_over(command: Sequence[str], environment: dict[str, str]) -> None:
    """Become the command, so that its signals, terminal and exit status are its own. Windows can only wait for it."""
    if sys.platform != "win32":
        os.execve(command[0], list(command), environment)
    else:
        sys.exit(wait_for(command, environment))


def wait_for(command: Sequence[str], environment: dict[str, str], stdout: int | None = None) -> int:
    """The command's exit status. The terminal sends Ctrl-C to the command too, which decides what it means."""
    import signal
    import subprocess

    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        return subprocess.call(command, env=environment, stdout=stdout)
    finally:
        signal.signal(signal.SIGINT, before)


def start_program() -> None:
    if folder := os.environ.get(FINDINGS_VARIABLE):
        from spanlab.sdk.diagnosis.program import examine_at_exit

        examine_at_exit(Path(folder))
    if os.environ.get(RUN_VARIABLE):
        from spanlab.sdk.setup import instrument

        instrument()
