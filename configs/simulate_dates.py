"""Simulates a cloudy year and a DEM from the sample, which has only one date: `python configs/simulate_dates.py`.

The files go to out/simulated. They show how dates and layers are given, and say nothing about the real Raleigh.
"""

from pathlib import Path

import numpy as np
import rasterio
from scipy import ndimage

TOP = Path(__file__).parents[1]
FOLDER = TOP / "out/simulated"
MONTHS = range(3, 11)
CLOUD_SHARE = 0.35


def write(path, values, profile, names):
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(path, "w", **profile | {"count": len(values), "dtype": "float32", "nodata": np.nan}) as out:
        out.write(values.astype("float32"))
        out.descriptions = names


with rasterio.open(TOP / "sample_data/image.tif") as sample:
    image = sample.read(masked=True).astype(float).filled(np.nan)
    profile = {key: sample.profile[key] for key in ("driver", "height", "width", "crs", "transform")}
    names = sample.descriptions

rng = np.random.default_rng(0)
red, nir = image[names.index("red")], image[names.index("nir")]
greenness = ((nir - red) / (nir + red)).clip(0)
for month in MONTHS:
    date = image + rng.normal(0, 1, image.shape)
    date[names.index("nir")] *= 1 - greenness * ((month - 6) / 4) ** 2
    cloudiness = ndimage.gaussian_filter(rng.normal(size=red.shape), 20)
    date[:, cloudiness > np.quantile(cloudiness, 1 - CLOUD_SHARE)] = np.nan
    write(FOLDER / f"dates/2000-{month:02}-15.tif", date, profile, names)
hills = 100 + 1000 * ndimage.gaussian_filter(rng.normal(size=red.shape), 15)
write(FOLDER / "dem.tif", hills[None], profile, ["elevation"])
