"""Scene names that are unique in a batch and safe as folder names on any system."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

from rsseg.errors import InputError

MAX_BYTES = 150
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|compare|.*\.(yaml|rsseg|csv|json|html|vrt|qml)", re.I)


def safe_name(text: str) -> str:
    name = re.sub(r'[\x00-\x1f\x7f<>:"/\\|?*]', "_", unicodedata.normalize("NFC", text))
    name = name.encode(errors="replace")[:MAX_BYTES].decode(errors="ignore").replace("?", "_").strip(". ") or "scene"
    return f"_{name}" if _RESERVED.fullmatch(name) else name


def unique_names(wishes: Sequence[tuple[str, str, bool]]) -> list[str]:
    """Names for (name, location, whether the user gave it). Found names that clash take on their folders' names."""
    names = [safe_name(name) for name, _, _ in wishes]
    owners: dict[str, str] = {}
    for name, (_, location, is_given) in zip(names, wishes, strict=True):
        if is_given and name.casefold() in owners:
            raise InputError(f"{owners[name.casefold()]} and {location} are both named {name}. Rename one.")
        if is_given:
            owners[name.casefold()] = location

    clashes: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        clashes.setdefault(name.casefold(), []).append(index)
    for indices in (indices for indices in clashes.values() if len(indices) > 1):
        folders = {index: PurePath(wishes[index][1]).parent.parts for index in indices}
        # The nearest level of folders that tells the most of them apart.
        depths = range(1, max(map(len, folders.values())) + 1)
        depth = max(depths, key=lambda depth: len({parts[-depth:][:1] for parts in folders.values()}), default=1)
        if len(set(folders.values())) > 1:
            for index in (index for index in indices if not wishes[index][2]):
                names[index] = safe_name("_".join([*folders[index][-depth:][:1], names[index]]))

    taken, copies = set(owners), Counter[str]()
    for index, name in enumerate(names):
        while not wishes[index][2] and names[index].casefold() in taken:
            copies[name] += 1
            names[index] = f"{name}_{copies[name] + 1}"
        taken.add(names[index].casefold())
    return names
