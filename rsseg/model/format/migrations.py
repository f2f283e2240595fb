"""Brings a model of format 1 to format 2. It works on plain data, and imports none of the classes that may change.

Format 1 named its records and keys after the classes of its day, kept the user's legend in a legend.json beside the
model, and knew its regions only by their fingerprint.
"""

import re
from pathlib import Path
from typing import Any

from rsseg.core.files import Json, read_json
from rsseg.errors import InputError

_TAGS = {
    "Model": "model",
    "LandClass": "land_class",
    "SceneFit": "scene_fit",
    "Smoothing": "smoothing",
    "Calibration": "gain_offset",
    "Yardstick": "radiometric_reference",
    "Marks": "tie_points",
    "FeatureSpace": "feature_space",
    "BandGroup": "band_group",
    "Prototypes": "prototypes",
    "Gaussians": "gaussians",
    "Mixture": "mixture",
    "KernelScores": "kernel_regression",
    "Surroundings": "local_residual",
    "Embedded": "embedded",
    "Embedding": "embedding",
    "FeatureMap": "feature_map",
    "Blend": "blend",
    "Merged": "merged",
}
_KEYS = {
    "model": {
        "step": "cell_size",
        "yardstick": "radiometry",
        "space": "features",
        "shared": "rule",
        "legend": "clusters",
        "founders": "training_scenes",
        "record": "diagnostics",
    },
    "scene_fit": {"calibration": "gain_offset", "surroundings": "local_residual"},
    "smoothing": {"kept": "own_weight", "stray_doubt": "thin_prior"},
    "radiometric_reference": {"marks": "tie_points"},
}
_GRID_FINGERPRINT = re.compile(r"(\d+) x (\d+)")


def from_format_1(old: Json, folder: Path) -> Json:
    """`folder` holds the model, and so any legend.json."""
    model = _renamed(old)
    model["legend"] = _legend_beside(model["key"], folder / "legend.json")
    model["regions"] = _region_grid(model["training_scenes"])
    return model


def _renamed(value: Any) -> Any:
    if isinstance(value, list):
        return [_renamed(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "json" in value:
        return value["json"]
    tag = _TAGS[value["type"]]
    keys = _KEYS.get(tag, {})
    return {keys.get(key, key): _renamed(item) for key, item in value.items()} | {"type": tag}


def _legend_beside(model_key: str, path: Path) -> list[Json]:
    """Empty unless there is one for this very model."""
    if not path.exists():
        return []
    blank = {"type": "legend_entry", "value": None, "color": None, "clusters": None}
    try:
        saved = read_json(path)
        return [blank | entry for entry in saved["legend"]] if saved["model"] == model_key else []
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} is not a legend that rsseg saved. Restore it from a copy, or remove it.") from error


def _region_grid(scenes: list[Json]) -> Json | None:
    """A grid's fingerprint is its shape. Polygons cannot be recovered, and must be given again as `sites`."""
    grid = _GRID_FINGERPRINT.fullmatch(scenes[0]["regions"] or "")
    return {"type": "region_grid", "rows": int(grid[1]), "columns": int(grid[2])} if grid else None
