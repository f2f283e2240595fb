"""Sentinel-2 L1C and L2A products. GDAL's own driver would read a missing band as zeros and skip the offset."""

import re

from rsseg.scenes import sensors
from rsseg.scenes.bands import named_band
from rsseg.scenes.product import BandFile, Inventory
from rsseg.scenes.scene import Band
from rsseg.sources.archives import Package

FILL = (0, 65535)
"""No data, and saturated."""
_IMAGE = re.compile(r".*_(B\d\d|B8A|SCL)(?:_(\d\d)m)?")


def read_product(package: Package) -> Inventory:
    root = package.xml()
    images = [_IMAGE.fullmatch((element.text or "").strip()) for element in root.iter() if "IMAGE_FILE" in element.tag]
    suffix = ".tif" if root.find(".//Granule[@imageFormat='GeoTIFF']") is not None else ".jp2"
    # Coarsest first, so that each band ends up with its finest file.
    paths = {
        sensors.band_code(image[1]) or image[1]: image[0] + suffix
        for image in sorted(filter(None, images), key=lambda image: -int(image[2] or 0))
    }
    try:
        quantum = next(
            float(element.text or "")
            for element in root.iter()
            if element.tag in ("QUANTIFICATION_VALUE", "BOA_QUANTIFICATION_VALUE", "L2A_BOA_QUANTIFICATION_VALUE")
        )
        # `band_id` counts the sensor's bands in order, with B8A at 8.
        offsets = {
            list(sensors.MSI)[int(element.attrib["band_id"])]: float(element.text or "") / quantum
            for element in root.iter()
            if element.tag in ("BOA_ADD_OFFSET", "RADIO_ADD_OFFSET")
        }
        files = tuple(
            BandFile(
                named_band(code, sensors.MSI, 1 / quantum, offsets.get(code, 0.0)),
                package.locate(paths[code]),
                fill=FILL,
                is_calibrated=True,
                is_spare=name in sensors.SPARE,
            )
            for code, name in sensors.MSI.items()
            if code in paths
        )
    except (StopIteration, LookupError, ValueError, ZeroDivisionError):
        raise package.damaged("its quantification value or offsets cannot be read") from None
    if all(file.is_spare for file in files):
        raise package.damaged("it lists no band files")
    if "SCL" in paths and package.holds(paths["SCL"]):
        return Inventory(files, BandFile(Band("scl"), package.locate(paths["SCL"])))
    return Inventory(files, notes=("It has no SCL file, so clouds are not masked; give a `mask` if it has any.",))
