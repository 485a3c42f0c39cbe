"""Rows as pydantic-evals objects. Importing this module imports pydantic-evals, which is slow."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from pydantic_evals import Dataset

from spanlab.exporters.dataset_files import dataset_format, write_yaml
from spanlab.exporters.dataset_rows import DatasetRow
from spanlab.files import replacing


class TraceDataset(Dataset[Any, Any, Any]):
    """An ordinary Dataset that writes the same YAML document faster."""

    def to_file(self, path: Path | str, fmt: Literal["yaml", "json"] | None = None, *args: Any, **options: Any) -> None:
        path = Path(path)
        if (fmt or dataset_format(path)) == "json":
            super().to_file(path, fmt, *args, **options)
            return
        document = self.model_dump(mode="json", by_alias=True, context={"use_short_form": True})
        # Saving no cases writes the schema file, and the comment that points editors to it.
        Dataset.to_file(self.model_copy(update={"cases": []}), path, fmt, *args, **options)
        first_line = path.read_text(encoding="utf-8").partition("\n")[0]
        with replacing(path) as file:
            file.write(f"{first_line}\n" if first_line.startswith("#") else "")
            write_yaml(document, file)


def build_dataset(rows: Iterable[DatasetRow], name: str) -> TraceDataset:
    return TraceDataset.from_dict({"name": name, "cases": [row.as_case() for row in rows]})
