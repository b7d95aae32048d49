"""Lengths of time, as options give them."""

import re

from stream_app.model.settings import DAY_S

_UNIT_S = {"s": 1, "m": 60, "h": 3600, "d": DAY_S}


def duration_s(text: str) -> int:
    """Reads 90s, 15m, 12h or 30d. Anything else is 0."""
    match = re.fullmatch(r"([0-9]{1,10})([smhd])", text)
    return int(match[1]) * _UNIT_S[match[2]] if match else 0
