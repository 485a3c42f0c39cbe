"""The options of every command that runs a server."""

import functools
from typing import Any

import click

from spanlab.cli.options import Command, Decorator, stack
from spanlab.web.access import TOKEN_VARIABLE, Access


def listening_options(default_port: int) -> Decorator:
    """They reach the command as `port` and one `access` argument."""
    options = stack(
        click.option(
            "--port",
            type=click.IntRange(0, 65535),
            default=default_port,
            show_default=True,
            metavar="N",
            help="The port to listen on; 0 for any free one.",
        ),
        click.option(
            "--host", default="127.0.0.1", show_default=True, help="The address. Any but loopback needs a token."
        ),
        click.option("--token", envvar=TOKEN_VARIABLE, show_envvar=True, help="Require this token of every client."),
        click.option("--allow-host", metavar="NAME", multiple=True, help="Also answer to this host name."),
    )

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_access(*args: Any, host: str, token: str | None, allow_host: tuple[str, ...], **rest: Any) -> Any:
            return command(*args, access=Access(host.strip("[]"), (token or "").strip() or None, allow_host), **rest)

        return options(with_access)

    return decorate
