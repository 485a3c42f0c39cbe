"""Where a server listens, and who may use it."""

import base64
import hmac
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from spanlab.model import ConfigError

TOKEN_VARIABLE = "SPANLAB_TOKEN"
TOKEN_HEADER = "x-spanlab-token"
"""For clients whose Authorization header carries something else, such as a provider's key."""


@dataclass(frozen=True, slots=True)
class Access:
    host: str = "127.0.0.1"
    token: str | None = field(default=None, repr=False)
    allowed_hosts: tuple[str, ...] = ()
    """Further names by which clients reach the server, such as a container's or a proxy's."""

    def __post_init__(self) -> None:
        if not self.token and not is_loopback(self.host):
            raise ConfigError(
                f"Other machines can reach {self.host or 'every address'}, so it needs a token. "
                f"Set {TOKEN_VARIABLE} to a long random string."
            )

    def knows_host(self, header: str) -> bool:
        """A page can point a name of its own at this server, but cannot make a browser send an address as that name."""
        name = _host_name(header)
        if is_loopback(name) or (name and name in map(_host_name, (self.host, *self.allowed_hosts))):
            return True
        return not is_loopback(self.host) and (_address(name) is not None or name == socket.gethostname().lower())

    def admits(self, headers: Mapping[str, str]) -> bool:
        """Whether headers, with lower-case names, carry the token. A browser sends it as the Basic password."""
        if not self.token:
            return True
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic":
            try:
                given = base64.b64decode(given).decode().partition(":")[2]
            except ValueError:
                given = ""
        return any(map(self.is_token, (given.strip(), headers.get(TOKEN_HEADER, ""), headers.get("x-api-key", ""))))

    def is_token(self, given: str) -> bool:
        return bool(self.token) and hmac.compare_digest(given.encode(errors="replace"), (self.token or "").encode())

    def authority(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"


def is_loopback(host: str) -> bool:
    address = _address(host)
    return host.lower() == "localhost" if address is None else address.is_loopback


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _host_name(authority: str) -> str:
    try:
        parts = urlsplit(f"//{authority}")
    except ValueError:
        return ""
    return (parts.hostname or "").rstrip(".") if parts.netloc == authority and "@" not in authority else ""
