"""Fields of records that follow no specification, where names, ids and times are spelled in many ways."""

import hashlib
import math
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache

from spanlab.formats import values
from spanlab.formats.problems import FormatError
from spanlab.model import Json

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NUMBER = re.compile(r"\d{1,20}(\.\d{1,20})?", re.ASCII)
_FRACTION = re.compile(r":\d\d[.,]\d{6}(\d{1,3})", re.ASCII)


@lru_cache(maxsize=1024)
def _bare(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


class Fields:
    """An object whose keys are matched whatever their letter case and separators."""

    def __init__(self, given: dict[str, Json]) -> None:
        self._given = given
        self._keys = {_bare(key): key for key in given if len(key) < 64}
        self._taken: set[str] = set()

    def has(self, *names: str) -> bool:
        return not self._keys.keys().isdisjoint(names)

    def take(self, *names: str) -> Json:
        """The value under the first of these names that has one. Names are in lower case, with no separators."""
        for name in names:
            if (key := self._keys.get(name)) is not None:
                self._taken.add(key)
                value = self._given[key]
                # pandas writes a missing value as NaN.
                if value is not None and not (type(value) is float and math.isnan(value)):
                    return value
        return None

    def rest(self) -> dict[str, Json]:
        return {key: value for key, value in self._given.items() if key not in self._taken and value is not None}


def any_id(value: Json, digits: int) -> str | None:
    """Hex, a UUID or base64 as the id that it spells. Another name gives an id of its own, so references still hold."""
    if value is None or value == "":
        return None
    # pandas writes a column of numbers that has gaps, as the parents' ids do, as floats. Large ones have lost digits.
    if type(value) is float and value.is_integer() and value < 2**53:
        value = int(value)
    if type(value) is int and 0 <= value < 16**digits:
        return f"{value:0{digits}x}" if value else None
    if type(value) is not str:
        raise FormatError("an id is not text or an exact whole number")
    for spelled in (value.removeprefix("0x").replace("-", ""), value):
        if len(spelled) == digits or spelled.endswith("="):
            try:
                found = values.otlp_id(spelled, digits, "an id")
            except FormatError:
                continue
            return found if found.strip("0") else None
    return hashlib.blake2b(value.encode(errors="surrogatepass"), digest_size=digits // 2).hexdigest()


def any_time(value: Json, what: str) -> int | None:
    """ISO 8601, in UTC if it has no zone, or a count since 1970 whose unit its size tells."""
    if value is None or value == "":
        return None
    if type(value) in (int, float) or (type(value) is str and _NUMBER.fullmatch(value.strip())):
        count = amount(value, what)
        return values.nanoseconds(count * next((10**p for p in (9, 6, 3) if count < 10 ** (20 - p)), 1), what)
    try:
        moment = datetime.fromisoformat(value.strip().upper().removesuffix("UTC").strip().replace("/", "-"))
    except AttributeError, ValueError:
        raise FormatError(f"{what} is not a time such as 2027-01-31T09:30:00Z, or seconds since 1970") from None
    finer = _FRACTION.search(value)
    microseconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
    return values.nanoseconds(microseconds * 1000 + (int(finer[1].ljust(3, "0")) if finer else 0), what)


def amount(value: Json, what: str) -> Decimal:
    """A number that is not negative, exactly as it is written."""
    try:
        number = Decimal(str(value))
        if 0 <= number < 10**20:
            return number
    except ArithmeticError, ValueError:
        pass
    raise FormatError(f"{what} is not a number in range")
