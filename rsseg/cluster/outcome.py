"""What a clustering method hands back."""

from dataclasses import dataclass, field
from typing import Any

from rsseg.cluster.rules import Rule


@dataclass(frozen=True)
class FitResult:
    shared: Rule
    """The rule of all sites together, for points that belong to none."""
    by_site: list[Rule] = field(default_factory=list)
    """Empty where the sites were pooled."""
    record: dict[str, Any] = field(default_factory=dict)
    """How the fit went, as JSON for the report."""


def convergence(movements: list[float], tolerance: float) -> dict[str, Any]:
    return {"converged": movements[-1] <= tolerance, "iterations": len(movements), "movement": movements}
