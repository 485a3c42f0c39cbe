"""What every benchmark shares. Run one from the project's root, as in `python -m benchmarks.queries`."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

QUIET_PEERS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "DO_NOT_TRACK": "1",
}
_OWN_SETTINGS = ("SPANLAB_", "OTEL_", "OPENAI_", "ANTHROPIC_", "OPENROUTER_", "LANGFUSE_", "LOGFIRE_")


@contextmanager
def scratch() -> Iterator[tuple[Path, dict[str, str]]]:
    """An empty folder, and an environment with that folder as its home, no keys, and peers' telemetry off."""
    with tempfile.TemporaryDirectory(prefix="spanlab-bench-") as folder:
        kept = {name: value for name, value in os.environ.items() if not name.startswith(_OWN_SETTINGS)}
        yield Path(folder), kept | QUIET_PEERS | {"HOME": folder}


@contextmanager
def running(command: list, **options) -> Iterator[subprocess.Popen]:
    """A server, for as long as the block lasts."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([str(word) for word in command], **quiet | options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def alternate(contenders: Mapping[str, Callable[[], float]], rounds: int = 5) -> dict[str, float]:
    """Each contender's median. They take turns, since the machine's speed drifts."""
    taken = [{name: measure() for name, measure in contenders.items()} for _ in range(rounds)]
    return {name: statistics.median(one[name] for one in taken) for name in contenders}


def report(
    work: str,
    unit: str,
    ours: float,
    peers: Mapping[str, float] | None = None,
    *,
    at_most: float | None = None,
    at_least: float | None = None,
) -> None:
    """One row of a Markdown table. A target is a ratio to the best peer or, with no peers, a plain figure."""
    best = (max if at_least else min)(peers.values()) if peers else None
    ratio = ours / best if best else ours
    sign = "x" if peers else f" {unit}"
    target = f"at most {at_most:g}{sign}" if at_most else f"at least {at_least:g}{sign}" if at_least else ""
    held = "" if not target else "met" if (ratio <= at_most if at_most else ratio >= at_least) else "MISSED"
    others = ", ".join(f"{name} {_figure(value)}" for name, value in (peers or {}).items())
    cells = work, f"{_figure(ours)} {unit}", others, f"{ratio:.3g}x" if peers else "", target, held
    print(f"| {' | '.join(cells)} |", flush=True)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
