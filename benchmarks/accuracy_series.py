"""The scenes of accuracy.py's task `series`: many dates of one place, with gaps. The entry point is `read_series`.

rsseg gets the dates and their masks. The peers cannot take gaps, so they get the stack filled linearly in time.
"""

import shutil
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray
from scipy import ndimage
from scoring import LabelledScene

from rsseg.core.dates import date_in, day_number

_GAP_SHARE = 0.3
"""Of each date, where a series has no masks of its own."""
_GAPS_A_SIDE = 10
"""The scene's side, over the scale of those gaps."""


def is_series(place: Path) -> bool:
    return any(place.glob("dates/*.tif")) and (place / "reference.tif").exists()


def read_series(place: Path, folder: Path, seed: int) -> LabelledScene:
    """Copies the dates into `folder`, away from their reference, and writes a mask for each beside them."""
    paths = sorted(place.glob("dates/*.tif"))
    rng = np.random.default_rng(seed)
    for name in ("dates", "masks"):
        (folder / name).mkdir()
    images, seen = [], []
    for path in paths:
        with rasterio.open(shutil.copy(path, folder / "dates")) as raster:
            image = raster.read(out_dtype="float32")
            valid = raster.read_masks().all(axis=0) & np.isfinite(image).all(axis=0)
            grid = {key: raster.profile[key] for key in ("width", "height", "crs", "transform")}
        gaps = _gaps(place / "masks" / path.name, valid.shape, rng)
        with rasterio.open(folder / "masks" / path.name, "w", "GTiff", count=1, dtype="uint8", **grid) as out:
            out.write(gaps.astype("uint8"), 1)
        images.append(image)
        seen.append(valid & ~gaps)

    dates = [date_in(path.name) for path in paths]
    times = np.array([day_number(date) for date in dates] if all(dates) else range(len(dates)))
    filled = _interpolated(np.array(images), np.array(seen), times)
    valid = np.any(seen, axis=0)
    with rasterio.open(place / "reference.tif") as reference:
        truth = reference.read(1, masked=True).filled(0)
    return LabelledScene(folder / "dates", filled.reshape(-1, *valid.shape), valid, truth * valid)


def _gaps(mask: Path, shape: tuple[int, int], rng: np.random.Generator) -> NDArray:
    if mask.parent.exists():
        with rasterio.open(mask) as raster:
            return raster.read(1) != 0
    field = ndimage.gaussian_filter(rng.standard_normal(shape), min(shape) / _GAPS_A_SIDE)
    return field > np.quantile(field, 1 - _GAP_SHARE)


def _interpolated(images: NDArray, seen: NDArray, times: NDArray) -> NDArray:
    """(date, band, row, column). Before a pixel's first clear date and after its last, it keeps that date's value."""
    filled = np.zeros_like(images)
    order = times.argsort()
    for row, column in np.argwhere(seen.any(axis=0)):
        known = order[seen[order, row, column]]
        for band, values in enumerate(images[known, :, row, column].T):
            filled[:, band, row, column] = np.interp(times, times[known], values)
    return filled
