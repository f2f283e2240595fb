"""Small scenes with known classes."""

from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from scipy import ndimage

SAMPLE = Path(__file__).parents[1] / "sample_data"
BANDS = ("blue", "green", "red", "nir", "swir1", "swir2")
UTM = {"crs": "EPSG:32648", "transform": Affine(30, 0, 500_000, 0, -30, 2_300_000)}
SPECTRA = {
    "water": (600, 550, 400, 250, 120, 90),
    "forest": (300, 520, 330, 3100, 1400, 600),
    "crops": (550, 950, 800, 4300, 2500, 1300),
    "town": (1500, 1650, 1800, 2200, 2700, 2500),
}


def patches(shape, classes, seed=0, smoothness=7):
    """Blobs of the values 1 to `classes`."""
    fields = np.random.default_rng(seed).standard_normal((classes, *shape))
    return (ndimage.gaussian_filter(fields, (0, smoothness, smoothness)).argmax(0) + 1).astype("uint8")


def image_of(truth, seed=0, noise=0.05):
    """(band, row, column) reflectance x 10000; the values of `truth` count through SPECTRA from 1."""
    clean = np.array(list(SPECTRA.values()), float).T[:, truth - 1]
    rng = np.random.default_rng(seed)
    return (
        (clean * (1 + noise * rng.standard_normal(clean.shape)) + rng.normal(0, 10, clean.shape))
        .clip(1)
        .astype("uint16")
    )


def write_raster(path, values, names=None, **profile):
    values = np.asarray(values).reshape(-1, *np.shape(values)[-2:])
    count, height, width = values.shape
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    profile = {"driver": "GTiff", **UTM, **profile}
    with rasterio.open(path, "w", height=height, width=width, count=count, dtype=values.dtype, **profile) as out:
        out.write(values)
        if names:
            out.descriptions = names
    return Path(path)


def read_band(path):
    with rasterio.open(path) as raster:
        return raster.read(1)
