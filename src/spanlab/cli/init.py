"""`spanlab init`."""

from pathlib import Path

import click

from spanlab.cli.output import say


@click.command("init")
@click.option("--judge", metavar="MODEL", help="The model that judges. By default a small one whose key is set.")
@click.option("--force", is_flag=True, help="Replace the files if they exist.")
def init(judge: str | None, force: bool) -> None:
    """Write a configuration and a starter suite in this folder."""
    from spanlab.evals.suites.starter import write_starter

    for line in write_starter(Path.cwd(), judge, force=force):
        say(line)
