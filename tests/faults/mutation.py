"""Small changes to an input, which keep enough of its shape to get past a parser's first check."""

import json

ODD_VALUES = [
    *(None, True, 0, -1, 2**31, 2**63 - 1, 2**63, 2**64, 10**400, 1.5, 1e300, float("nan"), float("inf")),
    *("", " ", "x", "7", "-1", "²", "9" * 5000, "1e999999999", "9999-12-31", "0001-01-01T00:00:00+23:00", "\0"),
    *("\ud800", "\x1b[2J", "\x1f", "a\nb", "[", "{", "[]", "{}", "null", "NaN", "[" * 300 + "]" * 300, "http://["),
    *([], {}, [[]], [{}], [None], [1, "a"], {"type": []}, {"a": {}}, {"role": [], "parts": [[]]}),
]
ODD_BYTES = [b"", b"\0", b"\xff", b"\n", b"\r", b'"', b"\\", b",", b"{", b"[" * 2000, b"9" * 5000, b"\\ud800", b"*a"]


def mutated(data, chance, mutate_bytes=None):
    """`mutate_bytes` takes the place of the random edit of bytes, for a fuzzer that knows better ones."""
    if chance.random() < 0.6:
        lines = data.split(b"\n")
        at = chance.randrange(len(lines))
        before, brace, rest = lines[at].partition(b"{")
        try:
            lines[at] = before + json.dumps(_changed(json.loads(brace + rest), chance)).encode()
            return b"\n".join(lines)
        except ValueError, RecursionError:
            pass
    if mutate_bytes:
        return mutate_bytes(data)
    start = chance.randrange(len(data) + 1)
    end = start + chance.choice([0, 1, 1, 4, 30])
    return data[:start] + chance.choice([*ODD_BYTES, chance.randbytes(1), data[start:end] * 2]) + data[end:]


def _changed(value, chance):
    """The value with one part removed, repeated or replaced, which may be inside JSON text."""
    if chance.random() < 0.92:
        if isinstance(value, str) and value.startswith(("[{", '{"')):
            return json.dumps(_changed(json.loads(value), chance))
        if isinstance(value, dict) and value:
            key = chance.choice(list(value))
            rest = {name: item for name, item in value.items() if name != key}
            return rest if chance.random() < 0.05 else value | {key: _changed(value[key], chance)}
        if isinstance(value, list) and value:
            at = chance.randrange(len(value))
            return [*value[: at + (chance.random() < 0.05)], _changed(value[at], chance), *value[at + 1 :]]
    return chance.choice(ODD_VALUES)
