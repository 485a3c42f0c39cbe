"""The `demo` command."""

import sys
from pathlib import Path

import click

from spanlab.config import Config, default_folder, find_store, is_url, private_folder
from spanlab.model import UsageError
from spanlab.store import open_store


@click.command()
@click.option("--model", metavar="MODEL", help="Call this real model, as the agent and as the judge: about 150 calls.")
@click.option("--store", "given", metavar="PATH", help="An empty store to fill, in place of .spanlab/demo/spans.db.")
def demo(model: str | None, given: str | None) -> None:
    """Trace, score and compare a sample agent. Offline unless given --model, and never in your own store."""
    from spanlab.demo.agent import TAG
    from spanlab.demo.tour import give_tour

    location = find_store(given or default_folder() / "demo" / "spans.db")
    if is_url(location):
        raise UsageError("The demo keeps to a file of its own. Give --store a path.")
    with open_store(location, config=Config()) as store:
        if store.count_traces(exclude_tags=[TAG]):
            raise UsageError(f"{store} holds traces of your own. Give the demo an empty store with --store.")
        store.clear(everything=not given)
        dataset = Path(location).with_name(f"{Path(location).stem}-demo.yaml" if given else "travel.yaml")
        private_folder(dataset.parent)
        give_tour(sys.stdout, store, dataset, model)
