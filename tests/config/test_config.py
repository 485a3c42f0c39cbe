import os
from pathlib import Path

import pytest

from spanlab.config import Config, find_store, load_config
from spanlab.model import ConfigError, ModelPrice


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def test_each_source_of_configuration_gives_way_to_the_next(project, monkeypatch):
    below = project / "src" / "app"
    below.mkdir(parents=True)
    monkeypatch.chdir(below)
    write(project.parent / "spanlab.toml", 'judge = "above the git root"')
    write(below / "pyproject.toml", '[project]\ndependencies = ["spanlab"]')
    assert load_config() == Config()
    for path, text in [
        (Path.home() / ".spanlab" / "config.toml", 'judge = "personal"'),
        (project / "pyproject.toml", '[tool.spanlab]\njudge = "pyproject"'),
        (project / "spanlab.toml", 'judge = "root"'),
        (below / "spanlab.toml", 'judge = "here"'),
    ]:
        assert (write(path, text), text.split('"')[1]) == (load_config().path, load_config().judge)
    monkeypatch.setenv("SPANLAB_CONFIG", str(write(project / "a.toml", 'judge = "variable"')))
    assert (load_config().judge, load_config(project / "spanlab.toml").judge) == ("variable", "root")


def test_each_source_of_the_store_gives_way_to_the_next(project, monkeypatch):
    monkeypatch.chdir(project.parent)
    assert find_store() == str(Path.home() / ".spanlab" / "spans.db")
    (project / "src").mkdir()
    monkeypatch.chdir(project / "src")
    assert find_store() == str(project / ".spanlab" / "spans.db")
    write(project / "spanlab.toml", 'store = "data/runs.db"')
    assert find_store() == str(project / "data" / "runs.db")
    monkeypatch.setenv("SPANLAB_STORE", "clickhouse://host/db")
    assert (find_store(), find_store("x.db")) == ("clickhouse://host/db", str(project / "src" / "x.db"))


@pytest.mark.skipif(not hasattr(os, "geteuid"), reason="files have no numeric owner")
def test_another_users_folders_are_passed_over(project, monkeypatch):
    write(project / "spanlab.toml", 'store = "theirs.db"')
    monkeypatch.setattr(os, "geteuid", lambda: project.stat().st_uid + 1)
    assert find_store() == str(Path.home() / ".spanlab" / "spans.db")


def test_a_file_as_windows_saves_it(project):
    path = write(project / "spanlab.toml", '\ufeffMin-Score = 1\r\nredact = "x+"\r\n[prices.mine]\r\ninput = 2\r\n')
    assert load_config() == Config(path=path, min_score=1, redact=("x+",), prices={"mine": ModelPrice(2)})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('jugde = "x"', "unknown key 'jugde'. Did you mean 'judge'?"),
        ("min_score = 80", "min_score must be a number from 0 to 1, not 80"),
        ('capture_content = "no"', "must be true or false"),
        ('redact = ["("]', "not a regular expression"),
        ("prices.gpt-4.1 = {input = 1}", "the price of 'gpt-4' is not a table of numbers"),
        ("store = ", "line 1"),
    ],
)
def test_a_wrong_file_is_explained(project, cli, text, message):
    write(project / "spanlab.toml", text + "\n")
    with pytest.raises(ConfigError) as caught:
        load_config()
    assert message in str(caught.value)
    assert (cli("spans").exit_code, cli("spans").stderr) == (3, f"Error: {caught.value}\n")
