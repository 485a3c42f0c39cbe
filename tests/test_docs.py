"""The manual's Python examples run, its links lead somewhere, and it names every command, option and key."""

import re
import shlex
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import click
import pytest

from spanlab.cli.app import app
from spanlab.config import Config
from tests.support.provider import Provider, Turn

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
MANUAL = "\n".join(PAGES.values())


def blocks(text, *languages):
    return re.findall(rf"^```(?:{'|'.join(languages)})\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def commands(group=app, words=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*words, name))
        else:
            yield " ".join((*words, name)), command


def test_every_command_option_and_key_is_documented():
    missing = [name for name, _ in commands() if f"`{name}`" not in PAGES[ROOT / "docs/commands.md"]]
    for name, command in commands():
        options = [max(option.opts, key=len) for option in command.params if isinstance(option, click.Option)]
        missing += [f"{name} {option}" for option in options if not re.search(rf"{option}(?![\w-])", MANUAL)]
    keys = [field.name for field in fields(Config) if field.name != "path"]
    assert missing + [key for key in keys if f"`{key}`" not in PAGES[ROOT / "docs/configuration.md"]] == []


def test_every_command_line_uses_options_that_exist():
    known = dict(commands())
    lines = [line for block in blocks(MANUAL, "sh", "console") for line in block.replace("\\\n", " ").splitlines()]
    used = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("spanlab ")]
    assert len(used) > 30
    for words in used:
        command = known.get(words[0]) or known[" ".join(words[:2])]
        own = words[: next((i for i, word in enumerate(words) if word in ("--", "|", "&&")), None)]
        options = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
        assert {word.partition("=")[0] for word in own if re.match(r"--?[a-z]", word)} <= options, words


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    def anchors(path):
        titles = re.findall(r"^#+ (.*)", PAGES[path], re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", text):
            path = (page.parent / target).resolve() if target else page
            assert path.exists(), (page.name, target)
            assert not anchor or anchor in anchors(path), (page.name, target, anchor)
    assert [path.name for path in ROOT.glob("docs/*.md") if f"docs/{path.name}" not in PAGES[ROOT / "README.md"]] == []


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if blocks(text, "python")], ids=lambda p: p.name)
def test_the_python_examples_run(page, project, monkeypatch):
    """A page's examples are one program, as they are to someone who reads down it."""
    with Provider(default=Turn('{"reason": "It is right.", "score": 9}')) as provider:
        program = "\n".join(blocks(PAGES[page], "python")).replace("http://127.0.0.1:4318", provider.url)
        (project / "page.py").write_text(program, encoding="utf-8")
        settings = {"OPENAI_BASE_URL": provider.url, "ANTHROPIC_BASE_URL": provider.url.removesuffix("/v1")}
        for name, value in (
            settings | {"OPENAI_API_KEY": "x", "ANTHROPIC_API_KEY": "x", "SPANLAB_JUDGE": "judge"}
        ).items():
            monkeypatch.setenv(name, value)
        done = subprocess.run([sys.executable, "page.py"], capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr
