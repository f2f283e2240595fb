"""Running the product as its users do."""

import json
import subprocess
import sys

import numpy as np
import stopping
from scipy.optimize import linear_sum_assignment
from synthetic import BANDS, UTM, image_of, patches, read_band, write_raster

import rsseg

COMMAND = [sys.executable, "-m", "rsseg"]
TIMEOUT_S = 240
"""Long enough to compile every kernel on a busy machine."""


def cli(*arguments, **options):
    """Run the command line in a process of its own; `options` are those of `subprocess.run`."""
    return _finished([*COMMAND, *arguments], **options)


def stopped_cli(stop, before, *arguments):
    """Run the command line, and send it the signal `stop` just `before` it writes a file of that pattern."""
    return _finished([sys.executable, stopping.__file__, stop.name, before, *arguments])


def _finished(command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=TIMEOUT_S, **options)


def scene(path, truth=None, seed=0, place=0, change=lambda image: image, shape=(120, 140)):
    """Write a four-class scene `place` x 100 km to the east, and return its true classes."""
    truth = patches(shape, 4, seed) if truth is None else truth
    transform = UTM["transform"].translation(place * 1e5, 0) * UTM["transform"]
    write_raster(path, change(image_of(truth, seed)), BANDS, transform=transform, nodata=0)
    return truth


def config(folder, inputs="a.tif", classes=4, output="out", **settings):
    """A config with its paths in `folder`, and no products unless they are asked for."""
    names = [inputs] if isinstance(inputs, str) else inputs
    inputs = [str(folder / name) for name in names]
    clustering = {"classes": classes, **settings.pop("clustering", {})}
    return {"inputs": inputs, "output": str(folder / output), "clustering": clustering, "products": [], **settings}


def config_file(folder, *arguments, **settings):
    """Write `config` as run.yaml."""
    path = folder / "run.yaml"
    path.write_text(json.dumps(config(folder, *arguments, **settings)))
    return path


def maps(folder, *arguments, overwrite=False, **settings):
    """Run `config`, and return each scene's classes."""
    result = rsseg.run(config(folder, *arguments, **settings), overwrite=overwrite)
    return [read_band(path) for path in result.maps.values()]


def agreement(mapped, truth):
    """The share of pixels that agree under the best one-to-one matching, which is the same for all the maps."""
    mapped = _all_pixels(mapped)
    truth = _all_pixels(truth)
    counts = np.zeros((mapped.max() + 1, truth.max() + 1))
    np.add.at(counts, (mapped, truth), 1)
    return counts[linear_sum_assignment(counts, maximize=True)].sum() / len(truth)


def _all_pixels(rasters):
    return np.concatenate([np.ravel(raster) for raster in rasters]).astype(int)


def delivered(folder):
    """Every file that a user sees, with its content."""
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(name): (folder / name).read_bytes() for name in files if not str(name).startswith(".")}
