"""What is said to a model and what it says back, whatever the provider or framework."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from spanlab.model.values import Json


@dataclass(frozen=True, slots=True)
class Text:
    text: str


@dataclass(frozen=True, slots=True)
class Reasoning:
    text: str
    signature: str | None = None


@dataclass(frozen=True, slots=True)
class ToolCall:
    """`arguments` is an object, unless the model wrote something that is not JSON; then it is that text."""

    id: str | None
    name: str
    arguments: Json


@dataclass(frozen=True, slots=True)
class ToolResult:
    id: str | None
    result: Json
    name: str | None = None


@dataclass(frozen=True, slots=True)
class Media:
    """An image, a sound or a file: inline as base64 `data`, or at a `uri`."""

    modality: str
    mime_type: str | None = None
    data: str | None = None
    uri: str | None = None


@dataclass(frozen=True, slots=True)
class OtherPart:
    """A part of a type that we do not model, kept as it was recorded."""

    type: str
    value: Json


type Part = Text | Reasoning | ToolCall | ToolResult | Media | OtherPart


@dataclass(frozen=True, slots=True)
class Message:
    """`role` is `system`, `user`, `assistant` or `tool`."""

    role: str
    parts: tuple[Part, ...] = ()

    @property
    def text(self) -> str | None:
        texts = [part.text for part in self.parts if type(part) is Text]
        return "\n".join(texts) if texts else None

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return tuple([part for part in self.parts if type(part) is ToolCall])


@dataclass(frozen=True, slots=True)
class ToolDefinition:
    """A tool offered to the model. `parameters` is its JSON schema."""

    name: str
    description: str | None = None
    parameters: Json = None
    strict: bool | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Prompt:
    """Everything that a model call sent, apart from the model's name. `messages` leaves out the system text."""

    system: str | None = None
    messages: tuple[Message, ...] = ()
    tools: tuple[ToolDefinition, ...] = ()
    parameters: Mapping[str, Json] = field(default_factory=dict)
