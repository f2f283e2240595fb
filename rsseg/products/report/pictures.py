"""A scene's pictures, kept as files so that a resumed batch need not draw them again."""

import io
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from PIL import Image

from rsseg.assess.pixel_area import pixel_areas
from rsseg.core.files import write_json
from rsseg.core.grid import Box, Grid
from rsseg.core.legend import Legend
from rsseg.core.workers import Workers
from rsseg.products import quantise
from rsseg.products.cog import UNCACHED
from rsseg.products.preview import PREVIEW_SIDE, preview_of, uncertainty_preview
from rsseg.products.styles import rgb
from rsseg.products.thinning import Thinning
from rsseg.scenes.bands import band_for_role
from rsseg.scenes.scene import Scene

Color = tuple[int, int, int]

SIDES = (PREVIEW_SIDE, 500, 250, 125)
"""Each picture comes in these sizes, since the size of the batch decides which the page can afford."""
INDEX = "pictures.json"
AMBIGUITY_RAMP = ("#fcf8e8", "#f9cf7a", "#ee7d4a", "#b2305f", "#3b0f52")
AMBIGUOUS = 0.8
HISTOGRAM_BINS = 20

_COMPOSITES = (("red", "green", "blue"), ("swir1", "nir", "red"), ("nir", "red", "green"))
_RAMP_STEPS = 15
_MID_TONE = 0.4
_TONE_STEPS = 1000
_READ_BYTES = 32 << 20
_READ_SIDE = 2048
_NO_IMAGE = (238, 240, 238)


