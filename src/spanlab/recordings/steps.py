"""A recording: the model calls and tool calls of one run, with what each was asked and what it answered."""

from collections.abc import Container
from dataclasses import dataclass, field

from spanlab.model import NO_USAGE, Json, Message, Prompt, Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class _Step:
    number: int
    exact: bool = False
    """spanlab saw the call itself. Otherwise a framework described it, and may have left things out."""
    inside: tuple[str, ...] = ()
    """The tools that it happened inside. It does not happen when one of them is answered from the recording."""
    error: str | None = None
    error_type: str | None = None

    @property
    def optional(self) -> bool:
        return False


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelStep(_Step):
    model: str | None = None
    prompt: Prompt = field(default_factory=Prompt)
    instructions: str | None = None
    """A second system text, which a framework sends before or after the prompt's own, depending on the API."""
    reply: Message | None = None
    finish_reason: str | None = None
    response_model: str | None = None
    usage: Usage = NO_USAGE
    status: int | None = None
    partial: bool = False
    one_try: bool = False
    """The failure of a single HTTP request. If the client tried again, that is a step of its own."""

    @property
    def title(self) -> str:
        return f"model {self.model}" if self.model else "model call"


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolStep(_Step):
    name: str
    arguments: Json = None
    result: Json = None

    @property
    def title(self) -> str:
        return f"tool {self.name}"

    @property
    def optional(self) -> bool:
        """A framework also records a failure when it refuses a model's arguments and never calls the function."""
        return self.error is not None and not self.exact


type Step = ModelStep | ToolStep


@dataclass(frozen=True, slots=True)
class Recording:
    steps: tuple[Step, ...]
    name: str | None = None
    trace_id: str | None = None
    ordered: bool = True
    """False when model calls ran side by side with other steps, so that no order can be asked of a replay."""

    def tool_steps(self, live: Container[str] = ()) -> list[ToolStep]:
        """The tool calls that happen when every tool but those in `live` is answered from the recording."""
        return [s for s in self.steps if isinstance(s, ToolStep) and all(outer in live for outer in s.inside)]
