"""Options that mean the same on every command."""

import functools
import os
from collections.abc import Callable, Collection
from typing import Any

import click

from spanlab.cli.missing_store import FILLING, noting_if_missing
from spanlab.store.selection import Selection

type Command = Callable[..., Any]
type Decorator = Callable[[Command], Command]


def stack(*decorators: Decorator) -> Decorator:
    """Several options as one decorator, listed in `--help` in the order given."""
    return lambda command: functools.reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


def _to_environment(variable: str) -> Callable[[click.Context, click.Parameter, str | None], None]:
    def hand_on(ctx: click.Context, _: click.Parameter, value: str | None) -> None:
        if not value:
            return
        before = os.environ.get(variable)
        os.environ[variable] = value if "://" in value else os.path.abspath(os.path.expanduser(value))  # noqa: PTH100, PTH111
        ctx.call_on_close(lambda: os.environ.update({variable: before}) if before else os.environ.pop(variable, None))
        if variable == "SPANLAB_STORE" and ctx.command.name not in FILLING:
            ctx.with_resource(noting_if_missing(os.environ[variable]))

    return hand_on


# These two set SPANLAB_STORE and SPANLAB_CONFIG, so `open_store()` and `load_config()` need no argument,
# and users' code and child processes that the command runs find the same store.
config_option = click.option(
    "--config",
    metavar="FILE",
    expose_value=False,
    callback=_to_environment("SPANLAB_CONFIG"),
    help="The configuration file.",
)
store_options = stack(
    click.option(
        "--store",
        metavar="PATH|URL",
        expose_value=False,
        callback=_to_environment("SPANLAB_STORE"),
        help="The store. By default .spanlab/spans.db in the project's root.",
    ),
    config_option,
)

_SELECTION: dict[str, Decorator] = {
    "kind": click.option(
        "-t", "--type", "kind", metavar="KIND", multiple=True, help="Only this kind: agent, operation, tool, llm, ..."
    ),
    "name": click.option("--name", help="Only spans or steps of this name."),
    "model": click.option("--model", help="Only calls to this model."),
    "tags": click.option("--tags", metavar="A,B", multiple=True, help="Only spans with one of these tags."),
    "exclude_tags": click.option("--exclude-tags", metavar="A,B", multiple=True, help="Leave out these tags."),
    "since": click.option("--since", metavar="WHEN", help="From this age (24h, 7d) or time (2027-01-31, UTC)."),
    "until": click.option("--until", metavar="WHEN", help="Before this age or time."),
    "errors": click.option("--errors", is_flag=True, help="Only spans that failed."),
    "search": click.option("--search", metavar="TEXT", help="Only spans that hold all these words; word* is a prefix."),
    "conversation": click.option("--conversation", metavar="ID", help="Only this conversation."),
    "judges": click.option("--judge-traces", "judges", is_flag=True, help="Include a judge's own calls and replays."),
}


def selection_options(without: Collection[str] = ()) -> Decorator:
    """The selection options, which reach the command as one `selection` argument."""
    names = [name for name in _SELECTION if name not in without]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_selection(*args: Any, **options: Any) -> Any:
            filters = {name: options.pop(name) for name in names}
            joined: Any = {name: ",".join(v) if isinstance(v, tuple) else v for name, v in filters.items()}
            return command(*args, selection=Selection.of(**joined), **options)

        return stack(*(_SELECTION[name] for name in names))(with_selection)

    return decorate


def limit_option(default: int = 20) -> Decorator:
    """`limit` reaches the command as None when the user asks for all."""
    return click.option(
        "-l",
        "--limit",
        type=click.IntRange(min=0),
        default=default,
        show_default=True,
        metavar="N",
        callback=lambda _ctx, _parameter, value: value or None,
        help="How many to take; 0 for all.",
    )
