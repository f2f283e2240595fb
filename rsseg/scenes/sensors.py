"""Knows what Landsat and Sentinel-2 call their bands, and how their quality bands mark fill and cloud.

`identify` tells the sensor from a file's name or its band labels, and `fill_and_cloud` decodes Landsat Collection 2's
QA_PIXEL and Sentinel-2's scene classification (SCL). Other sensors' bands are known only by name or wavelength.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Sensor = Mapping[str, str]
"""Common names by band code, in the sensor's own order."""

TM: Sensor = {
    "B1": "blue", "B2": "green", "B3": "red", "B4": "nir", "B5": "swir1", "B6": "thermal", "B7": "swir2", "B8": "pan",
}  # fmt: skip
OLI: Sensor = {
    "B1": "coastal", "B2": "blue", "B3": "green", "B4": "red", "B5": "nir", "B6": "swir1", "B7": "swir2", "B8": "pan",
    "B9": "cirrus", "B10": "thermal", "B11": "thermal2",
}  # fmt: skip
MSI: Sensor = {
    "B1": "coastal", "B2": "blue", "B3": "green", "B4": "red", "B5": "rededge1", "B6": "rededge2", "B7": "rededge3",
    "B8": "nir", "B8A": "nir08", "B9": "nir09", "B10": "cirrus", "B11": "swir1", "B12": "swir2",
}  # fmt: skip

SPARE = frozenset({"coastal", "nir09", "cirrus", "pan", "thermal", "thermal2"})
"""Bands that show air or heat more than ground, or lie on a grid of their own. Products leave them out by default."""
QUALITY = frozenset({"qa_pixel", "scl"})
AUXILIARY = re.compile(r"(sr_|st_)?qa(\d\d|_\w+)?|bqa|pixel_qa|aot|wvp|cld|snw|tci(_[rgb])?|msk_\w+|fmask", re.I)

_QA_FILL = 0b1
_QA_CLOUD = 0b11110
"""Dilated cloud, cirrus, cloud and shadow. The "clear" bit does not serve, as shadows carry it too."""
_SCL_DEFECTIVE = 1
"""With 0, which is no data."""
_SCL_SHADOW = 3
_SCL_MEDIUM_CLOUD = 8
_SCL_CIRRUS = 10
_TM_REFLECTANCE_LABELS = frozenset({"SR_B1", "SR_B2", "SR_B3", "SR_B4", "SR_B5", "SR_B7"})

LANDSAT_ID = re.compile(r"L([COTE])0?([4-9])(?:_L[12]\w\w_\d{6}_\d{8}|_\d{6}_\d{8}|\d{13})")
_SENTINEL_ID = re.compile(r"(?<![A-Za-z0-9])(S2[A-D]_|T\d\d[A-Z]{3}_\d{8}T)")
_BAND_CODE = re.compile(r"(?:SR_|ST_)?B(?:AND_?)?0?(\d\d?|8A)(?:_VCID_1)?", re.I)


def band_code(label: str) -> str | None:
    """`B4` for B04, SR_B4 and the like."""
    match = _BAND_CODE.fullmatch(label)
    return f"B{match[1].upper()}" if match else None


def identify(file_name: str, labels: Iterable[str]) -> Sensor | None:
    """The sensor, where a product id in the file's name or the set of band labels leaves no doubt."""
    labels = {label.upper() for label in labels}
    codes = {band_code(label) for label in labels if "BAND" not in label}
    if landsat := LANDSAT_ID.search(file_name):
        return OLI if landsat[2] in "89" else TM
    if _SENTINEL_ID.search(file_name) or "B8A" in codes:
        return MSI
    if labels & {"SR_B6", "ST_B10"}:
        return OLI
    if "ST_B6" in labels or labels >= _TM_REFLECTANCE_LABELS:
        return TM
    # Generic names count from B1 without gaps, and Landsat's B8 comes with B5 to B7.
    if codes >= {"B4", "B8"} and ("SCL" in labels or "B5" not in codes or ("B12" in codes and "B10" not in codes)):
        return MSI
    return None


def fill_and_cloud(kind: str, quality: NDArray[Any]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Where a quality band, of a `kind` in `QUALITY`, marks fill, and where cloud or shadow."""
    if quality.dtype.kind == "f":  # exported in one stack with reflectance
        is_code = (quality >= 0) & (quality < 2**16)
        quality = np.where(is_code, quality, _QA_FILL).astype("uint16")  # 1 is fill in both kinds
    if kind == "scl":
        is_cloud = (quality >= _SCL_MEDIUM_CLOUD) & (quality <= _SCL_CIRRUS)
        return quality <= _SCL_DEFECTIVE, is_cloud | (quality == _SCL_SHADOW)
    return quality & _QA_FILL != 0, quality & _QA_CLOUD != 0
