"""Real processes, under the limits that a test sets."""

import os
import subprocess
import sys
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import pytest
from click.testing import CliRunner

from spanlab.cli.app import app

ROOT = Path(__file__).resolve().parents[2]
FULL = bool(os.environ.get("FULL_CAMPAIGN"))
PATIENCE_SECONDS = 300

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs util-linux's prlimit and setpriv")


def cases(names, *quick):
    """All of the names in the full campaign, and otherwise those in `quick`."""
    assert set(quick) <= set(names)
    return list(names if FULL else quick)


def pairs(firsts, seconds, *quick):
    return cases(list(product(firsts, seconds)), *quick)


def full_only(test):
    test.__test__ = FULL
    return test


def bound_by_permissions():
    """Words to put before a command. Root loses the capabilities that let it write anywhere."""
    return ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


@dataclass(frozen=True)
class Done:
    code: int
    out: str
    err: str

    @property
    def complaint(self):
        """The one line that explains a failure."""
        assert "Traceback" not in self.err, self.err
        errors = [line for line in self.err.splitlines() if line.startswith("Error: ")]
        assert (self.code > 0, len(errors), self.err.splitlines()[-1:]) == (True, 1, errors), self.err
        return errors[0]


def python(*words, before=(), **environment):
    """A process that outlasts all patience is killed, and fails the test."""
    command = [*before, sys.executable, *map(str, words)]
    options = {"stdin": subprocess.DEVNULL, "env": os.environ | environment, "timeout": PATIENCE_SECONDS}
    done = subprocess.run(command, capture_output=True, check=False, **options)
    return Done(done.returncode, done.stdout.decode(), done.stderr.decode())


def spanlab(*words, **options):
    return python("-m", "spanlab", *words, **options)


def in_this_process(*words):
    """Stands in for `spanlab` where the quick form cannot pay for fifty processes. Escapes pass, as to a terminal."""
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False, color=True)
    return Done(result.exit_code, result.stdout_bytes.decode(), result.stderr_bytes.decode())
