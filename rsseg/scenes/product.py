"""What a source offers, in the same terms for a GeoTIFF, a satellite product or a STAC item."""

from dataclasses import dataclass, field

from rsseg.scenes.scene import Band


@dataclass(frozen=True)
class BandFile:
    """Where a band is stored. The file is opened only if the band is chosen."""

    band: Band
    location: str = field(repr=False)
    number: int = 1
    fill: tuple[float, ...] = ()
    """Fill values that the product defines, beside the file's own nodata."""
    is_calibrated: bool = False
    """`band` holds the product's scale and offset, so the file's own tags are not applied on top."""
    is_spare: bool = False
    alpha: int | None = None
    """The number of the file's alpha band."""
    is_alone: bool = False
    """The file should hold no other band."""


@dataclass(frozen=True)
class Inventory:
    bands: tuple[BandFile, ...]
    quality: BandFile | None = None
    """Its band is named after one of `sensors.QUALITY`."""
    notes: tuple[str, ...] = ()
    version: str = ""
    """Changes with the source, where the band files' own versions would not."""
    sole_raster: str | None = None
    """Instead of `bands`: a raster whose own header must say what they are."""
