"""Keys that tell whether stored work is still current."""

import hashlib
import json
from typing import Any


def key_of(*parts: Any) -> str:
    """A digest of JSON-like `parts`; anything else counts by its text."""
    return hashlib.sha256(json.dumps(parts, default=str, sort_keys=True).encode()).hexdigest()[:24]
