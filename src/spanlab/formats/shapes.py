"""Tells each JSON object's shape from its content, and hands it to that shape's reader."""

from collections.abc import Callable

from spanlab.formats import flat, jaeger, otlp_json, rows
from spanlab.formats.intake import Intake
from spanlab.formats.json_stream import Found, Unread
from spanlab.formats.loose import Fields
from spanlab.formats.problems import FormatError
from spanlab.formats.values import TOO_DEEP, items
from spanlab.model import Json

UNKNOWN_SHAPE = "not a span, a document of spans, or a row with a prompt"
_OTLP_KEYS = frozenset({*otlp_json.SPAN_KEYS, *otlp_json.LOG_KEYS, "resourceMetrics", "resource_metrics"})
_MOST_HELD, _LARGEST_HELD = 1000, 2**14


class ShapeReader:
    """Reads one file's objects.

    What is not telemetry means one thing in console output (the program's own text), another among rows (a row with no
    prompt) and another elsewhere (damage). So it is held until the first object of a known shape settles which.
    """

    def __init__(self, intake: Intake, report: Callable[[int, str], None], defaults: flat.Defaults) -> None:
        self.shape: str | None = None
        self.held: list[Found | Unread] = []
        self._not_held = 0
        self._intake = intake
        self._report = report
        self._defaults = defaults

    def read(self, item: Found | Unread) -> None:
        if isinstance(item, Unread):
            if item.telemetry:
                self._report(item.line, item.message)
            else:
                self._foreign(item)
            return
        try:
            known = self._object(item.value)
        except FormatError as error:
            known = True
            self._intake.rejected.append(str(error))
        except RecursionError:
            known = True
            self._intake.rejected.append(TOO_DEEP)
        self._report_rejected(item.line)
        if not known:
            self._foreign(item)

    def _object(self, given: dict[str, Json], wrapped: bool = False) -> bool:
        intake = self._intake
        if not _OTLP_KEYS.isdisjoint(given):
            self._settle("otlp")
            otlp_json.read_document(given, intake)
        elif flat.is_console(given):
            self._settle("console")
            self.shape = "console"
            if flat.is_console_log(given):
                intake.add([given], flat.read_console_log, intake)
            else:
                intake.add([given], flat.read_span, self._defaults, intake)
        elif self.shape == "console":
            return False
        elif jaeger.is_trace(given):
            self._settle("jaeger")
            jaeger.read_trace(given, intake)
        elif flat.is_span(fields := Fields(given)) and (fields.has("attributes") or not rows.is_row(fields)):
            self._settle("spans")
            intake.add([given], flat.read_span, self._defaults, intake)
        elif rows.is_row(fields):
            self._settle("rows")
            intake.add([given], rows.read_row, self._defaults, intake)
        else:
            return not wrapped and self._wrapper(given)
        return True

    def _wrapper(self, given: dict[str, Json]) -> bool:
        """Jaeger lists traces under `data`. Its newer API and Tempo's put OTLP under `result` and `trace`."""
        inner = next((given[key] for key in ("data", "spans", "result", "trace") if key in given), None)
        listed = inner if type(inner) is list else [inner]
        if not listed:
            return self.shape is not None
        if type(listed[0]) is not dict or not self._object(listed[0], wrapped=True):
            return False
        for member in items(listed[1:], "the list"):
            if not self._object(member, wrapped=True):
                self._intake.rejected.append(UNKNOWN_SHAPE)
        return True

    def _settle(self, shape: str) -> None:
        if self.shape is not None:
            return
        self.shape, held, self.held = shape, self.held, []
        for item in held:
            self._foreign(item)
        if self._not_held and shape != "console":
            self._report(held[-1].line, f"{self._not_held:,} more lines after this one hold no spans")

    def _foreign(self, item: Found | Unread) -> None:
        if self.shape is None:
            if len(self.held) < _MOST_HELD:
                is_large = isinstance(item, Found) and item.size > _LARGEST_HELD
                self.held.append(Unread(item.line, UNKNOWN_SHAPE) if is_large else item)
            else:
                self._not_held += 1
        elif self.shape == "rows" and isinstance(item, Found):
            self._intake.add([item.value], rows.read_row, self._defaults, self._intake)
            self._report_rejected(item.line)
        elif self.shape != "console" and (isinstance(item, Unread) or item.value):
            self._report(item.line, item.message if isinstance(item, Unread) else UNKNOWN_SHAPE)

    def _report_rejected(self, line: int) -> None:
        if rejected := self._intake.rejected:
            self._intake.rejected = []
            for message in rejected:
                self._report(line, message)
