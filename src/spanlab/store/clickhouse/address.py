"""What a `clickhouse://` URL says."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from spanlab.model import ConfigError, UsageError
from spanlab.store.selection import moment_ns

_NAME = re.compile(r"[A-Za-z_]\w{0,127}", re.ASCII)
_SWITCHES = ("secure", "verify", "replicated")
_OPTIONS = (*_SWITCHES, "cluster", "ca_certs", "retention")
_EXAMPLE = "Write it as clickhouse://host:9000/database, with user:password@ before the host, percent-encoded."


@dataclass(frozen=True, slots=True)
class Address:
    host: str
    port: int
    database: str = "spanlab"
    user: str = "default"
    password: str = field(default="", repr=False)
    secure: bool = False
    verify: bool = True
    ca_certs: str | None = None
    cluster: str | None = None
    replicated: bool = False
    retention: str | None = None

    def __str__(self) -> str:
        return f"clickhouse{'s' * self.secure}://{self.host}:{self.port}/{self.database}"

    @classmethod
    def parse(cls, url: str) -> Address:
        """No message quotes the URL: in one that is malformed, any part may be the password."""
        try:
            parts = urlsplit(url)
            port = parts.port
        except ValueError:
            raise ConfigError(f"The store's URL has no valid host and port. {_EXAMPLE}") from None
        database = parts.path.strip("/") or "spanlab"
        if not parts.hostname or parts.fragment or "@" in parts.query or not _NAME.fullmatch(database):
            raise ConfigError(f"The store's URL needs a host, and a database of letters, digits and _. {_EXAMPLE}")
        options = dict(parse_qsl(parts.query, keep_blank_values=True))
        if options.keys() - set(_OPTIONS):
            raise ConfigError(f"The store's URL has an unknown option. The options are {', '.join(_OPTIONS)}.")
        on = {name: _switch(name, options[name]) for name in _SWITCHES if name in options}
        if on.get("replicated") and not options.get("cluster"):
            raise ConfigError("The store's URL has replicated=true, which needs cluster=NAME too.")
        if "retention" in options:
            try:
                moment_ns(options["retention"])
            except UsageError:
                raise ConfigError("The store's URL has a retention that is not an age such as 30d.") from None
        secure = on.get("secure", parts.scheme == "clickhouses")
        return cls(
            host=parts.hostname,
            port=port or (9440 if secure else 9000),
            database=database,
            user=unquote(parts.username or "default"),
            password=unquote(parts.password or ""),
            secure=secure,
            verify=on.get("verify", True),
            ca_certs=options.get("ca_certs"),
            cluster=options.get("cluster") or None,
            replicated=on.get("replicated", False),
            retention=options.get("retention"),
        )


def _switch(name: str, value: str) -> bool:
    if value.lower() not in ("true", "false", "1", "0"):
        raise ConfigError(f"In the store's URL, {name} must be true or false.")
    return value.lower() in ("true", "1")
