"""What rsseg sees in a scene, as plain text."""

import math

import numpy as np

from rsseg.core.grid import Grid
from rsseg.io.crs import bounds_of, crs_name
from rsseg.scenes.bands import listing
from rsseg.scenes.scene import Scene
from rsseg.scenes.survey import Survey


def describe(scene: Scene, survey: Survey) -> str:
    grid, about = scene.grid, "" if survey.is_exact else "about "
    count = f" ({round(survey.valid_share * grid.height * grid.width):,} pixels)" if survey.is_exact else ""
    facts = [
        ("source", scene.source),
        ("size", f"{grid.width} x {grid.height} pixels, {scene.dtype}"),
        *_placement(grid),
        ("valid", f"{about}{survey.valid_share:.1%}{count}"),
    ]
    if survey.cloud_share is not None:
        facts.append(("clouds", f"{about}{survey.cloud_share:.1%} of the imaged pixels, masked with their shadows"))
    if scene.spare_bands:
        facts.append(("unused", f"{listing([band.name for band in scene.spare_bands])} (choose them with `bands`)"))
    facts += [("note", note) for note in scene.notes]
    return "\n".join([scene.name, *(f"  {label:<8}{text}" for label, text in facts), "", *_band_table(scene, survey)])


def _placement(grid: Grid) -> list[tuple[str, str]]:
    if grid.gcps:
        return [("crs", f"{len(grid.gcps)} ground control points in {crs_name(grid.gcp_crs)}")]
    if grid.crs is None and grid.transform.is_identity:
        return [("crs", "none")]
    a, b, _, d, e, _ = grid.transform[:6]
    unit = f" {grid.crs.units_factor[0]}" if grid.crs else ""
    return [
        ("crs", crs_name(grid.crs) if grid.crs else "none"),
        ("pixel", f"{math.hypot(a, d):.6g} x {math.hypot(b, e):.6g}{unit}{', rotated' if b or d else ''}"),
        ("bounds", ", ".join(f"{edge:.9g}" for edge in bounds_of(grid))),
    ]


def _band_table(scene: Scene, survey: Survey) -> list[str]:
    rows = [("band", "name", "2%", "median", "98%", "")]
    for number, (band, stored) in enumerate(zip(scene.bands, survey.values, strict=True), 1):
        low, median, high = np.percentile(stored * band.scale + band.offset, [2, 50, 98])
        remarks = list(band.aliases)
        if (band.scale, band.offset) != (1, 0):
            remarks.append(f"stored x {band.scale:.6g} {'-' if band.offset < 0 else '+'} {abs(band.offset):.6g}")
        if not np.ptp(stored):
            remarks.append("constant")
        rows.append((str(number), band.name, f"{low:.5g}", f"{median:.5g}", f"{high:.5g}", ", ".join(remarks)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