def draw_scene(
    scene: Scene | None,
    classes: Path,
    legend: Legend,
    folder: Path,
    scratch: Path | None = None,
    workers: Workers | None = None,
) -> None:
    """Draw the image (if any), the class raster and the uncertainty into `folder`; its index file is written last.

    `scratch` is that of a `write_maps` with the product `report`. Run this as one task, or call it with `workers` to
    spread the reading of a large image.
    """
    folder.mkdir(parents=True, exist_ok=True)
    grid, class_numbers, colors = read_classes(classes, legend, PREVIEW_SIDE)
    index: dict[str, Any] = {"shape": class_numbers.shape, "ground_width_m": _ground_width_m(grid)}
    for side in SIDES:
        (folder / f"map-{side}.png").write_bytes(paletted_png(class_numbers, colors, side))
    if scene is not None:
        index["image_bands"] = [scene.band_names[band] for band in dict.fromkeys(_composite(scene.band_names))]
        for side, picture in zip(SIDES, image_jpegs(scene, SIDES, workers), strict=True):
            (folder / f"image-{side}.jpg").write_bytes(picture)
    if scratch is not None:
        with rasterio.open(uncertainty_preview(scratch).vrt) as raster:
            ambiguity, widths, values = raster.read()
        index["uncertainty"] = _summary(ambiguity, widths, values, legend)
        shades = np.where(values > 0, 1 + ambiguity.astype(np.uint16) * _RAMP_STEPS // (quantise.ONE + 1), 0)
        for side in SIDES:
            picture = paletted_png(_upright(shades.astype(np.uint8), grid), _ramp(), side)
            (folder / f"uncertainty-{side}.png").write_bytes(picture)
    write_json(folder / INDEX, index)


def read_classes(path: Path, legend: Legend, side: int) -> tuple[Grid, NDArray[np.uint8], list[Color]]:
    """A class raster at most `side` pixels across, as numbers from 1 into a list of colours; 0 where there is no class.

    In a foreign map many values may share a class, so `legend` may be longer than 255 and in any order.
    """
    with rasterio.Env(**UNCACHED), rasterio.open(path) as raster:
        grid = Grid.of(raster)
        codes = raster.read(1, out_shape=Thinning.to_fit(grid, side).box(grid.box).shape, masked=True)
    entries = sorted(legend, key=lambda entry: entry.value)
    values = np.array([entry.value for entry in entries])
    colors, color_of_entry = np.unique([entry.color for entry in entries], return_inverse=True)
    places = np.searchsorted(values, codes.data).clip(max=len(values) - 1)
    numbers = np.where((values[places] == codes.data) & ~codes.mask, color_of_entry[places] + 1, 0)
    return grid, _upright(numbers.astype(np.uint8), grid), list(map(rgb, colors))


def image_jpegs(scene: Scene, falling_sides: Sequence[int], workers: Workers | None = None) -> list[bytes]:
    sample = _sample(scene, _composite(scene.band_names), workers or Workers())
    image = Image.fromarray(_upright(_stretched(*sample), scene.grid))
    jpegs = []
    for side in falling_sides:
        image.thumbnail((side, side))
        jpegs.append(_encoded(image, "JPEG", quality=82))
    return jpegs


def paletted_png(numbers: NDArray[np.uint8], colors: Sequence[Color], side: int) -> bytes:
    """`numbers` count through `colors` from 1; 0 is transparent."""
    step = math.ceil(max(numbers.shape) / side)
    image = Image.fromarray(numbers[::step, ::step])
    image.putpalette(bytes(channel for color in [_NO_IMAGE, *colors] for channel in color))
    return _encoded(image, "PNG", transparency=0, compress_level=4)


def _encoded(image: Image.Image, kind: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def _upright(picture: NDArray[np.uint8], grid: Grid) -> NDArray[np.uint8]:
    return picture[::-1] if grid.crs and grid.transform.e > 0 else picture


def _ground_width_m(grid: Grid) -> float | None:
    """Only where pixels are square on the ground, so that one scale bar serves."""
    areas = pixel_areas(grid)
    across, down = (math.hypot(*vector) for vector in grid.transform.column_vectors[:2])
    if areas is None or not grid.crs or not grid.crs.is_projected or not math.isclose(across, down, rel_tol=0.02):
        return None
    return math.sqrt(areas.mean_m2) * grid.width


def _composite(names: tuple[str, ...]) -> list[int]:
    """The bands to show as red, green and blue."""
    for roles in _COMPOSITES:
        found = [band for role in roles if (band := band_for_role(names, role)) is not None]
        if len(found) == len(roles):
            return found
    if len(names) <= 3:
        return {1: [0, 0, 0], 2: [0, 1, 0], 3: [0, 1, 2]}[len(names)]
    return [len(names) * sixths // 6 for sixths in (5, 3, 1)]


def _sample(scene: Scene, bands: list[int], workers: Workers) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    preview = preview_of(scene.grid)
    whole = preview.box(scene.grid.box)
    values, valid = np.zeros((len(bands), *whole.shape), np.float32), np.zeros(whole.shape, bool)
    side = _READ_SIDE
    while side > 256 and side**2 * len(scene.bands) * np.dtype(scene.dtype).itemsize > _READ_BYTES:
        side //= 2
    boxes = [box for box in scene.grid.box.tiles(side, side) if not preview.box(box).is_empty]
    for box, sample in zip(boxes, workers.map(partial(_sample_tile, scene, bands), boxes), strict=True):
        rows, columns = preview.box(box).within(whole)
        values[:, rows, columns], valid[rows, columns] = sample
    return values, valid


def _sample_tile(scene: Scene, bands: list[int], box: Box) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    rows, columns = preview_of(scene.grid).picks(box)
    pixels = scene.read(box)
    valid = pixels.valid[rows, columns].copy()
    return np.where(valid, pixels.values[:, rows, columns][bands], 0), valid


def _stretched(values: NDArray[np.float32], valid: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """(row, column, colour), with each band's 1st to 99th percentile across the range, and a dark image lifted."""
    picture = np.full((*valid.shape, 3), _NO_IMAGE, np.uint8)
    if valid.any():
        pixels = values[:, valid]
        low, middle, high = np.percentile(pixels[:, :: valid.sum() // 50_000 + 1], (1, 50, 99), axis=1)
        spans = np.where(high > low, high - low, 1)
        gamma = np.log(_MID_TONE) / np.log(np.clip(((middle - low) / spans).mean(), 0.15, _MID_TONE))
        tones = (np.linspace(0, 1, _TONE_STEPS + 1) ** gamma * 255).astype(np.uint8)
        for channel, band in enumerate(pixels):
            steps = ((band - low[channel]) * (_TONE_STEPS / spans[channel])).clip(0, _TONE_STEPS)
            picture[..., channel][valid] = tones[steps.astype(np.intp)]
    return picture


def _ramp() -> list[Color]:
    stops = np.array([rgb(color) for color in AMBIGUITY_RAMP]).T
    places = np.linspace(0, len(AMBIGUITY_RAMP) - 1, _RAMP_STEPS)
    red, green, blue = (np.interp(places, range(len(channel)), channel).astype(int).tolist() for channel in stops)
    return list(zip(red, green, blue, strict=True))


def _summary(
    ambiguity: NDArray[np.uint8], widths: NDArray[np.uint8], values: NDArray[np.uint8], legend: Legend
) -> dict[str, Any] | None:
    valid = values > 0
    if not valid.any():
        return None
    ambiguity, widths, values = ambiguity[valid], widths[valid], values[valid]
    counts, sums = np.bincount(values, minlength=256), np.bincount(values, ambiguity, 256)
    steps = np.bincount(ambiguity, minlength=quantise.ONE + 1) * 100 / len(values)
    # Bins of equally many steps, or the histogram would show a comb.
    shares = np.diff(
        np.interp(np.linspace(0, len(steps), HISTOGRAM_BINS + 1), range(len(steps) + 1), [0, *steps.cumsum()])
    )
    return {
        "mean_ambiguity": float(ambiguity.mean() / quantise.ONE),
        "mean_interval_width": float(widths.mean() / quantise.ONE),
        "ambiguous_pct": float(steps[round(AMBIGUOUS * quantise.ONE) :].sum()),
        "histogram_pct": shares.round(3).tolist(),
        "ambiguity_by_value": {
            str(entry.value): float(sums[entry.value] / counts[entry.value] / quantise.ONE)
            for entry in legend
            if counts[entry.value]
        },
    }
