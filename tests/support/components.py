"""Real components for the integration tests and the benchmarks. Each is installed once, into .components/."""

import hashlib
import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
COMPONENTS = Path(os.environ.get("COMPONENTS_FOLDER") or ROOT / ".components")
# Tests move HOME, and installers need the real one for their settings and caches.
INSTALLER_ENVIRONMENT = dict(os.environ)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def _run(*command, cwd=None):
    environment = INSTALLER_ENVIRONMENT | {"DEBIAN_FRONTEND": "noninteractive"}
    done = subprocess.run(
        [str(word) for word in command], cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, f"{command} failed:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"


@contextmanager
def _installing(name, *recipe):
    """Gives the component's folder, and whether it still has to be installed there."""
    COMPONENTS.mkdir(parents=True, exist_ok=True)
    folder, marker = COMPONENTS / name, COMPONENTS / f"{name}.installed"
    wanted = hashlib.sha256(repr(recipe).encode()).hexdigest()
    with FileLock(COMPONENTS / f"{name}.lock"):
        missing = not marker.exists() or marker.read_text() != wanted
        if missing:
            shutil.rmtree(folder, ignore_errors=True)
        yield folder, missing
        marker.write_text(wanted)


def conda_program(package_spec, program):
    with _installing(f"conda-{program}", package_spec) as (folder, missing):
        if missing:
            _run("micromamba", "create", "-y", "-q", "-p", folder, "-c", "conda-forge", package_spec)
    return folder / "bin" / program


def debian_program(package, program):
    search = os.pathsep.join([INSTALLER_ENVIRONMENT["PATH"], "/usr/sbin"])
    with _installing("debian"):
        if not shutil.which(program, path=search):
            _run("apt-get", "update", "-q")
            _run("apt-get", "install", "-y", "-q", "-o", "DPkg::Lock::Timeout=300", "--no-install-recommends", package)
    return Path(shutil.which(program, path=search))


def npm_folder(name, *packages):
    with _installing(f"npm-{name}", *packages) as (folder, missing):
        if missing:
            folder.mkdir()
            (folder / "package.json").write_text("{}")
            _run("npm", "install", "--no-audit", "--no-fund", "--no-package-lock", *packages, cwd=folder)
    return folder


def python_with(name, *requirements, spanlab=True):
    """The interpreter of an environment that has these packages, and this checkout unless `spanlab` is false."""
    python = Path("Scripts/python.exe" if os.name == "nt" else "bin/python")
    with _installing(f"python-{name}", *requirements, spanlab and str(ROOT)) as (folder, missing):
        if missing:
            uv = sys.executable, "-m", "uv"
            _run(*uv, "venv", "-q", "--python", sys.executable, folder)
            ours = ("-e", ROOT) if spanlab else ()
            _run(*uv, "pip", "install", "-q", "--python", folder / python, *ours, *requirements)
    return folder / python
