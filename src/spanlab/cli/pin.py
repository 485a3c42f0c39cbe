"""`spanlab pin`."""

from pathlib import Path

import click

from spanlab.cli.options import store_options
from spanlab.cli.output import say
from spanlab.reports.text import counted


@click.command()
@click.argument("trace_id", metavar="TRACE")
@click.option("--call", required=True, metavar="MODULE:FUNCTION", help="The function that runs the agent.")
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The test file.")
@click.option("--input", "given", metavar="TEXT|JSON", help="The function's input, when the trace does not show it.")
@click.option("--live-tools", is_flag=True, help="Let the test run the tools that are not marked @spanlab.tool.")
@click.option("--ignore", metavar="PATTERN", multiple=True, help="A regular expression for values that may differ.")
@click.option("--force", is_flag=True, help="Replace the test and its recording.")
@store_options
def pin(
    trace_id: str, call: str, output: Path, given: str | None, live_tools: bool, ignore: tuple[str, ...], force: bool
) -> None:
    """Write a recording of a trace, and a pytest file that replays it with no key, cost or side effect."""
    from spanlab.experiments.pin import pin as write_test
    from spanlab.store import open_store

    with open_store() as store:
        trace = store.trace(trace_id)
    pinned = write_test(trace, call, output, input=given, live_tools=live_tools, ignore=ignore, force=force)
    say(f"Wrote {pinned.test_path} and {pinned.recording_path} ({counted(len(pinned.recording.steps), 'step')}).")
    if pinned.live_tools:
        say(f"These tools run for real in the test: {', '.join(pinned.live_tools)}.")
    if gaps := [gap for gap in trace.gaps if gap != "unknown usage"]:
        say(f"The trace has gaps ({', '.join(gaps)}), so the test may ask for steps that were not recorded.")
    say(f"Run it with: pytest {pinned.test_path}")
