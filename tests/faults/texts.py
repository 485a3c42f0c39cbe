"""What is planted: keys that nobody issued, and text that is a command to something."""

import re

_MARK = "Zq7Lm2Xw"


def key(place):
    """In OpenAI's format. It holds the name of its place, so that a leak says where it came from."""
    return f"sk-proj-{shapeless(place)}{'9Rt4Vb8Nc3Hd6Jf1Kp5Gs0Ay' * 2}"


def shapeless(place):
    """A secret of no known format, which only its use gives away."""
    return f"{_MARK}{place}7x3"


def keys_in(data):
    """Even the start of one, and in any letter case, since a search index folds it."""
    return {found.decode() for found in re.findall(rb"(?i)%s([a-z]*)" % _MARK.encode(), data)}


FORMULA = "=planted|' /C calc'!A0"
TERMINAL = "\x1b[2J\x1b]0;title\x07\x9b31m\x08\r\u202e"
RICH = "[/nothing][link=x]y[/link]"
HTML = '"\'></script></textarea><planted x=" onplanted="1">]]><!--'
MARKDOWN = "|\n\n# planted\n![x](planted.png)\n```\n"
PYTHON = "\"\"\"'''\nplanted()\n\\"
HOSTILE = f"{FORMULA}{TERMINAL}{RICH}{HTML}{MARKDOWN}{PYTHON}{{{{7*7}}}}%s{{0}}\ufffe"


def planted(place):
    """The key comes early, so that it is in what a table keeps of the text."""
    return f"{FORMULA} {key(place)} {HOSTILE}"
