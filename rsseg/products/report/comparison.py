"""Methods and class counts side by side: compare.csv and compare.html."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import rasterio

from rsseg.core.legend import LandClass, Legend
from rsseg.products.report.indices import describe_index
from rsseg.products.report.pictures import image_jpegs, paletted_png, read_classes
from rsseg.products.report.rendering import data_url, render
from rsseg.products.tables import write_csv
from rsseg.scenes.scene import Scene

Row = Mapping[str, Any]

THUMBNAIL_SIDE = 500


class _Figure(NamedTuple):
    key: str
    title: str
    better: str
    source: tuple[str, str]
    """The row's part, and the key within it."""


_ASSESSED = (
    _Figure("overall_accuracy", "Accuracy, %", "higher", ("accuracy", "overall")),
    _Figure("kappa", "Kappa", "higher", ("accuracy", "kappa")),
    _Figure("macro_f1", "Mean F1, %", "higher", ("accuracy", "macro_f1")),
    _Figure("difference_total", "Difference rate, %", "lower", ("difference_rate", "total")),
    _Figure("difference_max", "Largest difference, pp", "lower", ("difference_rate", "max")),
    _Figure("difference_mean", "Mean difference, pp", "lower", ("difference_rate", "mean")),
)


def write_comparison(folder: Path, rows: Sequence[Row], scene: Scene | None = None) -> list[Path]:
    """Each row is a run: `method`, `classes`, `seconds`, `validity`, `difference_rate`, `accuracy`, `map` and `error`.

    `map` is a landcover.tif, whose colour table the thumbnail takes. The image of `scene` is shown beside the maps.
    """
    indices = dict.fromkeys(
        key for row in rows for key, value in (row.get("validity") or {}).items() if not isinstance(value, list)
    )
    figures = [*_ASSESSED, *(_Figure(key, *describe_index(key), ("validity", key)) for key in indices)]
    runs = [
        {
            **{key: row.get(key) for key in ("method", "classes", "seconds", "error")},
            **{figure.key: (row.get(figure.source[0]) or {}).get(figure.source[1]) for figure in figures},
        }
        for row in rows
    ]
    table, page = folder / "compare.csv", folder / "compare.html"
    header = ["method", "classes", "seconds", *(figure.key for figure in figures), "error"]
    write_csv(table, [header, *([run[key] for key in header] for run in runs)])

    columns = [_column("seconds", "Seconds", "lower", runs), *(_column(*figure[:3], runs) for figure in _ASSESSED)]
    render(
        page,
        "comparison.html",
        title=scene.name if scene else "Methods side by side",
        runs=[{**run, "thumbnail": _thumbnail(row.get("map"))} for run, row in zip(runs, rows, strict=True)],
        columns=[column for column in columns if column],
        indices=[column for key in indices if (column := _column(key, *describe_index(key), runs))],
        image=scene and data_url(image_jpegs(scene, [THUMBNAIL_SIDE])[0], "jpg"),
        best_case=any((row.get("accuracy") or {}).get("best_case") for row in rows),
    )
    return [table, page]


def _column(key: str, title: str, better: str, runs: Sequence[Row]) -> dict[str, Any] | None:
    values = [run[key] for run in runs if run[key] is not None and not run["error"]]
    if not values:
        return None
    best = (max if better == "higher" else min)(values) if better and len(set(values)) > 1 else None
    return {"key": key, "title": title, "better": better, "best": best}


def _thumbnail(path: Path | None) -> str | None:
    if path is None:
        return None
    _, numbers, colors = read_classes(path, _legend_of(path), THUMBNAIL_SIDE)
    return data_url(paletted_png(numbers, colors, THUMBNAIL_SIDE))


def _legend_of(path: Path) -> Legend:
    with rasterio.open(path) as raster:
        colors = raster.colormap(1)
    return tuple(LandClass(value, "", f"#{bytes(colors[value][:3]).hex()}") for value in range(1, len(colors)))
