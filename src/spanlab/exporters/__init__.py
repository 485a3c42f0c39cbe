"""Standard SpanExporters that store spans, write them to files, or turn them into datasets and workflows."""

from typing import TYPE_CHECKING

from spanlab._exports import lazy_exports

if TYPE_CHECKING:
    from spanlab.exporters.clickhouse import ClickHouseExporter
    from spanlab.exporters.dataset import DatasetExporter, to_dataset
    from spanlab.exporters.jsonl import JSONLExporter
    from spanlab.exporters.otlp import OTLPExporter
    from spanlab.exporters.sqlite import SQLiteExporter
    from spanlab.exporters.workflow import WorkflowExporter
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "spanlab.exporters.clickhouse": "ClickHouseExporter",
            "spanlab.exporters.dataset": "DatasetExporter to_dataset",
            "spanlab.exporters.jsonl": "JSONLExporter",
            "spanlab.exporters.otlp": "OTLPExporter",
            "spanlab.exporters.sqlite": "SQLiteExporter",
            "spanlab.exporters.workflow": "WorkflowExporter",
        },
    )

__all__ = [
    "ClickHouseExporter",
    "DatasetExporter",
    "JSONLExporter",
    "OTLPExporter",
    "SQLiteExporter",
    "WorkflowExporter",
    "to_dataset",
]
