"""A saved model of each kind, with the memberships that it gave when it was written.

The files in `model/format1/` were written by running this script with commit 00e9e7d on the import path:

    python tests/golden.py tests/model/format1

They stand for what users have stored, so they are never written again.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from synthetic import BANDS, SAMPLE, write_raster

import rsseg

RALEIGH = SAMPLE / "image.tif"
STRIDE = 7
SAMPLES = Path(__file__).parents[1] / "configs/samples.csv"
REGIONS = {"by": "regions", "grid": [2, 2]}
DISTRICTS = {"by": "regions", "path": Path(__file__).parent / "model/districts.geojson"}
BAND_SITES = {"by": "bands", "groups": [["blue", "green", "red"], ["nir", "swir1", "swir2"]]}
KERNELS = [{"kind": "polynomial"}, {"kind": "cosine"}, {"kind": "gaussian", "view": "texture", "width": 0.7}]
LEGEND = [{"name": "Lake", "value": 9, "clusters": [1]}, {"name": "Plants", "color": "#00aa00", "clusters": [2, 3]}]


def method(name, **settings):
    return {"clustering": {"method": name, "classes": 5, **settings}}


KINDS = {
    "adaptive": method("adaptive"),
    "named": method("adaptive"),
    "regions": method("adaptive") | {"sites": REGIONS},
    "districts": method("adaptive") | {"sites": DISTRICTS},
    "band-sites": method("adaptive") | {"sites": BAND_SITES},
    "indices": method("adaptive") | {"features": {"indices": ["ndvi"], "texture": "cooccurrence"}},
    "per-scene": method("adaptive") | {"features": {"scale": "per_scene"}},
    "samples": {"samples": SAMPLES},
    "samples-fcm": {"samples": SAMPLES, "clustering": {"method": "fcm"}},
    "smkcfcm": method("smkcfcm"),
    "kernels": method("smkcfcm", kernels=KERNELS) | {"sites": REGIONS},
    "mkcfcm": method("mkcfcm"),
    "civfcm2": method("civfcm2") | {"sites": REGIONS},
    "iit2fcm": method("iit2fcm"),
    "rpfr-cfcm": method("rpfr-cfcm"),
    "efcm": method("efcm"),
    "fca": method("fca"),
    "nca": method("nca"),
    "gmm": method("gmm"),
}


def regions_of(kind):
    """The settings that divide every scene as the model's own was."""
    sites = KINDS[kind].get("sites")
    return {"sites": sites} if sites in (REGIONS, DISTRICTS) else {}


def later_scenes(folder):
    """Part of the sample under haze: once on its own ground, and once far away."""
    with rasterio.open(RALEIGH) as source:
        image = source.read(masked=True)[:, :300, :350]
        crs, transform = source.crs, source.transform
    hazy = (0.92 * image + np.array([22, 18, 15, 10, 6, 4])[:, None, None]).astype("float32").filled(np.nan)
    return [
        write_raster(folder / f"{name}.tif", hazy, BANDS, crs=crs, transform=transform.translation(east, 0) * transform)
        for name, east in (("overlapping", 0), ("elsewhere", 1e5))
    ]


def thinned_rasters(model, scenes, output, **settings):
    """The legend, and every STRIDE-th pixel of each scene's classes, memberships and uncertainty."""
    products = ["memberships", "uncertainty"]
    result = rsseg.run({"inputs": scenes, "output": output, "model": model, "products": products, **settings})
    found = {"legend": np.array([(entry.value, entry.name, entry.color) for entry in result.legend], str)}
    for scene, path in result.maps.items():
        for product in ("landcover", *products):
            with rasterio.open(path.with_stem(product)) as raster:
                found[f"{scene} {product}"] = raster.read()[:, ::STRIDE, ::STRIDE]
    return found


def write(target, scratch):
    scenes = [RALEIGH, *later_scenes(scratch)]
    for kind, settings in KINDS.items():
        run = {"inputs": RALEIGH, "output": scratch / kind, "products": []}
        model = rsseg.run(run | settings).model
        if kind == "named":
            rsseg.run(run | {"model": model, "legend": LEGEND})
        (target / kind).mkdir(parents=True)
        for path in (model, *model.parent.glob("legend.json")):
            shutil.copy(path, target / kind)
        found = thinned_rasters(model, scenes, scratch / f"{kind}-applied", **regions_of(kind))
        np.savez_compressed(target / kind / "golden.npz", **found)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(sys.argv[1]), Path(scratch))
