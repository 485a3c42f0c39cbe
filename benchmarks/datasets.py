"""Writing and loading a dataset of 10,000 cases, beside pydantic-evals' own methods."""

import sys
from typing import Any

from pydantic_evals import Dataset

import spanlab
from benchmarks.harness import alternate, report, scratch, seconds
from spanlab.evals import load_dataset
from spanlab.model import Batch
from spanlab.store import to_spans
from tests.support.spans import llm

Plain = Dataset[Any, Any, Any]


def main(cases=10_000, rounds=1):
    calls = [llm(f"c{n}", f"Where is order {n}? " * 4, f"Order {n} has left.\n" * 8, trace=n) for n in range(cases)]
    dataset = spanlab.to_dataset(to_spans(Batch(calls)))
    with scratch() as (folder, _):
        path = folder / "cases.yaml"
        for work, ours, theirs in (
            ("Write", lambda: dataset.to_file(path), lambda: Plain.to_file(dataset, path)),
            ("Load", lambda: load_dataset(path), lambda: Plain.from_file(path)),
        ):
            took = alternate({"ours": lambda f=ours: seconds(f), "theirs": lambda f=theirs: seconds(f)}, rounds)
            report(f"{work} {cases:,} cases as YAML", "s", took["ours"], {"pydantic-evals": took["theirs"]})


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
