"""Says which bands each spectral index needs, and finds them in a scene.

Each index is the normalised difference (a - b) / (a + b) of two bands. To add one, give it a row here and its name in
`config/schema.py`.
"""

from collections.abc import Sequence

from rsseg.errors import ConfigError
from rsseg.scenes.bands import band_for_role, listing

_ROLES = {
    "ndvi": ("nir", "red"),
    "ndwi": ("green", "nir"),
    "mndwi": ("green", "swir1"),
    "ndbi": ("swir1", "nir"),
    "nbr": ("nir", "swir2"),
    "ndmi": ("nir", "swir1"),
    "ndsi": ("green", "swir1"),
    "ndre": ("nir", "rededge1"),
}


def possible_indices(band_names: Sequence[str]) -> list[str]:
    """The indices that these bands allow."""
    return [index for index in _ROLES if None not in _bands_or_none(index, band_names)]


def bands_of_index(index: str, band_names: Sequence[str]) -> list[int]:
    """The positions of an index's two bands, a and then b."""
    bands = _bands_or_none(index, band_names)
    if None in bands:
        raise ConfigError(
            f"features.indices: {index} needs the bands {' and '.join(_ROLES[index])}, but the scenes have "
            f"{listing(band_names)}. Name the bands in the file, or give one file a band; or remove {index}."
        )
    return [band for band in bands if band is not None]


def _bands_or_none(index: str, band_names: Sequence[str]) -> list[int | None]:
    return [band_for_role(band_names, role) for role in _ROLES[index]]
