"""Telling the runs that spanlab starts from the application's own traffic."""

from dataclasses import replace

from spanlab.exporters.dataset_rows import EXPERIMENT
from spanlab.store.selection import Selection


def without_experiments(selection: Selection) -> Selection:
    """A losing variant's answers must not become expected outputs, or move the application's pass rate."""
    asked_for = EXPERIMENT in (*selection.tags, *selection.also_tags)
    return selection if asked_for else replace(selection, exclude_tags=(*selection.exclude_tags, EXPERIMENT))
