"""What a new user installs: a wheel or a git URL, away from the checkout, alone or beside agent frameworks."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.components import INSTALLER_ENVIRONMENT, ROOT


def uv(*words, **options):
    command = [sys.executable, "-m", "uv", "--quiet", *map(str, words)]
    done = subprocess.run(command, env=INSTALLER_ENVIRONMENT, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_install(source, tmp_path, project):
    if source == "wheel":
        uv("build", "--wheel", "--out-dir", tmp_path / "dist", ROOT)
    target = next((tmp_path / "dist").glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    programs = tmp_path / "env" / "bin"
    uv("venv", "--python", sys.executable, programs.parent)
    uv("pip", "install", "--python", programs / "python", target)
    packages = json.loads(uv("pip", "list", "--python", programs / "python", "--format", "json"))
    megabytes = sum(path.stat().st_size for path in programs.parent.glob("lib/**/*") if path.is_file()) / 1e6
    assert (len(packages) <= 66, megabytes < 130) == (True, True), (len(packages), megabytes)

    def spanlab(*words, **variables):
        environment = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"} | variables
        done = subprocess.run([programs / "spanlab", *words], env=environment, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    assert "with calculator is better than without" in spanlab("demo")
    spanlab("dashboard", "--store", ".spanlab/demo/spans.db", "--export", "page.html")
    assert "Belém" in (project / "page.html").read_text(encoding="utf-8")
    assert spanlab(_SPANLAB_COMPLETE="bash_complete", COMP_WORDS="spanlab spans --conv", COMP_CWORD="2").split() == [
        "plain,--conversation"
    ]


def test_it_resolves_beside_the_agent_frameworks_and_with_the_oldest_supported_libraries():
    frameworks = "pydantic-ai>=2.85", "langgraph>=1", "openai-agents>=0.6", "strands-agents>=1.70"
    for others in (frameworks, ("opentelemetry-sdk==1.40.*", "pydantic==2.12.*")):
        wanted = "\n".join([f"spanlab[anthropic] @ {ROOT.as_uri()}", *others])
        assert "opentelemetry-sdk==" in uv("pip", "compile", "--python", sys.executable, "-", input=wanted)
