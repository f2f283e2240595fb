"""Running the product as its users do."""

import json
import subprocess
import sys

import numpy as np
from scipy.optimize import linear_sum_assignment
from synthetic import BANDS, UTM, image_of, patches, read_band, write_raster

import rsseg

COMMAND = [sys.executable, "-m", "rsseg"]


def cli(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=240, **options)


def scene(path, truth=None, seed=0, place=0, change=lambda image: image, shape=(120, 140)):
    """Write a four-class scene `place` x 100 km to the east, and return its true classes."""
    truth = patches(shape, 4, seed) if truth is None else truth
    transform = UTM["transform"].translation(place * 1e5, 0) * UTM["transform"]
    write_raster(path, change(image_of(truth, seed)), BANDS, transform=transform, nodata=0)
    return truth


def config(folder, inputs="a.tif", classes=4, output="out", **settings):
    inputs = [str(folder / name) for name in ([inputs] if isinstance(inputs, str) else inputs)]
    clustering = {"classes": classes, **settings.pop("clustering", {})}
    return {"inputs": inputs, "output": str(folder / output), "clustering": clustering, "products": [], **settings}


def config_file(folder, *arguments, **settings):
    path = folder / "run.yaml"
    path.write_text(json.dumps(config(folder, *arguments, **settings)))
    return path


def maps(folder, *arguments, overwrite=False, **settings):
    return [
        read_band(path) for path in rsseg.run(config(folder, *arguments, **settings), overwrite=overwrite).maps.values()
    ]


def agreement(mapped, truth):
    """The share of pixels that agree under the best one-to-one matching, which is the same for all the maps."""
    mapped, truth = (np.concatenate([np.ravel(one) for one in side]).astype(int) for side in (mapped, truth))
    counts = np.zeros((mapped.max() + 1, truth.max() + 1))
    np.add.at(counts, (mapped, truth), 1)
    return counts[linear_sum_assignment(counts, maximize=True)].sum() / len(truth)


def delivered(folder):
    """Every file that a user sees, with its content."""
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(name): (folder / name).read_bytes() for name in files if not str(name).startswith(".")}
