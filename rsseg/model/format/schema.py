"""What a model file of the current format holds. Users keep these files, so no tag or key here may change.

A file is a tree of records. Each has a tag, under the key `type`, and the keys that RECORDS lists for that tag. This
module knows nothing of the classes that rsseg computes with; `records.py` binds the two, so those may be renamed.
"""

from dataclasses import dataclass

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Array:
    """A NumPy array, stored as a member of the zip."""

    dimensions: int
    is_integer: bool = False


@dataclass(frozen=True)
class Record:
    tags: tuple[str, ...]
    """Those that may stand here."""


@dataclass(frozen=True)
class Many:
    item: "Kind"


@dataclass(frozen=True)
class Maybe:
    """The item, or null."""

    item: "Kind"


Kind = type | Array | Record | Many | Maybe
"""The types are str, int, float, bool, and dict for free-form JSON."""


def one(tag: str) -> Record:
    return Record((tag,))


VECTOR = Array(1)
MATRIX = Array(2)
INTEGERS = Array(1, is_integer=True)
RULE = Record(("prototypes", "gaussians", "mixture", "kernel_regression", "embedded", "blend", "merged"))

_MODEL: dict[str, dict[str, Kind]] = {
    "model": {
        "key": str,
        "settings": dict,
        "band_names": Many(str),
        "cell_size": int,
        "compactness": float,
        "radiometry": one("radiometric_reference"),
        "features": one("feature_space"),
        "rule": RULE,
        "collaboration": float,
        "fuzzifier": float,
        "smoothing": one("smoothing"),
        "clusters": Many(one("land_class")),
        "legend": Many(one("legend_entry")),
        "class_spectra": Array(3),
        "class_shares": VECTOR,
        "familiar": one("gaussians"),
        "usual_distances": VECTOR,
        "regions": Maybe(Record(("region_grid", "region_polygons"))),
        "training_scenes": Many(one("scene_fit")),
        "diagnostics": dict,
    },
    "land_class": {"value": int, "name": str, "color": str, "named": bool, "numbered": bool},
    "legend_entry": {"name": str, "value": Maybe(int), "color": Maybe(str), "clusters": Maybe(Many(int))},
    "region_grid": {"rows": int, "columns": int},
    "region_polygons": {
        "names": Many(str),
        "fingerprint": str,
        "crs": Maybe(str),
        "wkb": INTEGERS,
        "numbers": INTEGERS,
    },
    "scene_fit": {
        "identity": str,
        "gain_offset": one("gain_offset"),
        "regions": Maybe(str),
        "rules": Many(RULE),
        "local_residual": Maybe(one("local_residual")),
    },
    "smoothing": {"kind": str, "steps": int, "own_weight": float, "thin_prior": float},
}

_FEATURES: dict[str, dict[str, Kind]] = {
    "gain_offset": {"gain": VECTOR, "offset": VECTOR},
    "radiometric_reference": {
        "mode": str,
        "storage": str,
        "spectra": MATRIX,
        "covariance": MATRIX,
        "tie_points": Many(one("tie_points")),
    },
    "tie_points": {"crs": str, "places": MATRIX, "values": MATRIX},
    "feature_space": {"groups": Many(one("band_group")), "squared_edge": float, "has_neighbours": bool},
    "band_group": {
        "bands": INTEGERS,
        "index_bands": Array(2, is_integer=True),
        "limits": MATRIX,
        "dark": VECTOR,
        "centre": VECTOR,
        "spread": VECTOR,
        "projection": MATRIX,
        "texture_floor": VECTOR,
        "texture_projection": MATRIX,
        "cooccurrence_weights": VECTOR,
        "texture_centre": VECTOR,
    },
}

_RULES: dict[str, dict[str, Kind]] = {
    "prototypes": {
        "centres": MATRIX,
        "fuzzifier": Many(float),
        "feature_weights": VECTOR,
        "distance": int,
        "epsilon": float,
    },
    "gaussians": {"means": MATRIX, "covariances": Array(3), "priors": VECTOR, "temperatures": Many(float)},
    "mixture": {"classes": one("gaussians"), "floor": MATRIX, "first_row": int},
    "kernel_regression": {
        "metric": MATRIX,
        "landmarks": MATRIX,
        "coefficients": MATRIX,
        "bias": VECTOR,
        "temperatures": Many(float),
    },
    "local_residual": {
        "metric": MATRIX,
        "features": MATRIX,
        "cells": Array(2, is_integer=True),
        "classes": INTEGERS,
        "coefficients": MATRIX,
    },
    "embedded": {"embedding": one("embedding"), "rule": RULE},
    "embedding": {"maps": Many(one("feature_map"))},
    "feature_map": {
        "rows": INTEGERS,
        "kind": str,
        "origin": VECTOR,
        "width": float,
        "landmarks": MATRIX,
        "projection": MATRIX,
        "offset": VECTOR,
    },
    "blend": {"rules": Many(RULE), "shares": VECTOR},
    "merged": {"rule": RULE, "shares": MATRIX},
}

RECORDS = _MODEL | _FEATURES | _RULES
