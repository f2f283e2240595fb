"""Numbers as a report holds them: plain floats, and None for what is undefined, as JSON has no NaN.

Both the clustering's validity indices and the maps' assessment use these.
"""

import math
from typing import SupportsFloat


def defined(number: SupportsFloat) -> float | None:
    """The number, or None if it is NaN or infinite."""
    return float(number) + 0.0 if math.isfinite(number) else None  # adding 0.0 turns -0.0 into 0.0


def ratio(part: SupportsFloat, whole: SupportsFloat | None) -> float | None:
    """`part` over `whole`, or None if the whole is zero or unknown."""
    return defined(float(part) / float(whole)) if whole else None


def percent(part: SupportsFloat, whole: SupportsFloat | None) -> float | None:
    """The `ratio`, in per cent."""
    return ratio(100 * float(part), whole)
