"""The command group. A command's module is imported only when that command runs."""

import atexit
import gc
import io
import sys
from importlib import import_module
from typing import Any, NoReturn

import click

SECTIONS: dict[str, list[tuple[str, str, str]]] = {
    "Look": [
        ("demo", "demo:demo", "Trace, score and compare a sample agent."),
        ("run", "run:run", "Trace a Python program without editing it."),
        ("spans", "look:spans", "List spans, newest first."),
        ("span", "look:span", "Show one span in full."),
        ("traces", "look:traces", "List traces, newest first."),
        ("trace", "look:trace", "Show one trace as a tree."),
        ("diff", "diff:diff", "Align two traces and show where they differ."),
        ("count", "look:count", "Print the number of spans."),
        ("metrics", "look:metrics", "Total the calls, tokens and cost."),
        ("prices", "prices:prices", "List model prices."),
        ("dashboard", "dashboard:dashboard", "Browse the store, or export it as one page."),
        ("triage", "triage:triage", "Show what failing runs have in common."),
        ("doctor", "doctor:doctor", "Explain why no spans appear."),
    ],
    "Move": [
        ("import", "importing:import_files", "Read trace files into the store."),
        ("export", "export:export", "Send spans to a file, the console or a collector."),
        ("serve", "serve:serve", "Receive OTLP into the store."),
        ("gateway", "gateway:gateway", "Trace any program's model calls through a proxy."),
        ("dataset", "dataset:dataset", "Turn spans into a pydantic-evals dataset."),
        ("copy", "copy:copy", "Copy everything from one store to another."),
        ("prune", "delete:prune", "Delete old traces."),
        ("clear", "delete:clear", "Delete every span."),
    ],
    "Evaluate": [
        ("init", "init:init", "Write a configuration and a starter suite."),
        ("judge", "judge:judge", "Have a model score recent spans."),
        ("eval", "evaluate:evaluate", "Run the suites in evals/."),
        ("test", "test:test", "Run one file's suites and cases."),
        ("evals", "history:evals", "Show past runs and their scores."),
        ("label", "labels:label", "Record people's verdicts."),
        ("calibrate", "labels:calibrate", "Measure a judge against people's verdicts."),
        ("compare", "compare:compare", "Find out which model, function or agent is better."),
        ("ab", "compare:ab", "Compare two models on one prompt."),
        ("replay", "replay:replay", "Run a recorded call or file again."),
        ("pin", "pin:pin", "Turn a trace into an offline regression test."),
    ],
}
_HOMES = {name: home for commands in SECTIONS.values() for name, home, _ in commands}


class App(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_HOMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _HOMES:
            return None
        module, attribute = _HOMES[cmd_name].split(":")
        command: click.Command = getattr(import_module(f"spanlab.cli.{module}"), attribute)
        if ctx and ctx.resilient_parsing:
            from spanlab.cli.completion import add_completions

            add_completions(command)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _HOMES and not ctx.resilient_parsing:
            from difflib import get_close_matches

            hint = "".join(f" Did you mean {name!r}?" for name in get_close_matches(args[0], _HOMES, n=1))
            raise click.UsageError(f"No such command {args[0]!r}.{hint}", ctx)
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(9), summary) for name, _, summary in commands])

    def invoke(self, ctx: click.Context) -> Any:
        """Every failure that a user can act on ends as one line and its exit code."""
        from spanlab.model import SpanlabError

        try:
            return super().invoke(ctx)
        except click.exceptions.NoArgsIsHelpError:
            raise
        except click.UsageError as error:
            _fail(ctx, f"{error.format_message()} See `{(error.ctx or ctx).command_path} --help`.", error.exit_code)
        except SpanlabError as error:
            _fail(ctx, str(error), error.exit_code)
        except BrokenPipeError:
            raise
        except OSError as error:
            _fail(ctx, f"{error.filename}: {error.strerror}." if error.filename else error.strerror or str(error), 1)
        except UnicodeEncodeError as error:
            if error.reason != "surrogates not allowed":
                raise
            _fail(ctx, f"{error.object[:80]!a} is not valid text. Check the terminal's encoding.", 2)


def _fail(ctx: click.Context, message: str, code: int) -> NoReturn:
    """A message may quote a cell or an argument that holds a key, and CI keeps its logs."""
    from spanlab.cli.output import say
    from spanlab.redaction import Redactor

    say(f"Error: {Redactor().text(message)}")
    ctx.exit(code)


@click.group("spanlab", cls=App, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="spanlab", message="spanlab %(version)s")
def app() -> None:
    """Trace AI agents, turn traces into regression tests, and find out whether a change helped.

    Start with `spanlab demo`.
    """


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    # At exit the interpreter searches every imported object for cycles, which is a tenth of a short command.
    # The commands that run users' code keep that, since it closes the files that the code left open.
    if not any(sys.argv[1:2] == [name] for name, _, _ in SECTIONS["Evaluate"]):
        atexit.register(gc.freeze)
    app(prog_name="spanlab")
