"""The spans of spanlab's own decorators and callback handler, whose values are always JSON."""

from spanlab.dialects import view as extra
from spanlab.dialects.calls import fill_from_values
from spanlab.dialects.values import decoded
from spanlab.dialects.view import View
from spanlab.model import RawSpan
from spanlab.model import attributes as names


def translate(view: View, raw: RawSpan) -> None:
    get = view.get
    kind = view[names.KIND]
    if kind == "tool":
        view[extra.INPUT] = decoded(get(names.TOOL_ARGUMENTS, get(names.INPUT)))
        view[extra.OUTPUT] = decoded(get(names.TOOL_RESULT, get(names.OUTPUT)))
    elif kind == "llm" or kind == "embedding":
        fill_from_values(view, decoded(get(names.INPUT)), decoded(get(names.OUTPUT)))
    else:
        view[extra.INPUT] = decoded(get(names.INPUT))
        view[extra.OUTPUT] = decoded(get(names.OUTPUT))
