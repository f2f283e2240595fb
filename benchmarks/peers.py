"""Other ways from a GeoTIFF to a six-class COG, each run as `peers.py NAME SCENE MAP`. `decode` only reads."""

import sys
from pathlib import Path

import numpy as np
import rasterio
from rasterio.windows import Window

CLASSES = 6
_BLOCK_ROWS = 512
"""Those of the tiled scenes."""
_STRIP_VALUES = _BLOCK_ROWS * 8192 * 6
"""About how many are read at once."""
_SAMPLE_WINDOWS = 16
_SAMPLE_SIDE = 256
_SAMPLE_STRIDE = 10
"""k-means is fitted to every tenth pixel of the sample windows."""
_SUPERPIXEL_SIZE = 100
_GDAL_CACHE_BYTES = 2**26


def strips(scene):
    """Windows of whole rows of blocks that cover the scene."""
    rows = max(_STRIP_VALUES // (scene.count * scene.width) // _BLOCK_ROWS, 1) * _BLOCK_ROWS
    return [Window(0, top, scene.width, min(rows, scene.height - top)) for top in range(0, scene.height, rows)]


def decode(scene):
    """The least that any mapper must do."""
    for window in strips(scene):
        scene.read(window=window)


def kmeans(scene):
    """scikit-learn, pixel by pixel, fitted on a sample and streamed."""
    from sklearn.cluster import KMeans

    def table(window):
        return np.ascontiguousarray(scene.read(window=window).reshape(scene.count, -1).T, "float32")

    corners = np.random.default_rng(0).integers(scene.width // _SAMPLE_SIDE, size=(_SAMPLE_WINDOWS, 2))
    windows = [Window(*corner, _SAMPLE_SIDE, _SAMPLE_SIDE) for corner in corners * _SAMPLE_SIDE]
    sample = np.vstack([table(window)[::_SAMPLE_STRIDE] for window in windows])
    factors = 1 / sample.std(0)
    fitted = KMeans(CLASSES, random_state=0).fit(sample * factors)
    labels = np.empty(scene.shape, "uint8")
    for window in strips(scene):
        values = table(window)
        values *= factors
        labels[window.toslices()] = 1 + fitted.predict(values).reshape(-1, scene.width)
    return labels


def stack(scene):
    """scikit-image's SLIC, then scikit-fuzzy's c-means on the superpixels' means."""
    from skfuzzy import cmeans
    from skimage.segmentation import slic

    image = scene.read(out_dtype="float32")
    for band in image:
        band -= band.mean()
        band /= band.std()
    count = image[0].size // _SUPERPIXEL_SIZE
    labels = slic(image, count, compactness=0.05, channel_axis=0, convert2lab=False, start_label=0)
    means = np.array([np.bincount(labels.ravel(), band.ravel()) for band in image]) / np.bincount(labels.ravel())
    _, memberships, *_ = cmeans(means, CLASSES, m=2, error=0.005, maxiter=100, seed=0)
    return (1 + memberships.argmax(0)).astype("uint8")[labels]


def run(program, source, target):
    with rasterio.open(source) as opened:
        classes = program(opened)
        if classes is not None:
            grid = {key: opened.profile[key] for key in ("width", "height", "crs", "transform")}
            options = {"compress": "deflate", "level": 1, "overview_resampling": "nearest"}
            with rasterio.open(target, "w", "COG", count=1, dtype="uint8", nodata=0, **grid, **options) as out:
                out.write(classes, 1)


if __name__ == "__main__":
    name, source, target = sys.argv[1:]
    with rasterio.Env(GDAL_NUM_THREADS="ALL_CPUS", GDAL_CACHEMAX=_GDAL_CACHE_BYTES):
        for path in sorted(Path(source).glob("*.tif")) or [source]:
            run({"decode": decode, "kmeans": kmeans, "stack": stack}[name], path, target)
