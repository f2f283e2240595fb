"""Estimates from a sample stratified by map class (Olofsson et al. 2014)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rsseg.core.figures import defined
from rsseg.core.files import Json

Z_95 = 1.96


def area_proportions(matrix: NDArray[np.int64], mapped: NDArray[np.float64]) -> NDArray[np.float64]:
    """The error matrix as shares of the map; NaN in the row of a mapped class that has no sample."""
    with np.errstate(invalid="ignore"):
        proportions = (mapped / mapped.sum())[:, None] * matrix / matrix.sum(axis=1, keepdims=True)
    return np.where(mapped[:, None] > 0, proportions, 0)


def stratified_estimates(
    matrix: NDArray[np.int64], mapped: NDArray[np.float64], names: Sequence[str], area_ha: float | None
) -> Json:
    """`mapped` is each map class's size in any unit, and `area_ha` their sum."""
    proportions, weights = area_proportions(matrix, mapped), (mapped / mapped.sum())[:, None]
    sizes = matrix.sum(axis=1, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        in_row = matrix / sizes
        row_variances = in_row * (1 - in_row) / (sizes - 1)
        variances = np.where(weights > 0, weights**2 * row_variances, 0)
        shares, share_variances = proportions.sum(axis=0), variances.sum(axis=0)
        producers, own = proportions.diagonal() / shares, variances.diagonal()
        producer_variances = ((1 - producers) ** 2 * own + producers**2 * (share_variances - own)) / shares**2

    def estimate(key: str, value: float, variance: float, scale: float = 100) -> Json:
        return {key: defined(scale * value), f"{key}_ci": defined(scale * Z_95 * np.sqrt(variance))}

    classes = [
        {
            "name": name,
            **estimate("share_pct", shares[at], share_variances[at]),
            **estimate("area_ha", shares[at], share_variances[at], area_ha or np.nan),
            **estimate("users", in_row[at, at], row_variances[at, at]),
            **estimate("producers", producers[at], producer_variances[at]),
        }
        for at, name in enumerate(names)
    ]
    return {**estimate("overall", proportions.trace(), own.sum()), "classes": classes}
