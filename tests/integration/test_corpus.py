"""The recorded frameworks and other people's trace files, through the command line."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from tests.support.components import SHARED

PUBLIC = {
    "jaeger-download.json": (96, 2, 3776, 130),
    "tempo-export.json": (86, 2, 4648, 129),
    "otlp-array-base64-ids.json": (18, 1, 629, 19),
    "otlp-several-documents.txt": (4, 0, None, None),
    "otlp-spec-example.json": (1, 0, None, None),
    "one-span-a-line.jsonl": (3, 2, None, None),
}


@pytest.mark.parametrize("folders", ["[a-n]*", "openinference*", "o[!p]*|openl*", "[!a-o]*"])
def test_every_fact_of_every_recording_is_right(folders):
    command = shlex.join([sys.executable, "-m", "spanlab"])
    check = [sys.executable, SHARED / "tools" / "check_corpus.py", "--command", command, *folders.split("|")]
    done = subprocess.run(check, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"; (\d+) of \1 facts right", done.stdout), done.stdout


@pytest.mark.parametrize(("file", "expected"), PUBLIC.items())
def test_public_files_give_their_published_counts(cli, file, expected):
    assert cli("import", SHARED / "public" / "traces" / file).exit_code == 0
    totals = json.loads(cli("metrics", "--format", "json").stdout)
    assert tuple(totals[name] for name in ("spans", "model_calls", "input_tokens", "output_tokens")) == expected
