"""What the report says of the user's samples: their number, how well they predict each other, and which look wrong."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.samples import CrossValidation, TrainingSamples
from rsseg.core.files import Json
from rsseg.scenes.scene import Scene

_SUSPECT_RATIO = 0.1
"""A left-out sample looks mislabelled if its own class has less than this share of the strongest membership."""
_MOST_SUSPECTS = 20


def review_samples(
    samples: TrainingSamples,
    pixels: NDArray,
    validation: CrossValidation | None,
    names: Sequence[str],
    order: NDArray,
    scenes: Mapping[int, Scene],
) -> Json:
    """`pixels` counts each class's labelled pixels. `order` gives the class of each of the legend's `names`."""
    classes = np.argsort(order)[samples.classes]
    used = np.bincount(classes)
    patches = np.bincount([classes[members[0]] for members in validation.patches]).tolist() if validation else None
    by_class = [
        {
            "name": name,
            "pixels": int(pixels[order[place]]),
            "used": int(used[place]),
            "patches": patches and patches[place],
        }
        for place, name in enumerate(names)
    ]
    if validation is None:
        return {"classes": by_class, "cross_validation": None, "suspects": []}

    memberships = validation.memberships[:, order]
    renumbered = samples._replace(classes=classes)
    suspects = [
        _suspect(renumbered.take(members), memberships[members], names, scenes) for members in validation.patches
    ]
    worst_first = sorted(filter(None, suspects), key=lambda suspect: -suspect["membership"])
    return {
        "classes": by_class,
        "cross_validation": _error_matrix(classes, memberships, names),
        "suspects": worst_first[:_MOST_SUSPECTS],
    }


def count_contradicted(
    samples: TrainingSamples, names: Sequence[str], order: NDArray, scenes: Mapping[int, Scene]
) -> list[Json]:
    """How many of each class were left out on each date."""
    counts = Counter(zip(samples.places[0].tolist(), np.argsort(order)[samples.classes].tolist(), strict=True))
    return [
        {"scene": scenes[number].name, "name": names[place], "samples": count}
        for (number, place), count in sorted(counts.items())
    ]


def _error_matrix(classes: NDArray, memberships: NDArray, names: Sequence[str]) -> Json:
    is_checked = np.isfinite(memberships[:, 0])
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (memberships[is_checked].argmax(1), classes[is_checked]), 1)
    return {
        "overall": float(100 * counts.trace() / counts.sum()) if counts.any() else None,
        "counts": counts.tolist(),
        "unchecked": [name for name, count in zip(names, counts.sum(0), strict=True) if not count],
    }


def _suspect(
    patch: TrainingSamples, memberships: NDArray, names: Sequence[str], scenes: Mapping[int, Scene]
) -> Json | None:
    """The worst sample of a patch of which half or more looks wrong; a few at its rim are only mixed pixels."""
    labelled = patch.classes[0]
    ratios = memberships[:, labelled] / memberships.max(1)
    wrong = np.count_nonzero(ratios < _SUSPECT_RATIO)
    if 2 * wrong < len(ratios):
        return None
    worst = ratios.argmin()
    number, row, column = patch.places[:, worst].tolist()
    x, y = scenes[number].grid.transform * (column + 0.5, row + 0.5)
    return {
        "scene": scenes[number].name,
        "x": x,
        "y": y,
        "row": row,
        "column": column,
        "samples": int(wrong),
        "labelled": names[labelled],
        "looks_like": names[memberships[worst].argmax()],
        "membership": float(memberships[worst].max()),
    }
