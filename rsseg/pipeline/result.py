"""What a run hands back: `RunResult`, and the notes that a user should read before trusting its maps.

The figures in it are plain dicts, laid out as report.json is. pandas is loaded only when a DataFrame is asked for.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rsseg.assess.results import Assessment, SceneReport
from rsseg.core.legend import Legend
from rsseg.scenes.bands import listing

if TYPE_CHECKING:
    from pandas import DataFrame

_MUCH_CLOUD_PCT = 5
"""A scene with this much masked gets a note, as its areas fall short by as much."""
_MUCH_UNFAMILIAR_PCT = 20
"""A scene with this much far from every class gets a note."""


@dataclass(frozen=True)
class RunResult:
    """The files and figures of a finished run."""

    output: Path
    model: Path
    report: Path | None
    """report.html, if it was asked for."""
    legend: Legend
    maps: dict[str, Path]
    """Each mapped scene's landcover.tif, by the scene's name."""
    change_maps: dict[tuple[str, str], Path]
    """Each change.tif, by the names of its two dates, if they were asked for."""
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

        rows = []
        for name, report in self.reports.items():
            if report[section]:
                rows += [{"scene": name, **row} for row in report[section]["classes"]]
        return DataFrame(rows)


def run_notes(reports: Iterable[SceneReport], pooled: Assessment, earlier_scenes: Sequence[str]) -> list[str]:
    """Notes on each scene, on classes that no pixel has, and on the maps that earlier runs left in the folder."""
    notes = []
    for report in reports:
        notes += [f"{report['scene']['name']}: {note}" for note in _scene_notes(report)]
    absent = [entry["name"] for entry in pooled["areas"]["classes"] if not entry["pixels"]]
    if absent:
        notes.append(
            f"No pixel is of {', '.join(absent)}: another class fits better everywhere, or its patches are too small."
        )
    if earlier_scenes:
        notes.append(
            f"The maps of {listing(earlier_scenes)} are from an earlier run under this legend, and are unchanged. "
            "summary.csv lists them; the report and the totals do not."
        )
    return notes


def _scene_notes(report: SceneReport) -> list[str]:
    notes = list(report["scene"]["notes"])
    cloud_pct = report["scene"]["cloud_pct"] or 0
    if cloud_pct >= _MUCH_CLOUD_PCT:
        notes.append(f"{cloud_pct:.0f}% of it is masked as cloud or shadow.")
    unfamiliar_pct = report["legend_fit"]["unfamiliar_pct"] if report["legend_fit"] else 0
    if unfamiliar_pct >= _MUCH_UNFAMILIAR_PCT:
        notes.append(
            f"{unfamiliar_pct:.0f}% of it is unlike every class, so the legend may not suit it. Fit with samples from "
            "it or more classes; or, for like cover in another season, with `features.scale: per_scene`."
        )
    return notes
