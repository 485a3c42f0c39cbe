"""The memory and CPU that one spanlab command takes."""

import subprocess
import sys

# A child's peak starts from its parent's size, so the parent has to be a small process.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), usage.ru_utime + usage.ru_stime)
"""


def usage_of(*words, lines=(), env=None):
    """Peak megabytes and CPU seconds, with `lines` on standard input."""
    command = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "spanlab", *map(str, words)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env) as process:
        with process.stdin:
            process.stdin.writelines(lines)
        megabytes, seconds = map(float, process.stdout.read().split())
    return megabytes, seconds
