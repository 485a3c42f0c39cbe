"""Spans to and from OTLP, the OpenTelemetry SDK's objects, and other tools' files."""

from typing import TYPE_CHECKING

from spanlab._exports import lazy_exports

if TYPE_CHECKING:
    from spanlab.formats.files import Source, read_batches
    from spanlab.formats.otlp_json_writer import to_otlp_json, to_otlp_lines
    from spanlab.formats.problems import Problem
    from spanlab.formats.sdk import from_sdk, to_sdk
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "spanlab.formats.files": "Source read_batches",
            "spanlab.formats.otlp_json_writer": "to_otlp_json to_otlp_lines",
            "spanlab.formats.problems": "Problem",
            "spanlab.formats.sdk": "from_sdk to_sdk",
        },
    )

__all__ = ["Problem", "Source", "from_sdk", "read_batches", "to_otlp_json", "to_otlp_lines", "to_sdk"]
