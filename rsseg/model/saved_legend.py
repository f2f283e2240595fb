"""legend.json: the config's `legend`, kept beside the unchanged model so that its names reach later scenes."""

from collections.abc import Sequence
from pathlib import Path

from rsseg.config.schema import LegendEntry
from rsseg.core.files import read_json, write_json
from rsseg.errors import InputError
from rsseg.model.model import Model

_FILE = "legend.json"


def save_legend(entries: Sequence[LegendEntry], model: Model, folder: Path) -> None:
    write_json(
        folder / _FILE, {"model": model.key, "legend": [entry.model_dump(exclude_none=True) for entry in entries]}
    )


def load_legend(model: Model, folder: Path) -> list[LegendEntry]:
    """Empty unless `folder` holds one for this very model."""
    if not (folder / _FILE).exists():
        return []
    try:
        saved = read_json(folder / _FILE)
        return [LegendEntry.model_validate(entry) for entry in saved["legend"]] if saved["model"] == model.key else []
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{folder / _FILE} is not a legend that rsseg saved. Remove it, or give `legend` in the config."
        ) from error
