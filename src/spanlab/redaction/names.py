"""Which names of arguments, fields and headers hold a secret, and which values under them are one."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

PLACEHOLDER = re.compile(r"\[REDACTED:[a-z-]+\]")

ENDINGS = ("key", "token", "secret", "password", "passwd", "passphrase", "pwd", "auth", "authorization", "cookie")
"""A secret's name ends in one of these, or in one of PLURALS."""
PLURALS = ("keys", "secrets", "passwords", "cookies", "credential", "credentials")
_VARIANTS = "v\\d|prod|production|staging|dev|test|live|old|new|backup|primary|secondary|confirm|confirmation"
SUFFIX = rf"(?:_\d{{1,3}}|(?<!token)(?:[_-]?[1-9]\d?|[_-]?(?P<variant>{_VARIANTS})))"
"""What may follow the ending, as in `api_key_2`. Names that go on after `token` are common, and are mostly counts."""


def placeholder(kind: str) -> str:
    return f"[REDACTED:{kind}]"


@dataclass(frozen=True, slots=True)
class SecretName:
    """A name that is not `certain`, such as `token`, has ordinary meanings too, so the value has to look the part."""

    kind: str
    certain: bool
    container: bool = False
    """An object under this name holds secrets too, as in `api_keys={"search": ...}`."""

    def holds(self, value: str) -> bool:
        if not value or PLACEHOLDER.fullmatch(value):
            return False
        return self.certain or looks_secret(value)


_NAMES = [
    (re.compile(f"(?:{pattern})$"), SecretName(kind, certain, certain and kind != "authorization"))
    for pattern, kind, certain in (
        (r"api_?keys?", "api-key", True),
        (r"(?:private|signing|encryption|ssh)_?keys?", "private-key", True),
        (r"(?:secret|secret_?access|subscription|account|master)_?keys?", "secret", True),
        (r"(?:access|auth|license|app|client|service|openai|anthropic|openrouter)_?keys?", "api-key", False),
        (r"pass(?:words?|wd|phrase)", "password", True),
        (r"(?:^|_)pwd", "password", False),
        (r"secrets?", "secret", True),
        (r"(?:access|refresh|auth|api|bearer|session|security|_id|^id|private|bot)_?token", "token", True),
        (r"token", "token", False),
        (r"(?:^|headers?_|proxy_|http_|^x_)authorization", "authorization", True),
        (r"(?:headers?_|set_|http_)cookie", "cookie", True),
        (r"cookies?", "cookie", False),
        (r"(?:^|_)auth|authorization", "credential", False),
    )
] + [(re.compile("credentials?$"), SecretName("credential", certain=False, container=True))]
_ORDINARY = re.compile(
    r"(?:^|_)(?:has|is|use|needs|requires?|show)_[a-z_]+$"
    r"|(?:^|_)(?:page|next|continuation|pagination|cursor|sync|first|last|per|max|stop|start|end|eos|bos|pad|unk)_token$"
)
_SUFFIXED = re.compile(f"{SUFFIX}$")
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z][a-z])|[-. ]")
_OPAQUE = re.compile(r"(?:(?i:basic|bearer|token) )?(?![/~$<{%*])\S{6,}|[^\s=]+=\S+;.*")
_WORD = re.compile(r"[^\W\d_]{1,15}|[a-z]{1,12}(?:_[a-z]{1,12}){1,2}|[\d.]{1,11}")


def secret_name(name: str) -> SecretName | None:
    return _classify(name[-64:])


@lru_cache(maxsize=4096)
def _classify(name: str) -> SecretName | None:
    words = _WORD_BREAK.sub("_", name).lower()
    if suffix := _SUFFIXED.search(words):
        words = words[: suffix.start()]
    if not words.endswith(ENDINGS + PLURALS) or _ORDINARY.search(words):
        return None
    secret = next((found for pattern, found in _NAMES if pattern.search(words)), None)
    # `password_test` may as well name a test.
    return replace(secret, certain=False) if secret and suffix and suffix["variant"] else secret


def looks_secret(value: str) -> bool:
    """One unbroken run of characters that is not a word, a small number, a path or a template."""
    return bool(_OPAQUE.fullmatch(value)) and not _WORD.fullmatch(value)
