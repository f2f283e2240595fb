"""Classes from labelled examples: kernel regression onto the labels (a Gaussian process), calibrated by leave-one-out.

Every example is a prototype, so one class can hold unlike spectra, such as bright and dark roofs. The kernel has two
parts: one over features, which serves every scene, and one over features and place, which acts only near an example.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.gaussians import interval_softmax
from rsseg.cluster.points import Points, squared_distances
from rsseg.cluster.rules import Rule
from rsseg.core.jit import compiled
from rsseg.core.simd import LANES, aligned_zeros, exp, full, load, sqrt, store

MAX_EXAMPLES = 1200
_LANDMARKS = 64
_WHITENING, _LENGTH, _NOISE = 0.5, 1.8, 0.1
_LOCAL_SHARE, _LOCAL_NARROWING = 0.6, 3
_REACH_CELLS = 20
_SHARPNESSES = np.geomspace(5, 30, 15)
_SHARPENING = 1.2


class TrainingSamples(NamedTuple):
    """One column a labelled pixel, with its granule's features."""

    features: NDArray
    classes: NDArray
    """From 0."""
    places: NDArray
    """(3, example): the scene's number, and the row and column of the granule's cell."""

    @classmethod
    def joined(cls, parts: list[TrainingSamples]) -> TrainingSamples:
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))

    def take(self, chosen: NDArray) -> TrainingSamples:
        return TrainingSamples(*(array[..., chosen] for array in self))


def in_turn(classes: NDArray, lots: NDArray, limit: int) -> NDArray[np.intp]:
    """At most `limit` indices, from each class in turn and by rising lot."""
    order = np.lexsort((lots, classes))
    turns = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    return order[np.argsort(turns, kind="stable")[:limit]]


@dataclass(frozen=True)
class KernelRegression(Rule):
    metric: NDArray
    landmarks: NDArray
    """(landmark, feature), under `metric`."""
    coefficients: NDArray
    """(landmark, class)"""
    bias: NDArray
    temperatures: tuple[float, ...]

    def scores(self, points: Points) -> NDArray:
        if (*self.landmarks.shape, len(self.bias)) != (
            len(self.coefficients),
            len(self.metric),
            self.coefficients.shape[1],
        ):
            raise ValueError("the landmarks do not fit their coefficients")  # the kernel would not notice
        values = self.metric.astype(np.float32) @ points.padded_values[: self.metric.shape[1]]
        scores = np.repeat(self.bias[:, None].astype(np.float32), values.shape[1], 1)
        scratch = aligned_zeros((len(self.landmarks), LANES))
        _add_scores(
            values,
            np.ascontiguousarray(self.landmarks, np.float32),
            np.ascontiguousarray(self.coefficients, np.float32),
            scratch,
            scores,
        )
        return scores

    def bounds(self, points: Points) -> NDArray:
        return interval_softmax(self.scores(points), self.temperatures)[..., : points.count]


@dataclass(frozen=True)
class LocalResidual:
    """What one scene's examples add to the scores of like granules near them."""

    metric: NDArray
    features: NDArray
    """(example, feature), under `metric`."""
    cells: NDArray
    """(example, 2)"""
    classes: NDArray
    coefficients: NDArray
    """(example, class)"""
    reach: int = _REACH_CELLS
    narrowing: float = _LOCAL_NARROWING

    def reordered(self, order: NDArray) -> LocalResidual:
        return replace(self, classes=np.argsort(order)[self.classes], coefficients=self.coefficients[:, order])

    def check(self, classes: int) -> None:
        count = len(self.classes)
        if (self.features.shape, self.cells.shape, self.coefficients.shape) != (
            (count, len(self.metric)),
            (count, 2),
            (count, classes),
        ):
            raise ValueError("its samples do not fit its classes")

    def apply(
        self, memberships: NDArray, values: NDArray, corner: tuple[int, int], shape: tuple[int, int]
    ) -> NDArray[np.bool_]:
        """Update the (class, cell) `memberships` of a window. Returns which cells are labelled, and so pinned."""
        cells, pinned = self.cells - corner, np.zeros(shape[0] * shape[1], bool)
        near = np.flatnonzero(((cells > -self.reach) & (cells < np.add(shape, self.reach))).all(1))
        if not len(near):
            return pinned
        places = (values[: self.metric.shape[1]].T @ self.metric.T).reshape(*shape, -1)
        scores = np.zeros((len(pinned), len(memberships)))
        _add_local_scores(
            places,
            self.features[near],
            cells[near],
            self.coefficients[near],
            self.reach,
            float(self.narrowing),
            scores.reshape(*shape, -1),
        )
        memberships *= np.exp((scores.T - scores.max(1)).clip(-25))
        inside = near[((cells[near] >= 0) & (cells[near] < shape)).all(1)]
        labelled = cells[inside] @ (shape[1], 1)
        pinned[labelled], memberships[:, labelled] = True, 0
        np.add.at(memberships, (self.classes[inside], labelled), 1)
        memberships /= memberships.sum(0)
        return pinned


