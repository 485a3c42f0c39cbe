"""Telling a call that the provider turned down from one that failed while the provider was at work."""

import re

ERROR_CHARACTERS = 300
"""As much of an error as a store indexes."""

_TURNED_DOWN = (
    r"\b[45]\d\d\b|rate.?limit|too many|quota|overloaded|unavailable|invalid.?(request|api)|bad.?request|context.length"
    r"|authenticat|unauthori|api.key|permission|not.?found|server.?error|\bapi_error"
)
_CUT_OFF = r"\b(408|499|504|524)\b|time[d_ ]*out|deadline|cancel|abort|interrupt|connect"


def is_refusal(error: str) -> bool:
    """Instrumentations agree on no attribute for this, so it goes by the words. In doubt, the call may be billed."""
    said = error[:ERROR_CHARACTERS].lower()
    return re.search(_TURNED_DOWN, said) is not None and re.search(_CUT_OFF, said) is None
