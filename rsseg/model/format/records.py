"""Turns a model into the plain data of `schema.py`, and such data, once checked, back into a model.

Plain data is JSON's types and NumPy arrays. To rename a class, change its row in CLASSES; to rename a field, add a row
to ATTRIBUTES. Neither changes a file.
"""

from typing import Any

import numpy as np

from rsseg.cluster.classifier import KernelClassifier, ViewKernel
from rsseg.cluster.engine import Prototypes
from rsseg.cluster.gaussians import Gaussians
from rsseg.cluster.kernels import Embedded, Embedding, FeatureMap
from rsseg.cluster.mixture import KernelTerm, Mixture
from rsseg.cluster.rules import Anchoring, Blend, Merged, WhereSeen
from rsseg.config.schema import LegendEntry
from rsseg.core.legend import LandClass
from rsseg.features.band_group import BandGroup
from rsseg.features.gain_offset import GainOffset
from rsseg.features.normalise import RadiometricReference
from rsseg.features.overlap import TiePoints
from rsseg.features.parameters import HazeParameters, Normalisation, OverlapParameters
from rsseg.features.surroundings import Appearance, Averaged, Blurred, Composition
from rsseg.features.views import FeatureSpace
from rsseg.granules.parameters import Granulation, Vision
from rsseg.model.format.schema import RECORDS, Array, Kind, Many, Maybe, Record
from rsseg.model.model import Adaptation, Model, SceneFit
from rsseg.model.novelty import Novelty
from rsseg.model.regions import RegionGrid, RegionPolygons
from rsseg.model.smoothing import Smoothing
from rsseg.stacks.layout import Layout, SeriesLayout
from rsseg.stacks.levels import Levels

CLASSES: dict[str, type] = {
    "model": Model,
    "land_class": LandClass,
    "legend_entry": LegendEntry,
    "region_grid": RegionGrid,
    "region_polygons": RegionPolygons,
    "scene_fit": SceneFit,
    "granulation": Granulation,
    "vision": Vision,
    "adaptation": Adaptation,
    "anchoring": Anchoring,
    "smoothing": Smoothing,
    "novelty": Novelty,
    "gain_offset": GainOffset,
    "radiometric_reference": RadiometricReference,
    "normalisation": Normalisation,
    "haze": HazeParameters,
    "overlap": OverlapParameters,
    "tie_points": TiePoints,
    "feature_space": FeatureSpace,
    "averaged_view": Averaged,
    "blurred_view": Blurred,
    "composition_view": Composition,
    "vision_view": Appearance,
    "band_group": BandGroup,
    "prototypes": Prototypes,
    "gaussians": Gaussians,
    "mixture": Mixture,
    "kernel_term": KernelTerm,
    "kernel_classifier": KernelClassifier,
    "view_kernel": ViewKernel,
    "embedded": Embedded,
    "embedding": Embedding,
    "feature_map": FeatureMap,
    "blend": Blend,
    "where_seen": WhereSeen,
    "merged": Merged,
    "layout": Layout,
    "series": SeriesLayout,
    "levels": Levels,
}
ATTRIBUTES = {("model", "legend"): "legend_entries"}
"""By tag and key, the attributes that are named otherwise than in the file."""

_TAGS = {cls: tag for tag, cls in CLASSES.items()}


class UnknownRecordError(ValueError):
    """A tag or key that this version does not know, which a later one may have written."""


def attribute_of(tag: str, key: str) -> str:
    return ATTRIBUTES.get((tag, key), key)


def to_plain(value: Any, kind: Kind) -> Any:
    """`value` as the plain data that `kind` describes."""
    match kind:
        case Maybe(item):
            return None if value is None else to_plain(value, item)
        case Many(item):
            return [to_plain(one, item) for one in value]
        case Record():
            tag = _TAGS[type(value)]
            fields = {key: to_plain(getattr(value, attribute_of(tag, key)), own) for key, own in RECORDS[tag].items()}
            return {"type": tag, **fields}
        case Array():
            return value
        case _:
            return kind(value)


def from_plain(value: Any, kind: Kind, place: str) -> Any:
    """What plain data stands for. Raises ValueError, naming its `place` in the file, if it is not of this `kind`."""
    match kind:
        case Maybe(item):
            return None if value is None else from_plain(value, item, place)
        case Many(item) if isinstance(value, list):
            return tuple(from_plain(one, item, f"{place}/{number}") for number, one in enumerate(value))
        case Record() if isinstance(value, dict):
            return _record(value, kind, place)
        case Array() if _is_array_of(value, kind):
            return value
        case type() if isinstance(value, kind) or (kind is float and isinstance(value, int)):
            return kind(value)
    raise ValueError(f"{place} holds the wrong kind of value")


def _record(plain: dict[str, Any], kind: Record, place: str) -> Any:
    tag = plain["type"]
    if tag not in kind.tags:
        raise UnknownRecordError(f"{place} is of the type {tag}")
    keys = RECORDS[tag]
    # To ignore a key would be to map otherwise than its writer meant.
    if unknown := plain.keys() - {"type", *keys}:
        raise UnknownRecordError(f"{place} has the key {min(unknown)}")
    fields = {attribute_of(tag, key): from_plain(plain[key], own, f"{place}/{key}") for key, own in keys.items()}
    return CLASSES[tag](**fields)


def _is_array_of(value: Any, kind: Array) -> bool:
    dtype_kinds = "iu" if kind.is_integer else "iuf"
    return isinstance(value, np.ndarray) and value.ndim == kind.dimensions and value.dtype.kind in dtype_kinds
