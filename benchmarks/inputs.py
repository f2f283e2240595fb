"""Scenes of any size and layout, grown from the sample and kept in the temporary folder."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio.windows import Window

SAMPLE = Path(__file__).parents[1] / "sample_data"
FOLDER = Path(tempfile.gettempdir(), "rsseg-benchmarks")
LAYOUTS = {
    "tiled": {"tiled": True, "blockxsize": 512, "blockysize": 512},
    "striped": {},
    "band-interleaved": {"interleave": "band"},
}
_ROWS = 512


@cache
def _core(name):
    with rasterio.open(SAMPLE / name) as raster:
        return raster.read(window=Window(70, 60, 340, 320)), raster.descriptions, raster.crs


def _mirrored(array, rows, columns):
    def folded(indices, length):
        return np.minimum(indices % (2 * length), 2 * length - 1 - indices % (2 * length))

    return array[:, folded(rows, array.shape[1])][:, :, folded(columns, array.shape[2])]


def pixels(rows, columns, bands=6, seed=0):
    """The sample, mirrored outwards, with noise. Other band counts are interpolated along its spectrum."""
    places = np.linspace(0, 5, bands)
    mixing = np.maximum(1 - np.abs(places[:, None] - np.arange(6)), 0).astype("float32")
    image = _mirrored(np.tensordot(mixing, _core("image.tif")[0].astype("float32"), 1), rows, columns)
    image += 0.6 * np.random.default_rng([seed, rows[0]]).standard_normal(image.shape, "float32")
    return np.ascontiguousarray((image * 25).clip(1, 65_000))


def scene(size, bands=6, layout="tiled", dtype="uint16", half_masked=False, number=0):
    """Scenes with different `number`s lie apart."""
    path = (
        FOLDER
        / f"{size}-{bands}-{layout}-{dtype}{'-half' * half_masked}-{number}.{'jp2' if layout == 'jp2' else 'tif'}"
    )
    if path.exists():
        return path
    FOLDER.mkdir(exist_ok=True)
    partial = FOLDER / f"partial{path.suffix}"
    if layout == "jp2":
        rasterio.shutil.copy(scene(size, bands), partial, driver="JP2OpenJPEG", quality=100, reversible=True)
        return partial.rename(path)
    options = {
        "compress": "deflate",
        "zlevel": 1,
        "predictor": 2 + (dtype == "float32"),
        "num_threads": "all_cpus",
        **LAYOUTS[layout],
    }
    with _created(partial, size, bands, dtype, number, **options) as out:
        out.descriptions = _core("image.tif")[1] if bands == 6 else [f"b{band}" for band in range(bands)]
        for top in range(0, size, _ROWS):
            rows = np.arange(top, min(top + _ROWS, size))
            strip = pixels(rows + 37 * number, np.arange(size) + 53 * number, bands, number)
            strip *= np.arange(size) >= rows[:, None] * half_masked
            out.write(strip.astype(dtype), window=Window(0, top, size, len(rows)))
    return partial.rename(path)


def labels(size, share=1.0):
    """The sample's reference on the grid of `scene(size)`, at a random `share` of the pixels."""
    path = FOLDER / f"labels-{size}-{share}.tif"
    if not path.exists():
        classes = _mirrored(_core("reference.tif")[0], np.arange(size), np.arange(size))
        with _created(path, size, 1, "uint8", 0, compress="deflate", **LAYOUTS["tiled"]) as out:
            out.write(classes * (np.random.default_rng(0).random(classes.shape, "float32") < share))
    return path


def _created(path, size, bands, dtype, number, **options):
    transform = Affine(10, 0, 400_000 + number % 20 * 20_000, 0, -10, 400_000 - number // 20 * 20_000)
    return rasterio.open(
        path, "w", "GTiff", size, size, bands, _core("image.tif")[2], transform, dtype, 0, bigtiff="if_safer", **options
    )
