"""A file larger than the memory that `import` and `export` may use. benchmarks/receiver.py goes to a million spans."""

import pytest

from spanlab.formats import to_otlp_json
from spanlab.model import Batch
from tests.support.telemetry import numbered
from tests.support.usage import usage_of

SPANS, MAX_MEGABYTES = 20_000, 300


@pytest.mark.parametrize("one_document", [False, True])
def test_memory_stays_flat(cli, project, one_document):
    with (project / "large.json").open("wb") as file:
        for first in range(1, SPANS, 200):
            line = to_otlp_json(Batch(numbered(200, size=16_000, first=first)))
            opening, marker, spans = line.removesuffix(b"]}]}]}").partition(b'"spans":[')
            file.write((opening + marker if first == 1 else b",") + spans if one_document else line + b"\n")
        file.write(b"]}]}]}" if one_document else b"")
        assert file.tell() > MAX_MEGABYTES * 1e6
    assert usage_of("import", "large.json")[0] < MAX_MEGABYTES
    (project / "large.json").unlink()
    assert cli("count").stdout == f"{SPANS}\n"
    assert usage_of("export")[0] < MAX_MEGABYTES
