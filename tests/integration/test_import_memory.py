"""A file larger than the memory that `import` and `export` may use. benchmarks/receiver.py goes to a million spans."""

import os
import subprocess
import sys

import pytest

from spanlab.formats import to_otlp_json
from spanlab.model import Batch
from tests.support.telemetry import numbered

SPANS, MAX_MEGABYTES = 60_000, 300


def peak_megabytes(*words):
    process = subprocess.Popen([sys.executable, "-m", "spanlab", *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 0
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


@pytest.mark.parametrize("one_document", [False, True])
def test_memory_stays_flat(cli, project, one_document):
    with (project / "large.json").open("wb") as file:
        for first in range(1, SPANS, 200):
            line = to_otlp_json(Batch(numbered(200, size=6000, first=first)))
            opening, marker, spans = line.removesuffix(b"]}]}]}").partition(b'"spans":[')
            file.write((opening + marker if first == 1 else b",") + spans if one_document else line + b"\n")
        file.write(b"]}]}]}" if one_document else b"")
        assert file.tell() > MAX_MEGABYTES * 1e6
    assert peak_megabytes("import", "large.json") < MAX_MEGABYTES
    (project / "large.json").unlink()
    assert cli("count").stdout == f"{SPANS}\n"
    assert peak_megabytes("export") < MAX_MEGABYTES
