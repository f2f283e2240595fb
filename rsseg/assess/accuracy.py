"""Figures from an error matrix, whose rows are the map's classes and whose columns are the reference's."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rsseg.core.figures import percent, ratio
from rsseg.core.files import Json


def accuracy_figures(matrix: NDArray[np.int64], headings: Sequence[Json]) -> Json:
    """`matrix` is square and not empty. Quantity and allocation disagreement are Pontius and Millones's."""
    counts = matrix.astype(float)
    total, agreed = counts.sum(), counts.diagonal()
    mapped, reference = counts.sum(axis=1), counts.sum(axis=0)
    by_chance = mapped @ reference / total
    f1 = [percent(2 * right, both) for right, both in zip(agreed, mapped + reference, strict=True)]
    classes = [
        {
            **heading,
            "mapped": int(mapped[at]),
            "reference": int(reference[at]),
            "users": percent(agreed[at], mapped[at]),
            "producers": percent(agreed[at], reference[at]),
            "f1": f1[at],
        }
        for at, heading in enumerate(headings)
    ]
    return {
        "count": int(total),
        "overall": percent(agreed.sum(), total),
        "kappa": ratio(agreed.sum() - by_chance, total - by_chance),
        "macro_f1": float(np.mean([score for score in f1 if score is not None])),
        "largest_class_baseline": percent(reference.max(), total),
        "quantity_disagreement": percent(np.abs(mapped - reference).sum() / 2, total),
        "allocation_disagreement": percent((np.minimum(mapped, reference) - agreed).sum(), total),
        "adjusted_rand": adjusted_rand(counts),
        "normalised_mutual_information": normalised_mutual_information(counts),
        "classes": classes,
        "error_matrix": {"classes": [heading["name"] for heading in headings], "counts": matrix.tolist()},
    }


def adjusted_rand(counts: NDArray[np.float64]) -> float:
    def pairs(sizes: NDArray[np.float64]) -> int:
        # Python's integers, since the products below overflow 64 bits on a large scene.
        return sum(int(size) * (int(size) - 1) // 2 for size in sizes[sizes > 0])

    in_both, in_map, in_reference = pairs(counts), pairs(counts.sum(axis=1)), pairs(counts.sum(axis=0))
    if in_both == in_map == in_reference:
        return 1.0
    total, expected = pairs(counts.sum(keepdims=True)), in_map * in_reference
    return 2 * (in_both * total - expected) / ((in_map + in_reference) * total - 2 * expected)


def normalised_mutual_information(counts: NDArray[np.float64]) -> float:
    """Over the arithmetic mean of the two entropies."""

    def entropy(sizes: NDArray[np.float64]) -> float:
        shares = sizes[sizes > 0] / sizes.sum()
        return float(-shares @ np.log(shares))

    separate = entropy(counts.sum(axis=1)) + entropy(counts.sum(axis=0))
    return max(2 * (separate - entropy(counts)) / separate, 0.0) if separate else 1.0
