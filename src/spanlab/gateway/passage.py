"""A model call as it passed through the gateway: bytes and times, to be read later, off the path of the call."""

from dataclasses import dataclass, field
from time import time_ns

from spanlab.wire import Api, Failure, Heard

TAGS_HEADER = "x-spanlab-tags"
CONVERSATION_HEADER = "x-spanlab-conversation"


@dataclass(slots=True)
class Passage:
    api: Api
    host: str
    port: int | None
    headers: dict[str, str] = field(repr=False)
    """The request's, credentials included. They are read here and go no further."""
    body: bytes = field(default=b"", repr=False)
    start_ns: int = field(default_factory=time_ns)
    end_ns: int = 0
    status: int | None = None
    heard: Heard = field(default_factory=Heard)
    stopped_by: Failure | None = None

    @property
    def size(self) -> int:
        return len(self.body) + self.heard.size
