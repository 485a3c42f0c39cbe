"""`nox` runs the tests. `nox --list` shows the other targets."""

import nox

nox.options.sessions = ["tests"]
nox.options.default_venv_backend = "uv|venv"
nox.options.reuse_venv = "yes"

BENCHMARKS = ["decorators", "clients", "receiver", "queries", "startup", "evaluation", "judging", "gateway", "verdicts"]
BENCHMARKS += ["pages", "cases", "sweep"]
LARGE_BENCHMARKS = ["queries:million", "sweep:million", "files", "clickhouse"]


def install(session, *requirements):
    session.install("-e", *requirements)
    # The tests start hundreds of programs, and without a bytecode cache each would compile its imports again.
    session.env["PYTHONDONTWRITEBYTECODE"] = ""


@nox.session
def tests(session):
    """The tests that need no key, server or outside file."""
    install(session, ".[test]")
    session.run("pytest", "-q", "-n", "auto", *session.posargs)


@nox.session
def checks(session):
    """ruff, mypy and the layers."""
    install(session, ".[test,lint,clickhouse]")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("lint-imports")
    session.run("mypy")


@nox.session
def integration(session):
    """The checks that need ../shared or a real component. They install what they need: run as root on Debian."""
    install(session, ".[integration]")
    session.run("pytest", "-q", "-n", "auto", "--dist", "loadscope", *session.posargs or ["tests/integration"])


@nox.session
def real_model(session):
    """Tracing, judging and the gateway against SmolLM2 under llama.cpp. Needs micromamba."""
    install(session, ".[integration]")
    session.run("pytest", "-q", "tests/real_model", *session.posargs)


@nox.session
@nox.parametrize(
    ("python", "pins"),
    [("3.14", ["opentelemetry-sdk==1.40.*", "pydantic==2.12.*"]), ("3.15", [])],
    ids=["oldest", "newest"],
)
def fit(session, pins):
    """The tests with the oldest Python, OpenTelemetry SDK and pydantic, and with the newest. 3.15 needs Rust."""
    install(session, ".[test]", *pins)
    session.run("pytest", "-q", "-n", "auto", *session.posargs)


@nox.session
def faults(session):
    """The fault campaign at full length. Run as root on Linux: it mounts a small disk."""
    install(session, ".[integration]")
    session.run("python", "-m", "benchmarks.faults")
    session.run("pytest", "-q", "-rs", "-n", "auto", "tests/faults", *session.posargs, env={"FULL_CAMPAIGN": "1"})


@nox.session
def fuzz(session):
    """Coverage-guided fuzzing of every parser. After `--`: the seconds for each, then the targets' names."""
    install(session, ".[test]", "atheris")
    session.run("python", "-m", "benchmarks.fuzz", *session.posargs)


@nox.session
def bench(session):
    """Every speed target beside its peer, or the benchmarks named after `--`. `large` adds those at a million spans."""
    install(session, ".[integration]")
    for name in BENCHMARKS + LARGE_BENCHMARKS if session.posargs == ["large"] else session.posargs or BENCHMARKS:
        module, *arguments = name.split(":")
        session.run("python", "-m", f"benchmarks.{module}", *arguments)
