"""The price list."""

import click

from spanlab.cli.options import config_option
from spanlab.cli.output import Output, output_options, say
from spanlab.config import home_folder, load_config


@click.command()
@click.option("--search", metavar="TEXT", default="", help="Only models whose provider:name holds all these words.")
@click.option("--refresh", is_flag=True, help="Fetch OpenRouter's live list, and keep it for an hour.")
@output_options()
@config_option
def prices(search: str, refresh: bool, output: Output) -> None:
    """List model prices, in US dollars for a million tokens. Only --refresh uses the network."""
    from spanlab.pricing.listing import list_prices
    from spanlab.reports.prices import write_prices

    cache = home_folder() / "openrouter-prices.json"
    found = list_prices(load_config().prices, cache, search=search, refresh=refresh, tell=output.say, warn=say)
    with output.open() as file:
        write_prices(file, found, output.format)
    if not found:
        output.say(f'No price matches {search!r}. To set one, add a [prices."MODEL"] table to spanlab.toml.')
    elif output.format == "table":
        varies = " A star marks rates that change with the input's length or the time of day."
        output.say("US dollars for a million tokens." + varies * any(row.varies for row in found))
