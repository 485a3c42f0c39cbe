"""Where and how to send OTLP: the options given, then the standard variables, then the specification's defaults."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from spanlab.exporters.problems import report
from spanlab.formats.signals import Signal
from spanlab.model import ConfigError
from spanlab.web.access import is_loopback

GRPC, PROTOBUF, JSON = PROTOCOLS = ("grpc", "http/protobuf", "http/json")

_PREFIX = "OTEL_EXPORTER_OTLP_"
_GRPC_PORT = 4317
_NO_LIMIT = 24 * 3600.0
_HEADER_NAME = re.compile(r"[a-z0-9!#$%&'*+.^_`|~-]+")


@dataclass(frozen=True, slots=True, repr=False)
class Destination:
    """Where one signal goes. For gRPC the URL's scheme only says whether to use TLS."""

    signal: Signal
    url: str
    protocol: str = PROTOBUF
    headers: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 10.0
    gzip: bool = False
    certificate: Path | None = None
    client_certificate: Path | None = None
    client_key: Path | None = None

    def __repr__(self) -> str:
        """Headers, passwords and queries may all hold keys."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def endpoint_is_set() -> bool:
    return bool(_variable("traces", "ENDPOINT")[1])


def destination(
    signal: Signal, endpoint: str | None = None, protocol: str | None = None, headers: Mapping[str, str] | None = None
) -> Destination:
    """Raises ConfigError, which names the setting but never quotes a header."""
    name, given = ("The endpoint", endpoint) if endpoint else _variable(signal, "ENDPOINT")
    is_whole = name == f"{_PREFIX}{signal.upper()}_ENDPOINT"
    if not given:
        # Log records follow the spans when only those have an endpoint.
        name, given = _variable("traces", "ENDPOINT")
    parts = _parsed(name, given)
    protocol = protocol or _choice(signal, "PROTOCOL", PROTOCOLS) or (GRPC if parts.port == _GRPC_PORT else PROTOBUF)
    if not parts.scheme:
        insecure = _choice(signal, "INSECURE", ("true", "false")) if protocol == GRPC else ""
        plain = insecure == "true" if insecure else is_loopback(parts.hostname or "")
        parts = parts._replace(scheme="http" if plain else "https")
    if protocol not in PROTOCOLS:
        raise ConfigError(f"The protocol must be one of {', '.join(PROTOCOLS)}, not {protocol!r}.")
    if protocol == GRPC:
        parts = parts._replace(path="")
    elif not is_whole:
        parts = parts._replace(path=f"{parts.path.rstrip('/').removesuffix('/v1/traces')}/v1/{signal}")
    return Destination(
        signal,
        parts.geturl(),
        protocol,
        _headers(signal) | _checked("A header", headers or {}),
        _timeout(signal),
        _choice(signal, "COMPRESSION", ("gzip", "none")) == "gzip",
        *(_file(signal, setting) for setting in ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")),
    )


def _variable(signal: Signal, setting: str) -> tuple[str, str]:
    names = [f"{_PREFIX}{signal.upper()}_{setting}", f"{_PREFIX}{setting}"]
    if signal == "logs" and setting != "ENDPOINT" and not _variable(signal, "ENDPOINT")[1]:
        names.insert(1, f"{_PREFIX}TRACES_{setting}")
    return next(((name, value) for name in names if (value := os.environ.get(name, "").strip())), (names[-1], ""))


def _parsed(name: str, url: str) -> SplitResult:
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
        if parts.scheme in ("", "http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return parts
    except ValueError:
        pass
    raise ConfigError(f"{name} must be a URL such as http://localhost:4318.")


def _choice(signal: Signal, setting: str, choices: tuple[str, ...]) -> str:
    name, value = _variable(signal, setting)
    if value and value.lower() not in choices:
        _ignore(name, f"one of {', '.join(choices)}", value)
        return ""
    return value.lower()


def _ignore(name: str, expected: str, value: str) -> None:
    """The specification has an exporter go on with the default, rather than send nothing."""
    report(name, f"{name} is ignored: it must be {expected}, not {value!r}.")


def _headers(signal: Signal) -> dict[str, str]:
    name, value = _variable(signal, "HEADERS")
    pairs = [entry.partition("=") for entry in value.split(",") if entry.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise ConfigError(f"{name} must be written as name=value,name=value.")
    return _checked(name, {unquote(key): unquote(content) for key, _, content in pairs})


def _checked(source: str, headers: Mapping[str, str]) -> dict[str, str]:
    tidy = {key.strip().lower(): value.strip() for key, value in headers.items()}
    if not all(_HEADER_NAME.fullmatch(key) and value.isascii() and value.isprintable() for key, value in tidy.items()):
        raise ConfigError(f"{source} has a name or a value with a character that headers cannot hold.")
    return tidy


def _timeout(signal: Signal) -> float:
    name, value = _variable(signal, "TIMEOUT")
    if not re.fullmatch(r"(\d{1,10}(\.\d+)?)?", value):
        _ignore(name, "a number of milliseconds", value)
        value = ""
    if not (number := float(value or 10_000)):
        return _NO_LIMIT
    # The specification counts milliseconds and Python's own exporters count seconds. Nobody means 30 ms.
    return number if number < 100 else number / 1000


def _file(signal: Signal, setting: str) -> Path | None:
    name, value = _variable(signal, setting)
    if value and not Path(value).is_file():
        raise ConfigError(f"{name} names {value}, which is not a file.")
    return Path(value).absolute() if value else None
