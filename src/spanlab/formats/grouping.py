"""OTLP lists records under their scope, and scopes under their resource."""

from collections.abc import Iterable

from spanlab.model import LogRecord, RawSpan, Resource, Scope


def grouped[Record: (RawSpan, LogRecord)](
    records: Iterable[Record],
) -> list[tuple[Resource, list[tuple[Scope, list[Record]]]]]:
    """Equal resources and scopes are joined, whether or not they are one object."""
    keys: dict[int, str] = {}
    groups: dict[str, tuple[Resource, dict[str, tuple[Scope, list[Record]]]]] = {}

    def key(shared: Resource | Scope) -> str:
        return keys.get(id(shared)) or keys.setdefault(id(shared), repr(shared))

    # The list keeps every record alive, so that no id in `keys` is reused.
    for record in list(records):
        scopes = groups.setdefault(key(record.resource), (record.resource, {}))[1]
        scopes.setdefault(key(record.scope), (record.scope, []))[1].append(record)
    return [(resource, list(scopes.values())) for resource, scopes in groups.values()]
