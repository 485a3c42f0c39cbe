"""Where the readers put what they read."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

from spanlab.formats.problems import FormatError
from spanlab.model import Batch, LogRecord, RawSpan

_MOST_REJECTED = 10_000


class Intake:
    """The good records of a request or a stretch of a file, and the reasons for leaving out the others."""

    def __init__(self) -> None:
        self.spans: list[RawSpan] = []
        self.logs: list[LogRecord] = []
        self.rejected: list[str] = []
        self.unlinked_logs = 0
        """Log records that name no span. They are valid, but a store of spans has no place for them."""
        self._shared: dict[Hashable, Any] = {}

    def add[Record](
        self, records: Iterable[Record], read: Callable[..., RawSpan | LogRecord | None], *context: Any
    ) -> None:
        """One bad record does not cost its neighbours. `read` gives None for a log record that names no span."""
        for record in records:
            try:
                found = read(record, *context)
            except FormatError as error:
                self.rejected.append(str(error))
                if len(self.rejected) > _MOST_REJECTED:
                    raise FormatError(f"more than {_MOST_REJECTED:,} bad records together: {error}") from None
                continue
            if isinstance(found, RawSpan):
                self.spans.append(found)
            elif found is None:
                self.unlinked_logs += 1
            else:
                self.logs.append(found)

    def shared[T](self, value: T) -> T:
        """One object for equal resources or scopes. The key is the `repr`, because `1 == 1.0 == True`."""
        found: T = self._shared.setdefault(repr(value), value)
        return found

    def take(self) -> Batch:
        batch = Batch(self.spans, self.logs)
        self.spans, self.logs, self._shared = [], [], {}
        return batch
