"""Brings the stacks of a batch to the same sources and bands: a model's, or those that they share."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from rsseg.errors import InputError
from rsseg.scenes.bands import shared_band_names
from rsseg.stacks.layout import Layout
from rsseg.stacks.stack import Stack


class Wanted(NamedTuple):
    """What a series must be."""

    kind: str
    band_names: tuple[str, ...]


def wanted_by(layout: Layout) -> list[Wanted]:
    return [Wanted(series.kind, series.image_bands) for series in layout.series]


def shared_by(stacks: Sequence[Stack]) -> list[Wanted]:
    """The commonest list of sources decides, and then the longest."""
    counts = Counter(_kinds(stack) for stack in stacks)
    kinds = max(counts, key=lambda own: (counts[own], len(own)))
    alike = [stack for stack in stacks if _kinds(stack) == kinds]
    return [
        Wanted(kind, shared_band_names([stack.series[number].layers[0].image for stack in alike]))
        for number, kind in enumerate(kinds)
    ]


def matched(stack: Stack, wanted: Sequence[Wanted], whose: str) -> Stack:
    """With the `wanted` series, in their order. `whose` they are is for the message."""
    kinds = [own.kind for own in wanted]
    if sorted(_kinds(stack)) != sorted(kinds) or stack.series[0].kind != kinds[0]:
        raise InputError(
            f"{stack.source} has the sources {', '.join(_kinds(stack))}, but {whose} has {', '.join(kinds)}. "
            "Give it the same `layers`, or map it by itself."
        )
    waiting = list(stack.series)
    series = []
    for kind, band_names in wanted:
        own = waiting.pop([other.kind for other in waiting].index(kind))
        # A DEM's one band goes by many names.
        is_alike = kind not in ("optical", "radar") and len(own.layers[0].image.bands) == len(band_names) == 1
        series.append(own if is_alike else own.with_bands(band_names, whose))
    return replace(stack, series=tuple(series))


def _kinds(stack: Stack) -> tuple[str, ...]:
    return tuple(series.kind for series in stack.series)
