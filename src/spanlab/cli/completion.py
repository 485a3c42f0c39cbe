"""Shell completion for the values that click sees as plain text. Each one's metavar says what it takes."""

import re

import click
from click.shell_completion import CompletionItem

from spanlab.model import KINDS


class _Completed(click.types.StringParamType):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        if param.metavar == "KIND":
            chosen, comma, begun = incomplete.lower().rpartition(",")
            return [CompletionItem(chosen + comma + kind) for kind in KINDS if kind.startswith(begun)]
        takes_files = re.search("FILE|PATH", param.metavar or "") or param.name == "command"
        return [CompletionItem(incomplete, type="file")] if takes_files else []


def add_completions(command: click.Command) -> None:
    for parameter in command.params:
        if parameter.type in (click.STRING, click.UNPROCESSED):
            parameter.type = _Completed()
    for inner in command.commands.values() if isinstance(command, click.Group) else ():
        add_completions(inner)
