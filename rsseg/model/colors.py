"""Colours that read naturally: by a class's name where that tells, else by its spectrum where the bands are known.

The entry point is `natural_colors`. Its guesses only ever pick colours and the order of a legend, never a class's name
or a pixel's class. Names are understood in English and Vietnamese.
"""

import colorsys
import re
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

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


class _Palette(NamedTuple):
    ramp: tuple[str, ...]
    """From dark to light."""
    first_hue: float
    hue_range: float
    """Both in turns, for more classes than the ramp can tell apart."""


_PALETTES = {
    Cover.WATER: _Palette(("#1f62b4", "#8fcdf0"), 0.52, 0.15),
    Cover.VEGETATION: _Palette(("#14532d", "#3c9140", "#8cc152", "#dbe98c"), 0.18, 0.26),
    Cover.OPEN: _Palette(("#8c5a3c", "#d1603d", "#e3b583", "#f2d5c4"), 0.8, 0.33),
}
_PLACES_OF_FEW = {1: [0.2], 2: [0.05, 0.7]}
"""Where on its ramp one class lies, or two; a ramp's lightest end is too pale for so few."""

_NEUTRAL = "#c9b38c"
_BY_WORD = {
    "#4fa69b": "wetland|marsh|swamp|mangrove|ngập",
    "#1f78b4": "water|lake|river|sea\\b|ocean|reservoir|nước|sông",
    _NEUTRAL: "clear",
    "#1b6b35": "forest|wood|tree|rừng",
    "#8a9a46": "shrub|scrub|bush|bụi",
    "#a9d667": "grass|pasture|meadow|herb|cỏ",
    "#f0d24f": "crop|agri|cultivat|farm|field|rice|padd|arable|lúa|nông",
    "#d1453b": "urban|built|develop|town|city|artificial|settle|resident|đô thị|dân cư",
    "#6e6e6e": "road|asphalt",
    "#d9bf94": "bare|barren|soil|sand|sediment|rock|desert|trống",
    "#eef4fa": "snow|ice\\b|glacier|cloud",
}
"""The first colour with a word that starts a word of the name wins."""
_NEGATED = re.compile(r"\b(non\W?|(not?|without|except|other than|không( có| phải)?)\W)(đô |dân )?\w+")
"""A word of denial and the word that it denies, which in Vietnamese may be two."""

# Irrational steps, so that no two of many classes come close in both hue and lightness.
_HUE_STEP = 0.381966
_LIGHTNESS_STEP = 0.414214


def covers_of(spectra: NDArray, band_names: Sequence[str]) -> list[Cover]:
    """A guess from (class, band) means, in reflectance or raw counts."""
    bands = [band_for_role(band_names, role) for role in ("blue", "green", "red", "nir")]
    blue, green, red, nir = (None if band is None else spectra[:, band].clip(1e-9) for band in bands)
    if red is not None and nir is not None:
        is_water, is_green = _by_infrared(red if green is None else green, red, nir)
    elif red is not None and green is not None and blue is not None:
        is_water = (blue > 1.15 * red) & (blue > 0.95 * green)  # clearly bluer than red, and about as blue as green
        is_green = 2 * green > 1.06 * (red + blue)  # the excess-green index, with a margin for grey ground
    else:
        return [Cover.UNKNOWN] * len(spectra)
    return [Cover(cover) for cover in np.select([is_water, is_green], [Cover.WATER, Cover.VEGETATION], Cover.OPEN)]


def natural_colors(names: Sequence[str], covers: Sequence[Cover], brightness: NDArray) -> list[str]:
    """All different. Within one cover, darker ground gets the darker colour."""
    colors: dict[int, str] = {}
    for index, name in enumerate(names):
        color = color_of_name(name)
        if color and color not in colors.values():
            colors[index] = color
    for cover, palette in _PALETTES.items():
        members = [index for index in np.argsort(brightness) if covers[index] == cover]
        for index, shade in zip(members, _shades(palette, len(members)), strict=True):
            colors.setdefault(index, shade)
    return [colors.get(index) or distinct_color(index) for index in range(len(names))]


def color_of_name(name: str) -> str | None:
    """The usual colour of the cover that `name` names. One that only says what it is not, as "Non-water", is beige."""
    key = name_key(name)
    affirmed = _NEGATED.sub("", key)
    color = next((color for color, words in _BY_WORD.items() if re.search(rf"\b({words})", affirmed)), None)
    return color or (_NEUTRAL if affirmed != key else None)


def distinct_color(index: int, first_hue: float = 0.58, hue_range: float = 1) -> str:
    """The colour at `index` in an endless series, each unlike those near it."""
    hue = first_hue + hue_range * (index * _HUE_STEP % 1)
    lightness = 0.28 + 0.48 * ((0.3 + index * _LIGHTNESS_STEP) % 1)  # neither near black nor near white
    return _hex(np.array(colorsys.hls_to_rgb(hue % 1, lightness, 0.6)) * 255)


def _by_infrared(visible: NDArray, red: NDArray, nir: NDArray) -> tuple[NDArray, NDArray]:
    """Which classes are water, and which are green."""
    is_dark = (nir < 0.45 * nir.max()) | (nir < 0.45 * visible)
    is_water = is_dark & (nir < 1.6 * visible)  # shaded forest is dark too, but keeps its red edge
    ndvi = (nir - red) / (nir + red)
    land = ndvi if is_water.all() else ndvi[~is_water]
    # Raw counts put a plant's NDVI far below reflectance's, so the bar also follows the classes' own range.
    return is_water, ndvi > np.clip(0.55 * land.min() + 0.45 * land.max(), 0.05, 0.6)


def _shades(palette: _Palette, count: int) -> list[str]:
    if count > 2 * len(palette.ramp):
        return [distinct_color(number, palette.first_hue, palette.hue_range) for number in range(count)]
    channels = np.array([list(bytes.fromhex(color[1:])) for color in palette.ramp]).T
    stops = np.linspace(0, 1, len(palette.ramp))
    places = _PLACES_OF_FEW.get(count, np.linspace(0, 1, count))
    return [_hex(np.array([np.interp(place, stops, channel) for channel in channels])) for place in places]


def _hex(channels: NDArray) -> str:
    return "#" + bytes(channels.round().astype(np.uint8)).hex()
