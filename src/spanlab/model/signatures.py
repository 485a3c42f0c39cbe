"""Reading a user's function, whose annotations may name types that only a type checker imports."""

import inspect
from annotationlib import Format, get_annotations
from collections.abc import Callable
from typing import Any


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def annotations_of(function: Callable[..., Any]) -> dict[str, Any]:
    return get_annotations(function, format=Format.FORWARDREF)


def returns_none(function: Callable[..., Any]) -> bool:
    """Whether it is annotated so."""
    return annotations_of(function).get("return", ...) in (None, "None")
