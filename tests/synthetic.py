"""Small scenes with known classes.

`patches` and `image_of` make easy scenes, of four far-apart spectra, for tests of everything but a map's quality.
`farmland` and `realistic_image_of` make scenes on which methods differ. All are seeded.
"""

from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from scipy import ndimage
from scipy.spatial import KDTree

SAMPLE = Path(__file__).parents[1] / "sample_data"
BANDS = ("blue", "green", "red", "nir", "swir1", "swir2")
UTM = {"crs": "EPSG:32648", "transform": Affine(30, 0, 500_000, 0, -30, 2_300_000)}
SPECTRA = {
    "water": (600, 550, 400, 250, 120, 90),
    "forest": (300, 520, 330, 3100, 1400, 600),
    "crops": (550, 950, 800, 4300, 2500, 1300),
    "town": (1500, 1650, 1800, 2200, 2700, 2500),
}
FARMLAND_SPECTRA = {
    "water": (520, 560, 450, 700, 420, 280),
    "forest": (330, 540, 400, 2800, 1450, 680),
    "crops": (450, 760, 580, 3700, 1950, 950),
    "pasture": (520, 770, 740, 3000, 2350, 1300),
    "town": (950, 1100, 1200, 2300, 2300, 1850),
}
FARMLAND_SHARES = (0.08, 0.36, 0.26, 0.2, 0.1)
FIELD_PIXELS = 500
"""A field's mean size."""


def patches(shape, classes, seed=0, smoothness=7):
    """Blobs of the values 1 to `classes`."""
    fields = np.random.default_rng(seed).standard_normal((classes, *shape))
    return (ndimage.gaussian_filter(fields, (0, smoothness, smoothness)).argmax(0) + 1).astype("uint8")


def image_of(truth, seed=0, noise=0.05):
    """(band, row, column) reflectance x 10000; the values of `truth` count through SPECTRA from 1."""
    clean = np.array(list(SPECTRA.values()), float).T[:, truth - 1]
    rng = np.random.default_rng(seed)
    noisy = clean * (1 + noise * rng.standard_normal(clean.shape)) + rng.normal(0, 10, clean.shape)
    return noisy.clip(1).astype("uint16")


def farmland(shape=(200, 200), seed=0, shares=FARMLAND_SHARES):
    """Each pixel's class, counting through FARMLAND_SPECTRA from 1, and the number of its field."""
    rng = np.random.default_rng(seed)
    count = shape[0] * shape[1] // FIELD_PIXELS
    centres = rng.random((count, 2)) * shape
    pixels = np.indices(shape).reshape(2, -1).T
    fields = KDTree(centres).query(pixels)[1].reshape(shape)
    class_of_field = 1 + np.searchsorted(np.cumsum(shares), (np.arange(count) + 0.5) / count)
    return class_of_field[fields].astype("uint8"), fields


def realistic_image_of(truth, fields, seed=0, spectra=FARMLAND_SPECTRA, noise=0.07, roughness=0.04, blur=0.6):
    """(band, row, column) reflectance x 10000, in which the classes' spectra overlap.

    Brightness varies by field and slope, and each field has a tint of its own. `noise` is each band's own, and is
    correlated over a few pixels. `roughness` is the variation in brightness from one pixel to the next, for all
    classes or for each. `blur` is the sensor's point spread in pixels, which mixes those along every edge.
    """
    rng = np.random.default_rng(seed)
    image = np.array(list(spectra.values()), float).T[:, truth - 1]
    field_count = fields.max() + 1
    field_brightness = rng.normal(0, 0.06, field_count)[fields]
    field_tint = rng.normal(0, 0.02, (len(image), field_count))[:, fields]
    slope_brightness = 0.08 * smooth_noise(rng, truth.shape, 12)
    image *= np.exp(field_brightness + field_tint + slope_brightness)
    image = ndimage.gaussian_filter(image, (0, blur, blur))
    grain = np.broadcast_to(roughness, len(spectra))[truth - 1] * rng.standard_normal(truth.shape)
    image *= np.exp(grain + noise * smooth_noise(rng, image.shape, (0, 1.5, 1.5)))
    return image.clip(1).astype("uint16")


def smooth_noise(rng, shape, pixels):
    """Noise with a standard deviation of 1, correlated over about `pixels`."""
    noise = ndimage.gaussian_filter(rng.standard_normal(shape), pixels, mode="wrap")
    return noise / noise.std()


def write_raster(path, values, names=None, **profile):
    """Write one band or several, by default as a GeoTIFF on the UTM grid."""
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
