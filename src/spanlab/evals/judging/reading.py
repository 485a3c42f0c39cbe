"""Finding the score in whatever a judge wrote."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from spanlab.model import Json, as_text

MAX_CHARACTERS = 200_000
_MAX_BROKEN_OBJECTS = 50
_SCORE_KEYS = ("score", "rating", "final_score", "overall_score", "grade")
_REASON_KEYS = ("reason", "reasoning", "rationale", "explanation", "justification", "feedback")

_NUMBER = r"[-−+]?(?:\d{1,9}(?:\.\d{1,20}|,\d{1,2})?|\.\d{1,20})"
# What follows a number can show that it is no score: more digits, a word, or the other end of a range.
_AMOUNT = (
    rf"(?P<number>(?>{_NUMBER}))"
    rf"(?:(?:\]\]|\*\*)?[ ]?\(?(?:/|out[ ]of)[ ]?(?P<most>(?>{_NUMBER}))|[ ]?(?P<percent>%))?+"
    r"(?![\w/]|[.,]\d|[-–]\d|[ ](?:to|or)[ ]\d)"
)
_AMOUNT_ALONE = re.compile(_AMOUNT, re.IGNORECASE)
_KEYED = re.compile(
    rf"""(?:["'](?:score|rating)["']|[{{,]\s{{0,20}}score)\s{{0,5}}:\s{{0,5}}["']?{_AMOUNT}(?=\s*["',}}])""",
    re.IGNORECASE,
)
_OUR_OBJECT = re.compile(rf"""\{{\s*["']?(?:{"|".join(_SCORE_KEYS + _REASON_KEYS)})["']?\s*:""", re.IGNORECASE)
_TOKENS = re.compile(
    rf"""
    (?P<object>\{{(?=\s{{0,40}}(?:["']|\w{{1,20}}:)))
    | (?:
        (?<![a-z])(?<!confidence[ _])(?:score|rating)[*_ ]{{0,4}}[:=：][*_\s]{{0,8}}\[{{0,2}}[ ]?
        | "(?:score|rating)":[ ]?
        | (?<![\w\]\[])\[\[[ ]?(?=[^\[\],]{{1,30}}\]\])
      ) {_AMOUNT} (?:[ ]?\]\])?
    | (?P<quoted>
        <think(?:ing)?>.*?(?:</think(?:ing)?>|\Z)
        | ^[ ]{{0,3}}>[^\n]*
        | (?<!\w)"(?:[^"\n]|\n(?!\n)){{0,2000}}" | “[^“”]{{0,2000}}” | «[^«»]{{0,2000}}» | ‘[^‘’\n]{{0,500}}’
        | (?<!\w)'(?:[^'\n]|'(?=\w)){{0,500}}'(?!\w)
        | (?<!`)`[^`\n]{{1,500}}`(?!`)
      )
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_DECODER = json.JSONDecoder(strict=False)


@dataclass(frozen=True, slots=True)
class Scale:
    low: float
    high: float

    def share(self, score: float) -> float:
        return round((score - self.low) / (self.high - self.low), 12)

    def at(self, share: float) -> float:
        return round(self.low + share * (self.high - self.low), 12)

    def fit(self, score: float) -> float | None:
        """A slight overshoot is enthusiasm. Anything further is a number on some other scale."""
        return min(max(score, self.low), self.high) if -0.1 <= self.share(score) <= 1.1 else None


@dataclass(frozen=True, slots=True)
class Reading:
    score: float
    reason: str | None


@dataclass(frozen=True, slots=True)
class _Found:
    start: int
    end: int
    score: float | None
    reason: str | None = None


def read_verdict(reply: str, scale: Scale, *, judged: str = "", cut: bool = False) -> Reading | None:
    """The last verdict that the judge gave in its own voice, or None.

    `judged` is the text under judgement: a verdict that may have been copied from it never raises the score.
    `cut` says that the reply stopped at the token limit, so a number at its very end may be incomplete.
    """
    text = reply.strip().strip("`")
    if len(text) > MAX_CHARACTERS or not (found := list(_verdicts(text, scale))):
        return None
    last = found[-1]
    if last.score is None or (cut and last.end == len(text) and text[-1] not in '"}]' and last.reason is None):
        return None
    if text[last.start : last.end] in judged:
        own = next((f for f in reversed(found[-20:]) if text[f.start : f.end] not in judged), None)
        if own is None and text[: last.start].rpartition("\n")[2].strip("*_#- "):
            return None
        if own is not None and (own.score is None or own.score < last.score):
            last = own
    if last.score is None:
        return None
    around = f"{text[: last.start].rstrip('*_# ')} {text[last.end :].lstrip('*_.,;-– ')}"
    return Reading(last.score, last.reason or re.sub(r"`+(?:json)?|^json\b", "", around).strip() or None)


def _verdicts(text: str, scale: Scale) -> Iterator[_Found]:
    position = broken = 0
    while token := _TOKENS.search(text, position):
        start, position = token.span()
        if token["number"]:
            yield _Found(start, position, _on_scale(token, scale))
        elif token["object"]:
            if (decoded := _object_at(text, start)) is not None:
                fields, position = decoded
                yield from _from_object(fields, start, position, scale)
            elif (broken := broken + 1) > _MAX_BROKEN_OBJECTS:
                yield _Found(start, position, None)
                return
            elif _OUR_OBJECT.match(text, start):
                # Its quotes cannot be trusted to pair up, so inside it only a key counts.
                position = closing + 1 if (closing := text.rfind("}", start)) > 0 else len(text)
                for keyed in _KEYED.finditer(text, start, position):
                    yield _Found(*keyed.span(), _on_scale(keyed, scale), text[start:position])


def _object_at(text: str, start: int) -> tuple[Json, int] | None:
    """The JSON object that starts here and where it ends. A verdict that ends inside a string is closed first."""
    try:
        try:
            return _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if not error.msg.startswith("Unterminated string") or not _OUR_OBJECT.match(text, start):
                return None
            return _DECODER.decode(text[start:].rstrip("\\}` \n") + '"}'), len(text)
    except ValueError, RecursionError:
        return None


def _from_object(given: Json, start: int, end: int, scale: Scale) -> Iterator[_Found]:
    wrapped = next(iter(given.values())) if len(given) == 1 else None
    fields = {key.lower(): value for key, value in (wrapped if isinstance(wrapped, dict) else given).items()}
    if key := next((key for key in _SCORE_KEYS if key in fields), None):
        amount = _AMOUNT_ALONE.fullmatch(as_text(fields[key]).strip("[] "))
        reason = next((as_text(fields[key]) for key in _REASON_KEYS if fields.get(key)), None)
        yield _Found(start, end, _on_scale(amount, scale) if amount else None, reason)


def _on_scale(amount: re.Match[str], scale: Scale) -> float | None:
    number = _number(amount["number"])
    most = 100 if amount["percent"] else _number(amount["most"]) if amount["most"] else scale.high
    if math.isclose(most, scale.high):
        return scale.fit(number)
    return scale.fit(scale.at(number / most)) if most > 0 else None


def _number(text: str) -> float:
    return float(text.replace(",", ".").replace("−", "-"))
