"""Looks at images without mapping them.

`descriptions` gives the text of `rsseg info`: each scene's grid, bands and valid share, from the same survey that a run
makes. `fitting_config` gives that of `rsseg init`. Neither needs an output folder or a choice of classes.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from rsseg.assess.pixel_area import pixel_areas
from rsseg.config.load import load_settings
from rsseg.config.schema import DraftConfig, InputSettings
from rsseg.config.template import starter_config
from rsseg.core.grid import Grid
from rsseg.errors import InputError
from rsseg.granules import network
from rsseg.io.cache import decoding_session
from rsseg.io.crs import bounds_of, crs_name, is_georeferenced
from rsseg.scenes.bands import listing, shared_band_names
from rsseg.scenes.indices import possible_indices
from rsseg.scenes.scene import Scene
from rsseg.scenes.survey import Survey, survey
from rsseg.sources.discover import find_sources
from rsseg.sources.opening import open_scene

_PERCENTILES = {"2%": 2, "median": 50, "98%": 98}
_LABEL_WIDTH = 8
_VISION_PIXEL_M = 3
"""Finer pixels show the shapes of trees, roofs and roads, which a model of photographs can tell apart."""


def descriptions(images: Sequence[str], overrides: Sequence[str]) -> Iterator[str | InputError]:
    """For each scene, its description or the reason that it cannot be read. Any of a run's keys may be overridden."""
    settings = load_settings(DraftConfig, {"inputs": list(images)}, overrides)
    with decoding_session():
        for source in find_sources(settings, skip=settings.non_inputs):
            try:
                scene = open_scene(source, settings)
                yield describe(scene, survey(scene))
            except InputError as error:
                yield error


def fitting_config(images: Sequence[str]) -> str:
    """A commented config that offers the bands and indices that these images share."""
    settings = load_settings(InputSettings, {"inputs": list(images)})
    with decoding_session():
        scenes = [open_scene(source, settings) for source in find_sources(settings)]
    band_names = shared_band_names(scenes)
    found = f"Found {len(scenes)} scene(s): {listing([scene.name for scene in scenes])}"
    notes = [found, *scenes[0].notes]
    suits_vision = all(_suits_vision(scene.grid) for scene in scenes)
    has_vision = suits_vision and network.is_installed()
    if suits_vision:
        advice = "It is on below" if has_vision else f"To use it, {network.INSTALL_COMMAND} and uncomment it below"
        notes.append(f"Pixels under {_VISION_PIXEL_M} m suit features.vision, which is slow without a GPU.\n{advice}.")
    return starter_config(
        images,
        band_names,
        indices=possible_indices(band_names),
        notes=notes,
        vision="on" if has_vision else "offered" if suits_vision else None,
    )


def describe(scene: Scene, found: Survey) -> str:
    """What rsseg sees in a scene, as plain text."""
    grid = scene.grid
    about = "" if found.is_exact else "about "
    count = f" ({round(found.valid_share * grid.height * grid.width):,} pixels)" if found.is_exact else ""
    facts = [
        ("source", scene.source),
        ("size", f"{grid.width} x {grid.height} pixels, {scene.dtype}"),
        *_georeference(grid),
        ("valid", f"{about}{found.valid_share:.1%}{count}"),
    ]
    if found.cloud_share is not None:
        facts.append(("clouds", f"{about}{found.cloud_share:.1%} of the imaged pixels, masked with their shadows"))
    if scene.spare_bands:
        facts.append(("unused", f"{listing([band.name for band in scene.spare_bands])} (choose them with `bands`)"))
    facts += [("note", note) for note in scene.notes]
    lines = [f"  {label:<{_LABEL_WIDTH}}{text}" for label, text in facts]
    return "\n".join([scene.name, *lines, "", *_band_table(scene, found)])


def _suits_vision(grid: Grid) -> bool:
    areas = pixel_areas(grid)
    # To the centimetre, as a projection's scale makes a nominal 3 m a little more or less on the ground.
    return areas is not None and round(math.sqrt(areas.mean_m2), 2) < _VISION_PIXEL_M


def _georeference(grid: Grid) -> list[tuple[str, str]]:
    if grid.gcps:
        return [("crs", f"{len(grid.gcps)} ground control points in {crs_name(grid.gcp_crs)}")]
    if grid.crs is None and not is_georeferenced(grid):
        return [("crs", "none")]
    transform = grid.transform
    width = math.hypot(transform.a, transform.d)
    height = math.hypot(transform.b, transform.e)
    unit = f" {grid.crs.units_factor[0]}" if grid.crs else ""
    rotation = ", rotated" if transform.b or transform.d else ""
    return [
        ("crs", crs_name(grid.crs) if grid.crs else "none"),
        ("pixel", f"{width:.6g} x {height:.6g}{unit}{rotation}"),
        ("bounds", ", ".join(f"{edge:.9g}" for edge in bounds_of(grid))),
    ]


def _band_table(scene: Scene, found: Survey) -> list[str]:
    rows = [["band", "name", *_PERCENTILES, ""]]
    for number, (band, stored) in enumerate(zip(scene.bands, found.values, strict=True), 1):
        levels = np.percentile(stored * band.scale + band.offset, list(_PERCENTILES.values()))
        remarks = list(band.aliases)
        if band.scale != 1 or band.offset != 0:
            sign = "-" if band.offset < 0 else "+"
            remarks.append(f"stored x {band.scale:.6g} {sign} {abs(band.offset):.6g}")
        if not np.ptp(stored):
            remarks.append("constant")
        rows.append([str(number), band.name, *(f"{level:.5g}" for level in levels), ", ".join(remarks)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
