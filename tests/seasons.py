"""Series of dates with known classes, of which two crops differ only in when they are green. All are seeded."""

import datetime

import numpy as np
from synthetic import BANDS, FARMLAND_SPECTRA, farmland, realistic_image_of, smooth_noise, write_raster

SHAPE = (120, 130)
SOIL = np.array([750, 1050, 1450, 2100, 3000, 2500])
CLOUD = np.array([3800, 3700, 3800, 4500, 3500, 2600])
PEAK_DAYS = {"early crop": 130, "late crop": 240}
BACKSCATTER_DB = np.array([(-22, -28), (-7, -12), (-11, -20), (-14, -17), (-3, -15)], float)
"""VV and VH of water, forest, the two crops and town."""


def spectra_on(date):
    day = date.timetuple().tm_yday
    green = np.array(FARMLAND_SPECTRA["crops"])
    crops = {name: SOIL + (green - SOIL) * np.exp(-(((day - peak) / 50) ** 2)) for name, peak in PEAK_DAYS.items()}
    return {
        "water": FARMLAND_SPECTRA["water"],
        "forest": FARMLAND_SPECTRA["forest"],
        **crops,
        "town": FARMLAND_SPECTRA["town"],
    }


def dates_of(year=2021, first=79, count=8, every=30):
    return [datetime.date(year, 1, 1) + datetime.timedelta(first + every * number) for number in range(count)]


def series(dates, seed=0, shape=SHAPE):
    """The true classes, and the (date, band, row, column) images."""
    truth, fields = farmland(shape, seed)
    images = [realistic_image_of(truth, fields, date.toordinal(), spectra_on(date)) for date in dates]
    return truth, np.array(images)


def clouds(count, share, seed=0, shape=SHAPE):
    """(date, row, column): a different `share` of each date."""
    fields = smooth_noise(np.random.default_rng(seed), (count, *shape), (0, 10, 10))
    return fields > np.quantile(fields, 1 - share, axis=(1, 2), keepdims=True)


def write_dates(folder, dates, images, gaps=None):
    """One file a date, with nodata in its `gaps`. Returns the entry of `inputs`."""
    images = images if gaps is None else np.where(gaps[:, None], 0, images)
    for date, image in zip(dates, images, strict=True):
        write_raster(folder / f"{date}.tif", image, BANDS, nodata=0)
    return {"name": "farm", "dates": str(folder / "*.tif")}


def radar_power(truth, seed=0, looks=5):
    """(2, row, column) VV and VH, with speckle."""
    power = 10 ** (BACKSCATTER_DB.T[:, truth - 1] / 10)
    return (power * np.random.default_rng(seed).gamma(looks, 1 / looks, power.shape)).astype("float32")


def write_samples(path, truth, count=12, seed=0):
    """A label raster with so many pixels of each class."""
    rng = np.random.default_rng(seed)
    labels = np.zeros_like(truth)
    for value in np.unique(truth[truth > 0]):
        labels.flat[rng.choice(np.flatnonzero(truth == value), count, replace=False)] = value
    return str(write_raster(path, labels, nodata=0))
