"""The one server that the gateway talks to, and where on it each path goes."""

from dataclasses import dataclass

import httpx2

from spanlab.model import UsageError

NAMED = {
    "openrouter": "https://openrouter.ai/api/v1",
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com/v1",
}


@dataclass(frozen=True, slots=True)
class Upstream:
    base: httpx2.URL

    @classmethod
    def of(cls, given: str) -> Upstream:
        """A provider's name, or the base URL that clients would have used."""
        try:
            base = httpx2.URL(NAMED.get(given.lower(), given))
        except httpx2.InvalidURL:
            base = httpx2.URL()
        # The value is never quoted back, because a URL can hold a key.
        if base.scheme not in ("http", "https") or not base.host:
            raise UsageError(f"--upstream must be {', '.join(NAMED)}, or a URL that starts with http:// or https://.")
        if base.userinfo or base.query:
            raise UsageError("--upstream may not hold a user, a password or a query. Have the client send them.")
        return cls(base)

    def url(self, target: bytes, *, model_call: bool, anthropic: bool) -> httpx2.URL:
        """Where a request for this path and query goes. Only the path differs from the base, never the host."""
        base = self.base.raw_path.rstrip(b"/")
        root = base.removesuffix(b"/v1")
        if not target.startswith(b"/v1/"):
            path = (base if model_call else root) + target
        elif anthropic:
            # Anthropic's clients add /v1 themselves, so it may be in either base URL, in both or in neither.
            path = root + (target[3:] if target.startswith(b"/v1/v1/") else target)
        else:
            path = base + target[3:]
        return self.base.copy_with(raw_path=path)
