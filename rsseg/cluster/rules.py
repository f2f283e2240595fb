"""Rules give memberships to points. They are what clustering makes, a model saves and painting applies."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.points import Points


@dataclass(frozen=True)
class Anchoring:
    """How a new site adapts a rule to its own points."""

    strength: float
    steps: int = 10
    rounds: int = 5
    local_prior: float = 0.5
    prior_power: float = 0.88


class Rule(ABC):
    @abstractmethod
    def bounds(self, points: Points) -> NDArray:
        """(bound, cluster, point): lower and upper memberships, or a single row where they are the same."""

    def memberships(self, points: Points) -> NDArray:
        return midpoint(self.bounds(points))

    def anchored(self, points: Points, anchoring: Anchoring) -> Rule:
        """This rule as one more collaborating site holding `points` would have it."""
        return self


def midpoint(bounds: NDArray) -> NDArray:
    """(cluster, point) memberships that sum to 1."""
    if len(bounds) == 1:
        return bounds[0]
    middle = bounds[0] + bounds[1]
    middle /= middle.sum(0)
    return middle


@dataclass(frozen=True)
class Blend(Rule):
    """A weighted mean of rules whose clusters are aligned."""

    rules: tuple[Rule, ...]
    shares: NDArray

    def bounds(self, points: Points) -> NDArray:
        return np.asarray(sum(float(s) * rule.bounds(points) for s, rule in zip(self.shares, self.rules, strict=True)))


@dataclass(frozen=True)
class Merged(Rule):
    """A rule whose clusters are dealt to classes."""

    rule: Rule
    shares: NDArray
    """(class, cluster); each column sums to 1."""

    @classmethod
    def into(cls, rule: Rule, class_of_cluster: NDArray, classes: int) -> Merged:
        return cls(rule, np.eye(classes)[:, class_of_cluster])

    def bounds(self, points: Points) -> NDArray:
        bounds = self.rule.bounds(points)
        return np.minimum(self.shares.astype(bounds.dtype) @ bounds, 1)

    def anchored(self, points: Points, anchoring: Anchoring) -> Rule:
        return replace(self, rule=self.rule.anchored(points, anchoring))
