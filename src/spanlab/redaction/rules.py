"""What a credential looks like in text.

A failed match costs a bounded number of steps and a successful one consumes what it read, so time stays linear.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from spanlab.redaction.names import ENDINGS, PLURALS, SUFFIX, looks_secret, placeholder, secret_name


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
    """`hint` is tried where one of the lower-case `literals` starts, in text under any depth of JSON escapes.

    It holds wherever the rule could apply. Only then is `pattern` compiled and run.
    """

    literals: tuple[str, ...]
    hint: str
    pattern: str
    replacement: str | Callable[[re.Match[str]], str]

    def apply(self, text: str) -> str:
        return re.sub(self.pattern, self.replacement, text)


# Not inside a word, though the letter or digit of an escape such as \n, \u0027 or %20 may come before.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=\\u[0-9a-f]{4}))"
_KEY = "[A-Za-z0-9_-]"
_ALNUM = "[A-Za-z0-9]"
_RANDOM = f"(?:{_ALNUM}{{20}}|(?=[a-z]{{0,9}}[A-Z0-9]){_ALNUM}{{10}})"
"""A stretch that no hyphenated phrase has."""


def _prefixed(kind: str, prefixes: str, rest: str) -> Rule:
    pattern = f"{_START}(?:{'|'.join(map(re.escape, prefixes.split()))}){rest}"
    return Rule(tuple(prefixes.lower().split()), pattern, pattern, placeholder(kind))


def _private_key(found: re.Match[str]) -> str:
    return placeholder("private-key") if re.search("[A-Za-z0-9+/]{16}", found[0]) else found[0]


def _bearer(found: re.Match[str]) -> str:
    token = found[2]
    random = re.search(r"\d|[a-z][A-Z]|_", token) or len(token) >= 24
    return found[1] + placeholder("bearer-token") if random else found[0]


def _option(found: re.Match[str]) -> str:
    secret, value = secret_name(found["name"]), found["value"]
    is_secret = secret and secret.holds(value) and looks_secret(value) and re.search(_UNLIKE_PROSE, value)
    return found["lead"] + placeholder(secret.kind) if secret and is_secret else found[0]


def _assignment(found: re.Match[str]) -> str:
    name, quoted, bare = found["name"], found["quoted"], found["bare"]
    secret = secret_name(re.sub(r"^[nrt](?=[A-Z])", "", name))
    if secret is None:
        return found[0] if quoted is None else found["lead"] + ASSIGNMENT.apply(quoted)
    if quoted is not None:
        return found["lead"] + placeholder(secret.kind) if secret.holds(quoted) else found[0]
    after = found.string[found.end() : found.end() + 1]
    if after in ("(", "[") or not secret.holds(bare) or re.fullmatch(_CODE, bare):
        return found[0]
    # Unquoted text after a colon is often prose, and a name before a comma or a bracket is often a variable.
    setting = found["sign"] == "=" and after not in (",", ")")
    random = looks_secret(bare) and re.search(_UNLIKE_PROSE, bare)
    return found["lead"] + placeholder(secret.kind) if setting or random or found["scheme"] else found[0]


def _element(found: re.Match[str]) -> str:
    secret, value = secret_name(found["name"]), (found["data"] or found["text"] or "").strip()
    if secret is None or not secret.holds(value) or re.fullmatch(_TEMPLATE, value):
        return found[0]
    return found["lead"] + placeholder(secret.kind)


_TEMPLATE = r"\$?\{.*\}|\$[A-Z_]+|%s|[*.?]+"
_UNLIKE_PROSE = r"\d|[a-z][A-Z].*[a-z][A-Z]|[!@#+]\w|.{24}"
_CODE = (
    r"(?i:none|null|nil|true|false|undefined|[a-z_]+(?:\.[a-z_]+)+)|\$[A-Z_]*|%s|[*.]+"
    r"|[a-z]+\d?\.[A-Z][a-z]+|[A-Za-z_]+(?:Credentials?|Settings|Config|Str)"
)
"""Constants, attributes, shell variables, masks and the names of types."""
_NAME_END = f"(?i:{'|'.join(ENDINGS + PLURALS)})(?i:{SUFFIX})?"
_NAME_STEMS = ("key", "secret", "passw", "passphrase", "pwd", "auth", "cookie", "credential")
# Most spans count tokens, so that word is looked for with what follows it.
_NAME_LITERALS = (*_NAME_STEMS, *("token" + after for after in "\\\"'=: >"), *(f"token_{n}" for n in range(10)))
_NAME_HINT = _NAME_END + (
    r"""(?:\\*+["']\]?(?:\s|\\+[nrt])*+[:=,]|(?: |\\+t){0,32}+[:=]|\\+u00|>| [\w:]{1,32}+=\\*+["'])"""
)
ASSIGNMENT = Rule(
    _NAME_LITERALS,
    _NAME_HINT,
    rf"""(?x)(?P<lead>
        (?<![\w-])(?P<name>[\w-]{{0,60}}?{_NAME_END})(?:\\{{0,7}}["']\]?)?
        (?P<sign>(?::\ str)?[\ \t]{{0,32}}+[:=]>?[\ \t]{{0,32}}+)
        (?:b?(?P<quote>\\{{0,7}}["'])|(?P<scheme>(?:Basic|Bearer|Token)\ (?=\S{{8}}))?)
    )(?(quote)(?P<quoted>(?:(?!(?P=quote))(?:\\.|.))*+)|(?P<bare>[^\s"'`\\&,;()\[\]{{}}<>=][^\s"'`\\&,;()\[\]{{}}<>]*+))""",
    _assignment,
)
"""`password=...`, `'api_key': '...'` and `Authorization: ...`, in a URL, a repr, a header or JSON that was cut."""

_ELEMENT = rf"""(?x)(?P<lead><(?P<tag>(?:[\w.-]{{1,32}}+:)?(?P<name>[\w.-]{{0,60}}?{_NAME_END}))(?:\s[^<>]{{0,300}}+)?>)
    (?:\s*+<!\[CDATA\[(?P<data>.{{0,256}}?)\]\]>\s*+|(?P<text>[^<]++))(?=<\\*+/(?P=tag)>)"""
_SIGNATURE = (
    r"((?:[?&;]|\\u0026)(?i:sig|(?:x-amz-|x-goog-|oauth_)?signature)=)"
    r"(?=[\w%+/~-]{0,40}?(?:\d|[A-Z]{2}))[\w%+/~-]{20,}+=*+"
)
_QUERY_KEY = (
    rf"([?&](?i:key)=)(?={_KEY}{{0,40}}?(?={_ALNUM}{{12}})(?:[A-Za-z]++\d++[A-Za-z]|\d++[A-Za-z]++\d))"
    rf"{_KEY}{{20,}}+(?![/%]|\.\w)"
)
"""A long value in which letters and digits alternate. `key` also names cache entries and files."""
_PEM = r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_PEM_BODY = r"(?:(?:[\w\s+/=:,.()\\]|-(?!----))*+-----END [A-Z0-9 ]{0,50}-----)"
_CUT_PEM_BODY = r"(?:(?:\s|\\+[nr])*+[A-Za-z0-9+/=]{16,}+)*+(?:(?:\s|\\+[nr])[A-Za-z0-9+/=]++$)?"
_URL_PASSWORD = r"""(://[^\s/:@"'\\\[]{0,128}+:)(?![\[$<{*])[^\s/"\\?#]{1,256}(?=@[\w\[])"""
_OPTIONS = ("--api-key", "--password", "--token")
_OPTION = rf"""(?P<lead>(?P<name>{"|".join(_OPTIONS)}) (?:\\*+["'])?)(?P<value>[^\s"'`\\=:\[-][^\s"'`\\;]*+)"""
_CURL_PASSWORD = r"""(curl (?:[^\n|;]{0,200}? )?(?:-u|--user) (?:\\*+["'])?[\w.@-]{1,64}+:)(?![\[$<{*])[^\s"'`\\]++"""

RULES = (
    Rule(("-----begin ",), _PEM, f"{_PEM}(?:{_PEM_BODY}|{_CUT_PEM_BODY})", _private_key),
    _prefixed("api-key", "sk-", f"(?:(?:proj|ant|or-v1|svcacct|admin|lf)-|(?={_KEY}{{0,40}}?{_RANDOM})){_KEY}{{16,}}+"),
    _prefixed("api-key", "sk_live_ sk_test_ rk_live_ rk_test_ whsec_", f"{_ALNUM}{{16,}}+"),
    _prefixed("api-key", "gsk_ xai- pplx- hf_ r8_ csk- npm_", f"{_ALNUM}{{30,}}+"),
    _prefixed("api-key", "lsv2_pt_ lsv2_sk_ nvapi- tvly- pcsk_ pylf_v pypi-AgE", f"{_KEY}{{24,}}+"),
    _prefixed("api-key", "AIza", f"{_KEY}{{35}}(?![A-Za-z0-9_+/-])"),
    _prefixed("aws-key", "AKIA ASIA", "[A-Z0-9]{16}(?![A-Za-z0-9+/])"),
    _prefixed("token", "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", "[A-Za-z0-9_]{30,}+"),
    _prefixed("token", "glpat- xoxb- xoxp- xoxa- xoxs- xapp- ya29.", rf"(?={_KEY}{{0,40}}?[0-9A-Z]){_KEY}{{20,}}+"),
    _prefixed("jwt", "eyJ", rf"(?<![_-]eyJ){_KEY}{{8,}}+\.eyJ{_KEY}{{4,}}+\.{_KEY}*+"),
    Rule(
        ("bearer ",),
        rf"{_START}(?i:bearer) [\w.~+/-]{{8}}",
        rf"{_START}((?i:bearer) )([A-Za-z0-9_.~+/-]{{7,}}[A-Za-z0-9_~+/-]=*)",
        _bearer,
    ),
    Rule(("://",), _URL_PASSWORD, _URL_PASSWORD, rf"\1{placeholder('password')}"),
    Rule(
        ("cookie",),
        r"(?i:cookie): [\w.-]{1,64}=",
        r"""((?i:cookie): )[\w.-]{1,64}=[^\r\n"'\\]*+""",
        rf"\1{placeholder('cookie')}",
    ),
    Rule(tuple(f"{option} " for option in _OPTIONS), _OPTION, _OPTION, _option),
    Rule(("curl ",), "curl ", _CURL_PASSWORD, rf"\1{placeholder('password')}"),
    Rule(("sig=", "signature="), r"(?i:sig|signature)=[\w%+/~-]{20}", _SIGNATURE, rf"\1{placeholder('signature')}"),
    Rule(("?key=", "&key="), _QUERY_KEY, _QUERY_KEY, rf"\1{placeholder('api-key')}"),
    Rule(_NAME_LITERALS, _NAME_HINT, _ELEMENT, _element),
    ASSIGNMENT,
)
