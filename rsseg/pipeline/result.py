"""What a run hands back to Python."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rsseg.core.legend import Legend

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class RunResult:
    output: Path
    model: Path
    report: Path | None
    """report.html, if it was asked for."""
    legend: Legend
    maps: dict[str, Path]
    """Each mapped scene's landcover.tif, by the scene's name."""
    reports: dict[str, dict[str, Any]]
    """Each mapped scene's report.json."""
    pooled: dict[str, Any]
    """The assessment of all scenes together, laid out as in report.json."""
    failures: dict[str, str]
    """The cause for each scene that was not mapped."""
    notes: list[str]
    fit: dict[str, Any]
    """How the clustering went."""
    seconds: float
    """Spent on clustering and painting, whether now or in the run whose results were reused."""

    @property
    def areas(self) -> DataFrame:
        """A row for each scene and class."""
        return self._by_class("areas")

    @property
    def differences(self) -> DataFrame:
        """A row for each scene and class; empty without a reference."""
        return self._by_class("difference_rate")

    def _by_class(self, section: str) -> DataFrame:
        from pandas import DataFrame

        parts = {name: report[section]["classes"] for name, report in self.reports.items() if report[section]}
        return DataFrame([{"scene": name, **row} for name, rows in parts.items() for row in rows])
