"""Puts pictures and figures together as one self-contained page."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rsseg.core.files import Json, read_json
from rsseg.products.report import pictures
from rsseg.products.report.charts import Chart, Series, line_chart, round_step
from rsseg.products.report.rendering import data_url, render

ACCENT = "#1d6b57"
MAX_CHANGES = 300
_MAX_OVERLAID_SPECTRA = 12
_MAX_CONFUSIONS = 30


@dataclass(frozen=True)
class SceneEntry:
    """A scene that was mapped, or with `error` one that failed."""

    name: str
    report: Json | None = None
    """The content of its report.json."""
    pictures: Path | None = None
    """The folder that `draw_scene` filled."""
    error: str | None = None


class _Detail(NamedTuple):
    """What the page can afford for each scene."""

    up_to_scenes: float
    picture_side: int
    uncertainty_side: int
    table_rows: int
    matrix_classes: int


_DETAILS = (
    _Detail(4, pictures.SIDES[0], pictures.SIDES[0], 1100, 24),
    _Detail(24, pictures.SIDES[1], pictures.SIDES[1], 40, 16),
    _Detail(300, pictures.SIDES[2], pictures.SIDES[3], 12, 8),
    _Detail(np.inf, pictures.SIDES[3], pictures.SIDES[3], 8, 0),
)


def write_report(
    path: Path,
    scenes: Sequence[SceneEntry],
    *,
    fit: Json | None = None,
    settings: str | None = None,
    pooled: Json | None = None,
    changes: Sequence[Json] = (),
) -> None:
    """`settings` is YAML text. `pooled`, the assessment of all scenes together, and `changes` are for a batch."""
    detail = next(detail for detail in _DETAILS if len(scenes) <= detail.up_to_scenes)
    is_batch = len(scenes) > 1
    mapped = [
        {"number": number, **_scene_view(scene, detail, is_batch)}
        for number, scene in enumerate((scene for scene in scenes if scene.report is not None), 1)
    ]
    legend = mapped[0]["report"]["areas"]["classes"] if mapped else []
    fit = fit or {}
    render(
        path,
        "report.html",
        is_batch=is_batch,
        scenes=mapped,
        failed=[scene for scene in scenes if scene.report is None],
        legend=legend,
        colors={entry["value"]: entry["color"] for entry in legend},
        pooled=pooled,
        changes=_change_view(changes),
        fit=fit,
        charts=_fit_charts(fit, legend),
        settings=settings,
        detail=detail,
        full_detail=_DETAILS[0],
        ramp=", ".join(pictures.AMBIGUITY_RAMP),
        ambiguous=pictures.AMBIGUOUS,
        confusions=_confusions,
    )


def _scene_view(scene: SceneEntry, detail: _Detail, with_thumbnail: bool) -> dict[str, Any]:
    view: dict[str, Any] = {"name": scene.name, "report": scene.report}
    if scene.pictures is None:
        return view
    index = read_json(scene.pictures / pictures.INDEX)
    files = {
        "map": f"map-{detail.picture_side}.png",
        "image": index.get("image_bands") and f"image-{detail.picture_side}.jpg",
        "uncertainty": index.get("uncertainty") and f"uncertainty-{detail.uncertainty_side}.png",
        "thumbnail": with_thumbnail and f"map-{pictures.SIDES[-1]}.png",
    }
    urls = {kind: data_url((scene.pictures / name).read_bytes(), name[-3:]) for kind, name in files.items() if name}
    return {**view, **index, "urls": urls, "scale_bar": _scale_bar(index["ground_width_m"])}


def _scale_bar(width_m: float | None) -> dict[str, Any] | None:
    if not width_m:
        return None
    length = round_step(width_m / 4)
    return {"pct": 100 * length / width_m, "label": f"{length / 1000:g} km" if length >= 1000 else f"{length:g} m"}


def _confusions(matrix: Json, limit: int) -> list[dict[str, Any]]:
    """The largest cells off the diagonal, for a matrix too large to show."""
    counts, names = np.array(matrix["counts"]), matrix["classes"]
    wrong = counts - np.diag(counts.diagonal())
    largest = np.argsort(-wrong, axis=None, kind="stable")[: min(limit, _MAX_CONFUSIONS)]
    return [
        {"mapped": names[row], "reference": names[column], "count": int(count), "pct": 100 * count / counts.sum()}
        for row, column in zip(*np.unravel_index(largest, wrong.shape), strict=True)
        if (count := float(wrong[row, column]))
    ]


def _change_view(changes: Sequence[Json]) -> list[dict[str, Any]]:
    """For each pair of scenes: the share that changed class, and its largest changes."""
    pairs: dict[tuple[str, str], list[Json]] = {}
    for row in changes:
        pairs.setdefault((row["from_scene"], row["to_scene"]), []).append(row)
    limit = min(max(MAX_CHANGES // max(len(pairs), 1), 3), 12)
    views = []
    for (before, after), rows in pairs.items():
        size = "pixels" if rows[0]["area_ha"] is None else "area_ha"
        total = sum(row[size] for row in rows) or 1
        moved = [{**row, "pct": 100 * row[size] / total} for row in rows if row["from_value"] != row["to_value"]]
        moved.sort(key=lambda row: -row["pct"])
        views.append({"before": before, "after": after, "pct": sum(row["pct"] for row in moved), "rows": moved[:limit]})
    return views


def _curve(labels: Sequence[object], values: Sequence[float | None], **options: Any) -> Chart | None:
    return line_chart(labels, [Series("", ACCENT, values)], **options)


def _fit_charts(fit: Json, legend: Sequence[Json]) -> dict[str, Any]:
    charts: dict[str, Any] = {}
    if spectra := fit.get("spectra"):
        series = [
            Series(entry["name"], entry["color"], mean, spread)
            for entry, mean, spread in zip(legend, spectra["mean"], spectra["spread"], strict=False)
        ]
        charts["spectrum_of_each"] = line_chart(spectra["bands"], series)
        if len(series) <= _MAX_OVERLAID_SPECTRA:
            charts["spectra"] = line_chart(spectra["bands"], [one._replace(spread=None) for one in series])
    if movement := (fit.get("convergence") or {}).get("movement"):
        charts["convergence"] = _curve(range(1, len(movement) + 1), movement, log=True)
    class_count = fit.get("class_count") or {}
    if scan := class_count.get("self_updating"):
        charts["self_updating"] = _curve([f"{step['r']:.3g}" for step in scan], [step["groups"] for step in scan])
    if candidates := class_count.get("candidates"):
        counts = [candidate["classes"] for candidate in candidates]
        charts["candidates"] = {
            key: _curve(counts, [candidate.get(key) for candidate in candidates], mark=class_count.get("chosen"))
            for key in dict.fromkeys(key for candidate in candidates for key in candidate)
            if key != "classes" and all(isinstance(candidate.get(key), int | float | None) for candidate in candidates)
        }
    return charts