def fit_classifier(
    examples: TrainingSamples, classes: int, unlabelled: Points, temperatures: tuple[float, ...]
) -> tuple[KernelRegression, dict[int, LocalResidual]]:
    """`examples` come `in_turn`. Also returns the surroundings of the examples of each scene."""
    targets = np.eye(classes)[examples.classes]
    counts = targets.sum(0)
    weights = targets @ (1 / counts) / classes
    metric = _metric(examples.features.astype(float), targets, weights)
    features = metric @ examples.features
    likeness = np.exp(-np.sqrt(squared_distances(features, features)))
    marks = min(max(_LANDMARKS, 4 * classes), len(likeness))
    to_landmarks = np.linalg.solve(likeness[:marks, :marks] + 1e-6 * np.eye(marks), likeness[:marks])

    # With many examples, place alone would explain them, and nothing would be learnt for elsewhere.
    local_share = _LOCAL_SHARE * np.clip(np.sqrt(10 * classes / len(targets)), 1 / 3, 1)
    scenes, cells = examples.places[0], examples.places[1:].astype(float)
    nearness = (1 - np.sqrt(squared_distances(cells, cells)) / _REACH_CELLS).clip(0) ** 2 * (scenes[:, None] == scenes)
    covariance = likeness[:, :marks] @ to_landmarks + local_share * likeness**_LOCAL_NARROWING * nearness
    np.fill_diagonal(covariance, 1 + local_share + _NOISE)
    precision = np.linalg.inv(covariance)
    coefficients = precision @ (targets - 1 / classes)

    left_out, bias = targets - 1 / classes - coefficients / np.diag(precision)[:, None], -np.log(counts)
    losses = [weights @ _cross_entropy(sharpness * left_out + bias, targets) for sharpness in _SHARPNESSES]
    sharpness = _SHARPENING * _SHARPNESSES[np.argmin(losses)]
    error = weights @ ((sharpness * left_out + bias).argmax(1) != examples.classes)
    rule = KernelRegression(metric, features.T[:marks], sharpness * to_landmarks @ coefficients, bias, temperatures)
    # Where the examples are told apart without fail, how common a class is should not matter; and with very few,
    # its estimate runs away.
    trust = np.clip((np.median(counts) - 2) / 8, 0, 1)
    rule = replace(rule, bias=bias + min(1, 3 * error) * trust * np.log(_class_shares(rule, unlabelled)))
    local = sharpness * local_share * coefficients
    return rule, {
        int(scene): LocalResidual(
            metric, features.T[own], examples.places[1:, own].T, examples.classes[own], local[own]
        )
        for scene in np.unique(scenes)
        for own in [np.flatnonzero(scenes == scene)]
    }


def _metric(features: NDArray, targets: NDArray, weights: NDArray) -> NDArray:
    """Shrinks, by part, the directions in which examples of one class differ."""
    within = features - (features @ targets / targets.sum(0)) @ targets.T
    variances, axes = np.linalg.eigh((within * weights) @ within.T + 1e-6 * np.eye(len(features)))
    metric = (axes * (variances + 0.3 * variances.mean()) ** (-_WHITENING / 2)).T
    spread = np.sqrt(((metric @ (features - (features @ weights)[:, None])) ** 2).sum(0) @ weights)
    return metric / (_LENGTH * spread + 1e-9)


def _cross_entropy(scores: NDArray, targets: NDArray) -> NDArray:
    return np.logaddexp.reduce(scores, axis=1) - (scores * targets).sum(1)


def _class_shares(rule: KernelRegression, points: Points) -> NDArray:
    """Priors by expectation-maximisation on unlabelled points (Saerens et al. 2002)."""
    even = replace(rule, temperatures=(1.0,)).memberships(points).astype(float)
    shares = np.full(len(even), 1 / len(even))
    for _ in range(10):
        shares = shares * (even @ (points.weights / (shares @ even))) / points.total_weight + 0.05 / len(even)
    return shares


@compiled
def _add_scores(values: NDArray, landmarks: NDArray, coefficients: NDArray, likeness: NDArray, scores: NDArray) -> None:
    for point in range(0, values.shape[1], LANES):
        for landmark in range(len(landmarks)):
            distance = full(values, 0)
            for feature in range(len(values)):
                gap = load(values, (feature, point)) - landmarks[landmark, feature]
                distance += gap * gap
            store(likeness, (landmark, 0), exp(0 - sqrt(distance)))
        for own in range(len(scores)):
            score = load(scores, (own, point))
            for landmark in range(len(landmarks)):
                score += load(likeness, (landmark, 0)) * coefficients[landmark, own]
            store(scores, (own, point), score)


@compiled
def _add_local_scores(
    places: NDArray,
    features: NDArray,
    cells: NDArray,
    coefficients: NDArray,
    reach: int,
    narrowing: float,
    scores: NDArray,
) -> None:
    for example in range(len(cells)):
        own_row, own_column = cells[example, 0], cells[example, 1]
        for row in range(max(own_row - reach, 0), min(own_row + reach, places.shape[0])):
            for column in range(max(own_column - reach, 0), min(own_column + reach, places.shape[1])):
                nearness = 1 - np.sqrt((row - own_row) ** 2 + (column - own_column) ** 2) / reach
                if nearness > 0:
                    distance = 0.0
                    for feature in range(places.shape[2]):
                        distance += (places[row, column, feature] - features[example, feature]) ** 2
                    likeness = np.exp(-narrowing * np.sqrt(distance)) * nearness * nearness
                    for own in range(scores.shape[2]):
                        scores[row, column, own] += likeness * coefficients[example, own]
