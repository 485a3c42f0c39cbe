"""A spanlab command that listens, in a process of its own, as a user runs it."""

import os
import re
import subprocess
import sys


class Listening:
    def __init__(self, name, *options, **environment):
        command = [sys.executable, "-m", "spanlab", name, "--port", "0", *map(str, options)]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8", env=os.environ | environment)
        self.messages = self.process.stderr.readline()
        self.urls = [f"http://{address}" for address in re.findall(r"127\.0\.0\.1:\d+", self.messages)]
        if not self.urls:
            self.stop()
            raise RuntimeError(f"spanlab {name} did not start: {self.messages}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        """The exit code. Afterwards `messages` has all that it printed."""
        if not self.process.stderr.closed:
            self.process.terminate()
            self.messages += self.process.stderr.read()
            self.process.stderr.close()
        return self.process.wait()
