"""Writing files whole, and telling whether they are still current.

`replacing` writes under a temporary name and then renames, so a kill never leaves half a file under its final name. It
does not flush to the disk, so a power cut may. `key_of` digests what stored work was made from; work is redone when
its key differs.
"""

import hashlib
import json
import pickle
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rsseg.core.grid import Box

PARTIAL_SUFFIX = ".partial"
"""Marks the temporary files, so that a later run can remove those that a kill left."""
_KEY_DIGITS = 24
"""96 bits: too many for two keys to collide, and short enough for a file name."""

Json = dict[str, Any]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    """Replace `path` by strict JSON in UTF-8. NaN and infinity raise ValueError."""
    text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False)
    with replacing(path) as partial:
        partial.write_text(text, "utf-8")


def read_json(path: Path) -> Any:
    """The content of a JSON file, whatever the system's default encoding."""
    return json.loads(path.read_bytes())


def key_of(*parts: Any) -> str:
    """A digest of JSON-like `parts`; anything else counts by its text."""
    text = json.dumps(parts, default=str, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:_KEY_DIGITS]


@dataclass(frozen=True)
class TileFiles:
    """What one pass over the tiles leaves for the next, other than a raster."""

    scratch: Path
    name: str

    def write(self, box: Box, content: object) -> None:
        """Save, or replace, one tile's content."""
        with self._path(box).open("wb") as file:
            pickle.dump(content, file, pickle.HIGHEST_PROTOCOL)

    def read(self, box: Box) -> Any:
        """What `write` saved for the tile."""
        with self._path(box).open("rb") as file:
            return pickle.load(file)

    def _path(self, box: Box) -> Path:
        return self.scratch / f"{self.name}-{box.top}-{box.left}.pickle"
