"""Numbers as a report holds them: plain floats, and None for what is undefined."""

import math
from typing import SupportsFloat


def defined(number: SupportsFloat) -> float | None:
    return float(number) if math.isfinite(number) else None


def ratio(part: SupportsFloat, whole: SupportsFloat | None) -> float | None:
    return defined(float(part) / float(whole)) if whole else None


def percent(part: SupportsFloat, whole: SupportsFloat | None) -> float | None:
    return ratio(100 * float(part), whole)
