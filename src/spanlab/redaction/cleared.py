"""An agent sends its instructions, tools and earlier messages with every call. One look at each is enough."""

from collections.abc import Container

from spanlab.model import Attributes

_LONG = 512
# Whether one of these holds a secret depends on the others beside it.
_READ_TOGETHER = frozenset({"name", "key", "value"})


class Cleared:
    """The long attributes of one batch in which a scan has found nothing."""

    def __init__(self) -> None:
        # Keyed by name and length, since comparing text is many times quicker than hashing it.
        self._texts: dict[tuple[str, int], str] = {}
        self._waiting: list[tuple[int, str, str]] = []
        self._records = 0

    def others(self, attributes: Attributes) -> Attributes:
        """The attributes of the next record that still need a scan."""
        blanks = {}
        for name, value in attributes.items():
            if type(value) is str and len(value) > _LONG and name not in _READ_TOGETHER:
                if self._texts.get((name, len(value))) == value:
                    blanks[name] = ""
                else:
                    self._waiting.append((self._records, name, value))
        self._records += 1
        return {**attributes, **blanks} if blanks else attributes

    def learn(self, suspect: Container[int]) -> None:
        """`suspect` holds the places, among the records since the last call, of those where the scan found anything."""
        self._texts |= {(name, len(text)): text for record, name, text in self._waiting if record not in suspect}
        self._waiting, self._records = [], 0
