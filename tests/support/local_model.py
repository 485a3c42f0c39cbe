"""A real model on this machine: SmolLM2-135M-Instruct behind llama.cpp's server, at 127.0.0.1.

The first use downloads about 270 MB of weights and a build of llama.cpp into `.components/`. The model speaks Chat
Completions, Responses and Messages. It is small enough to test plumbing, and too small to test judgement.
"""

import json
import os
import subprocess
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.components import COMPONENTS, conda_program, free_port, python_with

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
NAME = "smollm2"
_HERE = Path(__file__).parent
_WEIGHTS = COMPONENTS / "smollm2" / "model.gguf"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class LocalModel:
    root: str
    """The base URL for Anthropic's client."""
    name: str = NAME

    @property
    def url(self):
        """The base URL for OpenAI's client."""
        return f"{self.root}/v1"

    @property
    def environment(self):
        return {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": "none"}

    def openai(self, **options):
        from openai import OpenAI

        return OpenAI(**{"base_url": self.url, "api_key": "none", "max_retries": 0, **options})

    def anthropic(self, **options):
        from anthropic import Anthropic

        return Anthropic(**{"base_url": self.root, "api_key": "none", "max_retries": 0, **options})

    def prompt_tokens(self, messages):
        """The length of these Chat messages by the server's own template and tokenizer."""
        prompt = self.ask("/apply-template", {"messages": messages})["prompt"]
        return len(self.ask("/tokenize", {"content": prompt, "add_special": True, "parse_special": True})["tokens"])

    def tokens_written(self):
        """The server's own count of the tokens that it has generated since it started."""
        with _DIRECT.open(f"{self.root}/metrics", timeout=60) as reply:
            lines = reply.read().decode().splitlines()
        return next(int(float(line.split()[1])) for line in lines if line.startswith("llamacpp:tokens_predicted_total"))

    def ask(self, path, body=None):
        request = urllib.request.Request(
            self.root + path, body and json.dumps(body).encode(), {"content-type": "application/json"}
        )
        with _DIRECT.open(request, timeout=60) as reply:
            return json.load(reply)


def weights():
    if not _WEIGHTS.exists():
        python = python_with("gguf", "gguf", "huggingface_hub", "ml_dtypes", "safetensors", spanlab=False)
        _WEIGHTS.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_WEIGHTS.parent) as scratch:
            made = Path(scratch) / _WEIGHTS.name
            environment = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
            subprocess.run([python, _HERE / "smollm_gguf.py", REPOSITORY, made], env=environment, check=True)
            made.replace(_WEIGHTS)
    return _WEIGHTS


@contextmanager
def running_model():
    """Tool calls work when the history already holds one worked call."""
    server, port = conda_program("llama.cpp=*=cpu*", "llama-server"), free_port()
    command = [server, "--model", weights(), "--alias", NAME, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--offline", "--no-ui", "--metrics", "--ctx-size", "4096", "--threads", "1"]
    command += ["--chat-template-file", _HERE / "smollm_tools.jinja"]
    model = LocalModel(f"http://127.0.0.1:{port}")
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            deadline = time.monotonic() + 120
            while not _is_ready(model):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"llama-server did not start:\n{log.read().decode(errors='replace')[-3000:]}")
                time.sleep(0.1)
            yield model
        finally:
            process.kill()


def _is_ready(model):
    try:
        return model.ask("/health")["status"] == "ok"
    except OSError:
        return False
