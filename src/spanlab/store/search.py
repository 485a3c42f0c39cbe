"""What a search looks for: whole words in any order and any letter case, or a prefix written as `word*`."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from spanlab.model import UsageError

MOST_WORDS = 64
_LONG_TEXT = 2000
# Inline images and other blobs: nobody searches for them, and they would fill the index with noise.
_BLOB = re.compile(r"(?<![A-Za-z0-9+/=_-])[A-Za-z0-9+/=_-]{256,}")
_WORD = re.compile(r"([^\W_]+)(\*?)")
_ACCENTS = re.compile("[\u0300-\u036f]")
# Thai, Lao, kana, Han and Hangul, which do not put spaces between words.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff]+")
_NOT_WORD = re.compile(r"[\W_]+")


class Term(NamedTuple):
    word: str
    prefix: bool


def searchable(texts: Iterable[str]) -> str:
    """Text in which every word is set off by ASCII spaces or punctuation, so that any engine splits it alike."""
    text = " ".join(texts)
    if len(text) > _LONG_TEXT:
        text = _BLOB.sub(" ", text)
    if text.isascii():
        return text
    return _NOT_WORD.sub(" ", _UNSPACED.sub(lambda run: f" {' '.join(run[0])} {_pairs(run[0])} ", _folded(text)))


def terms(query: str) -> list[Term]:
    spaced = _UNSPACED.sub(lambda run: f" {_pairs(run[0]) or run[0]} ", _folded(query))
    found = list(dict.fromkeys(Term(word, bool(star)) for word, star in _WORD.findall(spaced)))
    if not found:
        raise UsageError(f"The search {query!r} holds no letters or digits to look for.")
    if len(found) > MOST_WORDS:
        raise UsageError(f"A search may hold at most {MOST_WORDS} words.")
    return found


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold())))


def _pairs(run: str) -> str:
    return " ".join(map(str.__add__, run, run[1:], strict=False))
