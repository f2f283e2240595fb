"""Other ways from a GeoTIFF to a six-class COG, each run as `peers.py NAME SCENE MAP`. `decode` only reads."""

import sys

import numpy as np
import rasterio
from rasterio.windows import Window

CLASSES = 6


def strips(scene):
    rows = max(512 * 6 * 8192 // (scene.count * scene.width) // 512, 1) * 512
    return [Window(0, top, scene.width, min(rows, scene.height - top)) for top in range(0, scene.height, rows)]


def decode(scene):
    for window in strips(scene):
        scene.read(window=window)


def kmeans(scene):
    """scikit-learn, pixel by pixel, fitted on a sample and streamed."""
    from sklearn.cluster import KMeans

    def table(window):
        return np.ascontiguousarray(scene.read(window=window).reshape(scene.count, -1).T, "float32")

    corners = np.random.default_rng(0).integers(scene.width // 256, size=(16, 2)) * 256
    sample = np.vstack([table(Window(*corner, 256, 256))[::10] for corner in corners])
    factors = 1 / sample.std(0)
    fitted, labels = KMeans(CLASSES, random_state=0).fit(sample * factors), np.empty(scene.shape, "uint8")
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
    labels = slic(image, image[0].size // 100, compactness=0.05, channel_axis=0, convert2lab=False, start_label=0)
    means = np.array([np.bincount(labels.ravel(), band.ravel()) for band in image]) / np.bincount(labels.ravel())
    return (1 + cmeans(means, CLASSES, 2, 0.005, 100, seed=0)[1].argmax(0)).astype("uint8")[labels]


if __name__ == "__main__":
    name, source, target = sys.argv[1:]
    with rasterio.Env(GDAL_NUM_THREADS="ALL_CPUS", GDAL_CACHEMAX=2**26), rasterio.open(source) as opened:
        if (classes := {"decode": decode, "kmeans": kmeans, "stack": stack}[name](opened)) is not None:
            grid = {key: opened.profile[key] for key in ("width", "height", "crs", "transform")}
            options = {"compress": "deflate", "level": 1, "overview_resampling": "nearest"}
            with rasterio.open(target, "w", "COG", count=1, dtype="uint8", nodata=0, **grid, **options) as out:
                out.write(classes, 1)
