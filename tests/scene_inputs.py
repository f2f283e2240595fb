"""Opening scenes as a run does, and small satellite products to open."""

import numpy as np
from affine import Affine
from synthetic import write_raster

from rsseg.config.load import load_config, load_settings
from rsseg.config.schema import InputSettings
from rsseg.sources.discover import find_sources
from rsseg.sources.opening import open_scene

LANDSAT_8 = "LC08_L2SP_127045_20200101_20200823_02_T1"
LANDSAT_5 = "LT05_L2SP_127045_20090101_20200823_02_T1"
SENTINEL = "S2A_MSIL2A_20230101T033131_N0509_R018_T48QWJ_20230101T071500"
SENTINEL_BANDS = {
    "B01": 60, "B02": 10, "B03": 10, "B04": 10, "B05": 20, "B06": 20, "B07": 20, "B08": 10, "B8A": 20, "B09": 60,
    "B10": 60, "B11": 20, "B12": 20,
}  # fmt: skip


def config_for(inputs, **settings):
    return load_config({"inputs": inputs, "output": "out", "clustering": {"classes": 3}, **settings})


def scenes_of(inputs, **settings):
    loaded = load_settings(InputSettings, {"inputs": inputs, **settings})
    return [open_scene(source, loaded.reading) for source in find_sources(loaded)]


def scene_of(inputs, **settings):
    (scene,) = scenes_of(inputs, **settings)
    return scene


def whole(scene):
    return scene.read(scene.grid.box)


def noise(*shape, dtype="uint16", seed=0):
    return np.random.default_rng(seed).integers(5, 120, shape).astype(dtype)


def at_resolution(metres):
    return Affine(metres, 0, 500_000, 0, -metres, 2_300_000)


def write_landsat(folder, product=LANDSAT_8, quality=None, xml=False):
    """Band n holds 1000 n plus noise. The metadata repeats its keys with Level-1 values, as real files do."""
    is_oli, level = product[3] in "89", product.split("_")[1]
    numbers = (1, 2, 3, 4, 5, 6, 7) if is_oli else (1, 2, 3, 4, 5, 7)
    files = {f"FILE_NAME_BAND_{n}": f"{product}_{'SR_' if level == 'L2SP' else ''}B{n}.TIF" for n in numbers}
    for number, name in zip(numbers, files.values(), strict=True):
        write_raster(folder / name, noise(12, 12, seed=number) + 1000 * number)
    write_raster(folder / f"{product}_QA_PIXEL.TIF", np.full((12, 12), 21824, "uint16") if quality is None else quality)

    def factors(scale, offset):
        return {f"REFLECTANCE_{k}_BAND_{n}": v for n in numbers for k, v in (("MULT", scale), ("ADD", offset))}

    groups = {
        "PRODUCT_CONTENTS": {
            "PROCESSING_LEVEL": level,
            **files,
            "FILE_NAME_QUALITY_L1_PIXEL": f"{product}_QA_PIXEL.TIF",
        },
        "IMAGE_ATTRIBUTES": {"SENSOR_ID": "OLI_TIRS" if is_oli else "TM", "SUN_ELEVATION": 30.0},
        **({"LEVEL2_SURFACE_REFLECTANCE_PARAMETERS": factors(2.75e-5, -0.2)} if level == "L2SP" else {}),
        "LEVEL1_PROCESSING_RECORD": {"PROCESSING_LEVEL": "L1TP", **dict.fromkeys(files, "level1.TIF")},
        "LEVEL1_RADIOMETRIC_RESCALING": factors(2e-5, -0.1),
    }
    lines = []
    for group, entries in groups.items():
        if xml:
            lines += [f"<{group}>", *(f"<{k}>{v}</{k}>" for k, v in entries.items()), f"</{group}>"]
        else:
            quoted = {k: f'"{v}"' if isinstance(v, str) else v for k, v in entries.items()}
            lines += [f"  GROUP = {group}", *(f"    {k} = {v}" for k, v in quoted.items()), f"  END_GROUP = {group}"]
    text = "\n".join(["<LANDSAT_METADATA_FILE>", *lines, "</LANDSAT_METADATA_FILE>"] if xml else lines)
    (folder / f"{product}_MTL.{'xml' if xml else 'txt'}").write_text(text)
    return folder


def write_sentinel(parent, level="2A", offsets=True, scl=None):
    """A 360 m square. The band with id n holds 1000 (n + 1) plus noise, and has the offset -1000 - n."""
    safe = parent / f"{SENTINEL.replace('2A_2023', f'{level}_2023')}.SAFE"
    images = {
        (code, metres): noise(360 // metres, 360 // metres, seed=index) + 1000 * (index + 1)
        for index, (code, metres) in enumerate(SENTINEL_BANDS.items())
    }
    if level == "2A":
        del images["B10", 60]
        images["B04", 20] = noise(18, 18)
        images["SCL", 20] = np.full((18, 18), 4, "uint8") if scl is None else scl
    entries = []
    for (code, metres), values in images.items():
        stem = f"T48QWJ_20230101T033131_{code}"
        path = "GRANULE/L_T48QWJ/IMG_DATA/" + (f"R{metres}m/{stem}_{metres}m" if level == "2A" else stem)
        lossless = {"driver": "JP2OpenJPEG", "quality": 100, "reversible": True}
        write_raster(safe / f"{path}.jp2", values, transform=at_resolution(metres), **lossless)
        entries.append(f"<IMAGE_FILE>{path}</IMAGE_FILE>")
    quantum, offset = ("BOA_QUANTIFICATION_VALUE", "BOA") if level == "2A" else ("QUANTIFICATION_VALUE", "RADIO")
    listed = [f'<{offset}_ADD_OFFSET band_id="{n}">{-1000 - n}</{offset}_ADD_OFFSET>' for n in range(13 * offsets)]
    (safe / f"MTD_MSIL{level}.xml").write_text(
        f'<n1:Product xmlns:n1="urn:product"><Granule imageFormat="JPEG2000">{"".join(entries)}</Granule>'
        f"<{quantum}>10000</{quantum}>{''.join(listed)}</n1:Product>"
    )
    return safe
