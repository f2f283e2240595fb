"""Opening dates and layers without mapping them."""

import numpy as np
import xarray as xr
from affine import Affine
from synthetic import UTM, image_of, patches

from rsseg.config.load import load_settings
from rsseg.config.schema import InputSettings
from rsseg.sources.discover import find_sources
from rsseg.sources.opening import open_scene

IMAGE = image_of(patches((40, 50), 4))


def opened(entry, **settings):
    config = load_settings(InputSettings, {"inputs": [entry], **settings})
    (source,) = find_sources(config)
    return open_scene(source, config)


def moved(columns, rows, scale=1):
    return UTM["transform"] * Affine.translation(columns, rows) * Affine.scale(scale)


def read(stack, series=0, layer=0):
    values, valid = stack.series[series].layers[layer].read(stack.grid, stack.grid.box)
    return np.where(valid, values, np.nan)


def write_cube(path):
    times = np.array(["2020-01-05", "2020-03-09", "2020-06-01"], "datetime64[ns]")
    place = {"y": 2_300_000 - 30 * (np.arange(40) + 0.5), "x": 500_000 + 30 * (np.arange(50) + 0.5)}
    dims = ("time", "y", "x")
    bands = {
        name: (dims, np.array([IMAGE[band] + date for date in range(3)], "int16"))
        for band, name in ((2, "red"), (3, "nir"))
    }
    cube = xr.Dataset(bands, {"time": times, **place})
    cube["x"].attrs["standard_name"], cube["y"].attrs["standard_name"] = (
        "projection_x_coordinate",
        "projection_y_coordinate",
    )
    cube.to_netcdf(path, engine="scipy")
    return str(path)
