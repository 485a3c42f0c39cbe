"""`spanlab gateway`."""

from pathlib import Path

import click

from spanlab.cli.listening import listening_options
from spanlab.cli.options import store_options
from spanlab.cli.output import say
from spanlab.model import UsageError
from spanlab.reports.text import counted
from spanlab.web.access import Access


@click.command()
@click.option("--upstream", metavar="NAME|URL", help="openrouter (the default), openai, anthropic, or a base URL.")
@click.option("--replay", "recording", metavar="FILE", type=Path, help="Answer from this recording, with no upstream.")
@click.option("--ignore", metavar="REGEX", multiple=True, help="With --replay: text that may differ, such as dates.")
@listening_options(default_port=9090)
@store_options
def gateway(upstream: str | None, recording: Path | None, ignore: tuple[str, ...], access: Access, port: int) -> None:
    """Trace any program's model calls: point its base URL here, and keep its own key."""
    if recording and upstream:
        raise UsageError("--replay has no upstream. Leave out --upstream.")
    if ignore and not recording:
        raise UsageError("--ignore needs --replay.")
    from spanlab.gateway import Upstream, forward, replay
    from spanlab.store import open_store

    def announce(url: str) -> None:
        doing = f"replaying {recording}" if recording else f"forwarding to {target.base}"
        say(f"The gateway is at {url}, {doing}")
        say(f"Point clients here with OPENAI_BASE_URL={url}/v1 or ANTHROPIC_BASE_URL={url}. Ctrl-C stops.")

    if recording:
        answered = replay(recording, ignore, access, port, on_ready=announce, on_problem=say)
        say(f"Answered {counted(answered, 'model call')}, all as recorded.")
    else:
        target = Upstream.of(upstream or "openrouter")
        with open_store() as store:
            recorded = forward(target, store, access, port, on_ready=announce, on_problem=say)
        say(f"Recorded {counted(recorded, 'model call')}.")
