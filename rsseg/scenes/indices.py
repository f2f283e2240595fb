"""Spectral indices. Each is the normalised difference of two bands."""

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
    return [index for index, roles in _ROLES.items() if all(band_for_role(band_names, r) is not None for r in roles)]


def bands_of_index(index: str, band_names: Sequence[str]) -> list[int]:
    bands = [band_for_role(band_names, role) for role in _ROLES[index]]
    if None in bands:
        raise ConfigError(
            f"features.indices: {index} needs the bands {' and '.join(_ROLES[index])}, but the scenes have "
            f"{listing(band_names)}. Name the bands in the file, or give one file a band; or remove {index}."
        )
    return [band for band in bands if band is not None]
