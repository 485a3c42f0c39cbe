"""For dialects that record a function's arguments and result as they are, whatever the function does."""

from spanlab.dialects import langchain, messages
from spanlab.dialects import view as extra
from spanlab.dialects.values import literal
from spanlab.dialects.view import View, fill, fill_from_reply, fill_from_request
from spanlab.model import Json, as_text
from spanlab.model import attributes as names
from spanlab.wire.shapes import first_of, list_of, object_of

_KEYWORD_ARGUMENTS = frozenset({"k", "kw", "kws", "kwds", "kwargs"})
_PROMPT_ARGUMENTS = ("prompt", "question", "query", "text", "message", "user", "content")


def fill_values(view: View, kind: str, given: Json, made: Json) -> None:
    """What a span of this kind was given and what it made."""
    view[names.KIND] = kind
    if kind == "llm" or kind == "embedding":
        fill_from_values(view, _unpacked(given), made)
    elif kind == "tool":
        given = _unpacked(literal(given))
        view[extra.INPUT] = given if given is None or type(given) is dict else {"input": given}
        view[extra.OUTPUT] = langchain.tool_result(view, made)
    else:
        view[extra.INPUT] = langchain.state_input(_unpacked(given))
        view[extra.OUTPUT] = langchain.state_output(made)


def fill_from_values(view: View, given: Json, made: Json) -> None:
    """A model call: a request body, messages or a prompt in, and a reply body, messages or text out."""
    if given is not None and not langchain.fill_from_messages(view, given):
        if "model" in object_of(given) and fill_from_request(view, given):
            pass
        elif type(given) is dict and "role" not in given:
            _fill_from_arguments(view, given)
        else:
            fill(view, {names.INPUT_MESSAGES: list_of(given) or [given]})
    if made is None or langchain.fill_from_result(view, made):
        return
    fields = object_of(made)
    # With content off, a reply body keeps its usage and has no message.
    is_body = "choices" in fields or "usage" in fields
    if (is_body or "model" in fields) and (fill_from_reply(view, made) or is_body):
        return
    if view.get(names.KIND) != "embedding":
        items = list_of(made) or [made]
        said = type(made) is str or all(object_of(item).keys() & {"role", "type", "lc"} for item in items)
        fill(view, {names.OUTPUT_MESSAGES: items if said else [as_text(made)]})


def _fill_from_arguments(view: View, arguments: dict[str, Json]) -> None:
    said = first_of(arguments, "messages", "input", "contents", *_PROMPT_ARGUMENTS)
    if said is None:
        said = next(iter(arguments.values())) if len(arguments) == 1 else as_text(arguments) if arguments else None
    if type(said) is dict and not messages.langchain_message(said) and "role" not in said:
        said = as_text(said)
    facts = {
        names.INPUT_MESSAGES: None if said is None else list_of(said) or [said],
        names.SYSTEM_INSTRUCTIONS: first_of(arguments, "system", "system_prompt", "instructions"),
        names.TOOL_DEFINITIONS: arguments.get("tools"),
        names.REQUEST_MODEL: arguments.get("model"),
    }
    fill(view, facts)


def _unpacked(given: Json) -> Json:
    """The arguments by name, when a wrapper recorded `*args` and `**kwargs`. One unnamed argument is itself."""
    if type(given) is not dict:
        return given
    if len(given) == 1:
        ((name, value),) = given.items()
        return value if name in _KEYWORD_ARGUMENTS and type(value) is dict else given
    positional, named = given.get("args"), given.get("kwargs")
    if type(positional) is not list or type(named) is not dict:
        return given
    if len(positional) == 1 and not named:
        return positional[0]
    return {"args": positional, **named} if positional else named
