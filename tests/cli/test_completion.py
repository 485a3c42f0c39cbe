import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("tra", ["plain,traces", "plain,trace"]),
        ("spans -t llm,to", ["plain,llm,tool"]),
        ("test run suite.py --store sp", ["file,sp"]),
        ("import one.jsonl tw", ["file,tw"]),
        ("run -- python ap", ["file,ap"]),
        ("spans --name x", []),
    ],
)
def test_completion(line, offered):
    asked = {
        "_SPANLAB_COMPLETE": "bash_complete",
        "COMP_WORDS": f"spanlab {line}",
        "COMP_CWORD": str(len(line.split())),
    }
    done = subprocess.run([sys.executable, "-m", "spanlab"], env=os.environ | asked, capture_output=True, check=True)
    assert (done.stdout.decode().split(), done.stderr) == (offered, b"")
