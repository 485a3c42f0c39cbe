"""The files that `spanlab init` writes."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from spanlab.config import find_store, home_folder, is_url, load_config
from spanlab.config.files import config_in
from spanlab.files import replacing
from spanlab.llm.names import suggested_judge

_CONFIGURATION = """\
# The model that judges. It is sent the text that it scores.
{judge}

suites_path = "evals"
{store}
# Gates for `spanlab eval`. With none, low scores are reported but do not fail it.
# require_all_pass = true
# min_score = 0.8
# budget = "pass_rate>=95%,cost<=1"
"""

_SUITE = '''\
"""Run these with `spanlab eval`. Every file in this folder is searched for suites."""

from spanlab.evals import Suite, expect_completed


def answers(ctx) -> bool:
    """The model said something, or called a tool."""
    return bool(ctx.output.strip() or ctx.span.tool_calls)


# Each model call in the store. To have a model judge them too, import Judge and add Judge("helpfulness").
replies = Suite("replies", kind="llm", evaluators=[answers])

# Each trace in the store. expect_ordered, expect_tool_calls and expect_max_cost go here.
runs = Suite("runs", evaluators=[expect_completed()])

# A suite with a task runs your agent on its cases:
#
# from my_app import ask
# from spanlab.evals import case
#
# weather = Suite("weather", task=ask, repeat=3)
#
# @case(weather, input="Rain in Oslo?", criteria="Mentions Oslo's weather")
# def test_oslo(response: str) -> None:
#     assert "Oslo" in response
'''


def write_starter(folder: Path, judge: str | None, *, force: bool) -> Iterator[str]:
    """Writes what is missing, and tells what it did."""
    existing, store_before = config_in(folder), find_store()
    # A new spanlab.toml would hide the settings in pyproject.toml.
    if existing and not (force and existing.name == "spanlab.toml"):
        yield f"Kept {existing.name}" + (f". To name the judge, add judge = {_quoted(judge)} to it." if judge else "")
    else:
        existing = folder / "spanlab.toml"
        judge = judge or os.environ.get("SPANLAB_JUDGE") or suggested_judge()
        line = f"judge = {_quoted(judge)}" if judge else '# judge = "openai:gpt-6-luna"'
        with replacing(existing) as file:
            file.write(_CONFIGURATION.format(judge=line, store=_same_store(store_before, folder)))
        yield "Wrote spanlab.toml" + (f", with {judge} as the judge" if judge else ". Name a judge in it to use one.")
    config = load_config(existing)
    suites = config.resolve(config.suites_path)
    starter = suites if suites.suffix == ".py" else suites / "starter.py"
    if starter.exists() and not (force and starter != suites):
        yield f"Kept {os.path.relpath(starter, folder)}"
    else:
        with replacing(starter) as file:
            file.write(_SUITE)
        yield f"Wrote {os.path.relpath(starter, folder)}"
    if (store := find_store()) != store_before and is_url(store_before):
        yield f"This project's store is now {store}. To keep the server, give its URL as `store` in spanlab.toml."
    yield "Next, record some spans with `spanlab run -- python app.py`, and run `spanlab eval`."


def _same_store(location: str, folder: Path) -> str:
    """The new file makes its folder a project's root, which would move the store away from the spans so far."""
    path = Path(location)
    if os.environ.get("SPANLAB_STORE") or not path.is_file() or path == folder / ".spanlab" / "spans.db":
        return ""
    if path.parent == home_folder():
        name = f"~/.spanlab/{path.name}"
    else:
        name = (path.relative_to(folder, walk_up=True) if path.anchor == folder.anchor else path).as_posix()
    return (
        f"\n# Where the spans so far are. Without this line, the store is in .spanlab/ here.\nstore = {_quoted(name)}\n"
    )


def _quoted(text: str) -> str:
    """A JSON string is also a TOML one."""
    return json.dumps(text, ensure_ascii=False)
