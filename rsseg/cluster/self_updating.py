"""The self-updating process, which counts clusters by letting points drift together."""

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.methods.density import distances_within
from rsseg.cluster.points import Points, squared_distances

SHARPNESSES = tuple(2.5 * 2 ** (n / 2) for n in range(11))
_POINTS = 800
_LEAST_SHARE = 0.01
_MAX_STEPS = 60
_SAME_PLACE = 1e-3


def group_counts(points: Points, rng: np.random.Generator) -> list[int]:
    """For each of SHARPNESSES, the number of groups that hold a hundredth of the weight or more."""
    few = points.sample(_POINTS, rng)
    shares = few.weights.astype(float) / few.total_weight
    reach = shares @ distances_within(few) @ shares or 1.0
    places = (few.values - few.mean[:, None]) / reach
    return [int((_drift(places, shares, sharpness) >= _LEAST_SHARE).sum()) for sharpness in SHARPNESSES]


def longest_plateau(counts: list[int]) -> tuple[int, int]:
    """The count above 1 that stands longest, and for how many sharpnesses in a row."""
    runs = np.split(np.array(counts), np.flatnonzero(np.diff(counts)) + 1)
    return max(((int(run[0]), len(run)) for run in runs if run[0] > 1), key=lambda run: run[::-1], default=(0, 0))


def _drift(places: NDArray, shares: NDArray, sharpness: float) -> NDArray:
    """The groups' shares once the points stand still. Distances are in units of the mean pairwise distance."""
    for _ in range(_MAX_STEPS):
        distances = np.sqrt(squared_distances(places, places)).astype(np.float32)
        pulls = np.exp(-np.minimum(distances * sharpness, 60)) * (distances <= 1) * shares
        moved = places @ pulls.T / pulls.sum(1)
        is_still = np.abs(moved - places).max() < _SAME_PLACE / 10
        # Points that have met go on as one, so later steps are cheap.
        leaders, groups = np.unique((distances < (10 if is_still else 1) * _SAME_PLACE).argmax(1), return_inverse=True)
        places, shares = moved[:, leaders], np.bincount(groups, shares)
        if is_still:
            break
    return shares
