"""Colours that read naturally: by a class's name where that tells, else by its spectrum where the bands are known."""

import colorsys
import re
from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from rsseg.core.legend import name_key
from rsseg.scenes.bands import band_for_role


class Cover(IntEnum):
    """In the order in which a legend lists them."""

    WATER = 0
    VEGETATION = 1
    OPEN = 2
    UNKNOWN = 3


_RAMPS = {
    Cover.WATER: ("#1f62b4", "#8fcdf0"),
    Cover.VEGETATION: ("#14532d", "#3c9140", "#8cc152", "#dbe98c"),
    Cover.OPEN: ("#8c5a3c", "#d1603d", "#e3b583", "#f2d5c4"),
}
_BY_WORD = {
    "#4fa69b": "wetland|marsh|swamp|mangrove|ngập",
    "#1f78b4": "water|lake|river|sea\\b|ocean|reservoir|nước|sông",
    "#c9b38c": "non.?forest|no forest|clear",
    "#1b6b35": "forest|wood|tree|rừng",
    "#8a9a46": "shrub|scrub|bush|bụi",
    "#a9d667": "grass|pasture|meadow|herb|cỏ",
    "#f0d24f": "crop|agri|cultivat|farm|field|rice|padd|arable|lúa|nông",
    "#d1453b": "urban|built|develop|town|city|artificial|settle|resident|đô thị|dân cư",
    "#6e6e6e": "road|asphalt",
    "#d9bf94": "bare|barren|soil|sand|sediment|rock|desert|trống",
    "#eef4fa": "snow|ice\\b|glacier|cloud",
}
_HUES = {Cover.WATER: (0.52, 0.15), Cover.VEGETATION: (0.18, 0.26), Cover.OPEN: (0.8, 0.33)}
_GOLDEN_TURN, _LIGHT_TURN = 0.381966, 0.414214


def covers_of(spectra: NDArray, band_names: Sequence[str]) -> list[Cover]:
    """A guess from (class, band) means, in reflectance or raw counts. It only ever picks colours and an order."""
    roles = {role: band_for_role(band_names, role) for role in ("blue", "green", "red", "nir")}
    blue, green, red, nir = (None if index is None else spectra[:, index].clip(1e-9) for index in roles.values())
    if red is not None and nir is not None:
        greenness, visible = (nir - red) / (nir + red), red if green is None else green
        is_water = (nir < 1.6 * visible) & ((nir < 0.45 * nir.max()) | (nir < 0.45 * visible))
        land = greenness[~is_water] if not is_water.all() else greenness
        # Raw counts put a plant's NDVI far below reflectance's, so the bar also follows the classes' own range.
        is_green = greenness > np.clip(0.55 * land.min() + 0.45 * land.max(), 0.05, 0.6)
    elif red is not None and green is not None and blue is not None:
        is_water = (blue > 1.15 * red) & (blue > 0.95 * green)
        is_green = 2 * green > 1.06 * (red + blue)
    else:
        return [Cover.UNKNOWN] * len(spectra)
    return [
        Cover.WATER if w else Cover.VEGETATION if g else Cover.OPEN for w, g in zip(is_water, is_green, strict=True)
    ]


def natural_colors(names: Sequence[str], covers: Sequence[Cover], brightness: NDArray) -> list[str]:
    """All different. Within one cover, darker ground gets the darker colour."""
    colors: dict[int, str] = {}
    for index, name in enumerate(names):
        if (color := color_of_name(name)) and color not in colors.values():
            colors[index] = color
    for cover, ramp in _RAMPS.items():
        members = [index for index in np.argsort(brightness) if covers[index] == cover]
        if len(members) <= 2 * len(ramp):
            places = np.linspace(0, 1, len(members)) if len(members) > 2 else [0.05, 0.7] if members[1:] else [0.2]
            shades = [_along(ramp, place) for place in places]
        else:  # so many steps of one ramp could not be told apart
            shades = [distinct_color(number, *_HUES[cover]) for number in range(len(members))]
        colors = dict(zip(members, shades, strict=False)) | colors
    return [colors.get(index) or distinct_color(index) for index in range(len(names))]


def color_of_name(name: str) -> str | None:
    return next((color for color, words in _BY_WORD.items() if re.search(rf"\b({words})", name_key(name))), None)


def distinct_color(index: int, first_hue: float = 0.58, hues: float = 1) -> str:
    hue, lightness = first_hue + hues * (index * _GOLDEN_TURN % 1), 0.28 + 0.48 * ((0.3 + index * _LIGHT_TURN) % 1)
    return _hex(np.array(colorsys.hls_to_rgb(hue % 1, lightness, 0.6)) * 255)


def _along(ramp: Sequence[str], place: float) -> str:
    channels = np.array([list(bytes.fromhex(color[1:])) for color in ramp]).T
    return _hex(np.array([np.interp(place, np.linspace(0, 1, len(ramp)), channel) for channel in channels]))


def _hex(channels: NDArray) -> str:
    return "#" + bytes(channels.round().astype(np.uint8)).hex()
