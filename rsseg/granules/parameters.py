"""Everything that decides a scene's granules. A model keeps these, so that later scenes are cut up alike."""

import math
from dataclasses import dataclass

from rsseg.core.limits import MAX_GRANULE_SIZE

_MOST_TOKEN_PIXELS = 32
_MOST_WINDOW_TOKENS = 64
_MOST_CHANNELS = 1536
"""These bound the memory that a model file can ask for. The last is the hidden size of the largest DINOv2."""


@dataclass(frozen=True)
class Vision:
    """Everything that decides a scene's embedding by a pretrained image model."""

    source: str
    """The default model's name, or a folder."""
    fingerprint: str
    """A digest of the architecture and the weights; any others are refused."""
    bands: tuple[int, ...]
    """The three bands, counted from 0, that are shown as red, green and blue."""
    token_pixels: int = 10
    """The side, in the scene's pixels, that one of the model's patch tokens covers. Half of it maps no better."""
    window_tokens: int = 24
    """The side of the windows that the model sees."""
    overlap_tokens: int = 4
    """Neighbouring windows share this many, over which one fades into the other."""
    channels: int = 64
    """The hidden channels are averaged in this many consecutive groups."""
    tail: float = 0.01
    """The share of a band's values at each end that is shown as black, or as white."""

    def check(self) -> None:
        """Raise ValueError for values from a file with which no scene could be embedded."""
        conditions = (
            len(self.bands) == 3 and all(isinstance(band, int) and band >= 0 for band in self.bands),
            1 <= self.token_pixels <= _MOST_TOKEN_PIXELS,
            1 <= self.window_tokens <= _MOST_WINDOW_TOKENS,
            0 <= 2 * self.overlap_tokens <= self.window_tokens,
            1 <= self.channels <= _MOST_CHANNELS,
            0 <= 2 * self.tail < 1,
        )
        if not all(conditions):
            raise ValueError("its embedding cannot be made")


@dataclass(frozen=True)
class Granulation:
    """The first fields follow the config, and the others are the same for every new fit."""

    cell_size: int = 5
    """The side, in pixels, of the cell that seeds each granule. With 1, the granules are the pixels themselves."""
    compactness: float = 0.5
    """The spectral distance, in standard deviations, that counts as much as one cell's width."""
    sweeps: int = 3
    """How often pixels choose their nearest seed. Two lose explained variance, and a fourth gains little."""
    cooccurrence: bool = False
    """Measure grey-level co-occurrence within each granule."""

    is_anchored: bool = True
    """Cells lie on a lattice that is fixed to the CRS, so that any cut of an image has the same. Else they begin at the
    file's corner."""
    tail: float = 0.001
    """The share of values at each end that has no say in a band's spread."""
    guide_variance: float = 0.98
    """SLIC sees the principal components that hold this share of the variance..."""
    guide_channels: int = 12
    """...but no more of them than this."""

    thin_distance: float = 0.3
    """A thin-feature pixel lies beyond this squared distance from its granule, in standard deviations..."""
    thin_variances: float = 8.0
    """...and beyond this many variances of the most uniform granule nearby..."""
    thin_likeness: float = 0.25
    """...and has neighbours within this share of its squared distance..."""
    thin_neighbours: int = 2
    """...at least this many of them, as a pixel in a line has."""
    thin_granule_pixels: int = 3
    """A granule with fewer pixels is too small to count as the most uniform."""

    grey_levels: int = 8
    """The grey levels of co-occurrence, for each standard deviation of brightness."""
    grey_limit: float = 4.0
    """A band counts towards brightness up to this many standard deviations."""

    vision: Vision | None = None
    """Gives each granule an embedding. It has no say in the granules themselves."""

    def check(self) -> None:
        """Raise ValueError for values from a file that the compiled code could not take."""
        if not (
            1 <= self.cell_size**2 <= MAX_GRANULE_SIZE and min(self.cell_size, self.sweeps, self.guide_channels) > 0
        ):
            raise ValueError("its granules cannot be made")
        if self.vision:
            self.vision.check()


def cell_size_for(size: int) -> int:
    """The side of the cells for granules of about `size` pixels."""
    return max(round(math.sqrt(size)), min(size, 2))
