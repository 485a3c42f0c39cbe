"""`spanlab run`."""

import click

from spanlab.cli.options import store_options
from spanlab.cli.output import say


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--no-content", is_flag=True, help="Record no prompts, replies, arguments or results.")
@click.option("-q", "--quiet", is_flag=True, help="Do not say where the spans go.")
@store_options
def run(command: tuple[str, ...], no_content: bool, quiet: bool) -> None:
    """Trace a Python program without editing it: spanlab run -- python app.py"""
    from spanlab.config import find_store, load_config
    from spanlab.exporters.policy import CONTENT_VARIABLE
    from spanlab.redaction import Redactor
    from spanlab.sdk.launching import RUN_VARIABLE, hand_over, resolved, startup_environment

    words, config = resolved(command), load_config()
    settled = {RUN_VARIABLE: "1", "SPANLAB_STORE": find_store(config=config)}
    if config.path:
        settled["SPANLAB_CONFIG"] = str(config.path)
    if no_content:
        settled[CONTENT_VARIABLE] = "false"
    if not quiet:
        say(f"spanlab: recording in {Redactor().text(settled['SPANLAB_STORE'])}. See it with `spanlab traces`.")
    hand_over(words, startup_environment() | settled)
