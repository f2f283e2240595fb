"""Bringing scenes to one scale, so that a class means the same in each.

Scenes that overlap or abut are fitted on the ground that they share. Between others, only a difference that looks
like haze or gain, and not like other cover, is taken out.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from rsseg.core.workers import Workers
from rsseg.features.haze import Haze
from rsseg.features.overlap import OverlapFit, TiePoints, fit_link, marks_of, pairs_with, solve_links
from rsseg.granules.sample import GranuleSample
from rsseg.granules.store import Store
from rsseg.granules.table import GranuleTable
from rsseg.scenes.scene import Scene

_SPECTRA, _REFERENCE_SPECTRA = 400, 800
_LINK_ALLOWANCE = 0.15
_OTHER_UNITS, _OTHER_STORED_UNITS = 30, 4
"""A scene this many times brighter or darker is in other units: in every band; or in most, if stored otherwise."""


@dataclass(frozen=True)
class GainOffset:
    """Values on the common scale are `gain` x value + `offset`, by band."""

    gain: NDArray
    offset: NDArray

    @classmethod
    def physical(cls, scene: Scene) -> GainOffset:
        return cls(*np.array([(band.scale, band.offset) for band in scene.bands], float).T)

    def __call__(self, values: NDArray) -> NDArray:
        """For arrays with bands first."""
        return (values.T * self.gain.astype(values.dtype) + self.offset.astype(values.dtype)).T

    def then(self, gain: NDArray | float, offset: NDArray | float) -> GainOffset:
        return GainOffset(self.gain * gain, self.offset * gain + offset)

    def apply(self, granules: GranuleTable) -> GranuleTable:
        if (self.gain == 1).all() and not self.offset.any():
            return granules
        return granules._replace(
            mean=self(granules.mean), spread=granules.spread * np.abs(self.gain, dtype=np.float32)[:, None, None]
        )


@dataclass(frozen=True)
class RadiometricReference:
    """The common scale, as a scene that comes later meets it."""

    mode: str
    storage: str
    spectra: NDArray
    """(band, point): some of the founders' granules."""
    covariance: NDArray
    """Within a scene."""
    marks: tuple[TiePoints, ...]

    def calibrate(self, store: Store, sample: GranuleSample) -> GainOffset:
        scene = store.tiling.scene
        physical = GainOffset.physical(scene)
        stored = _spectra(sample)
        spectra, spreads = physical(stored), np.sqrt(np.diag(self.covariance))
        if self.mode != "auto":
            return (
                physical
                if self.mode == "shared"
                else physical.then(*_standardising(spectra, self.spectra.mean(1), spreads))
            )
        physical = physical.then(*_into_units(spectra, self.spectra, _storage(scene) == self.storage))
        spectra = physical(stored)
        if pairs := pairs_with(self.marks, store):
            theirs, own = map(np.hstack, zip(*pairs.values(), strict=True))
            if link := _checked_link(theirs, physical(own), self.spectra, spectra, scene):
                return physical.then(*link.onto_first)
        return physical.then(*Haze(self.covariance, scene.band_names).correction(spectra, self.spectra))


def calibrate_founders(
    stores: Sequence[Store], samples: Sequence[GranuleSample], mode: str, workers: Workers
) -> tuple[list[GainOffset], RadiometricReference]:
    physical = [GainOffset.physical(store.tiling.scene) for store in stores]
    marks = list(workers.map(marks_of, stores)) if mode == "auto" else []
    stored = list(map(_spectra, samples))
    spectra = [calibration(own) for calibration, own in zip(physical, stored, strict=True)]
    calibrations, storages = physical, [_storage(store.tiling.scene) for store in stores]
    usual = np.argsort([np.abs(own).mean() for own in spectra])[len(spectra) // 2]
    if mode == "per_scene":
        centre, spreads = np.mean([own.mean(1) for own in spectra], 0), np.mean([own.std(1) for own in spectra], 0)
        calibrations = [
            start.then(*_standardising(own, centre, spreads)) for start, own in zip(physical, spectra, strict=True)
        ]
    elif mode == "auto" and len(stores) > 1:
        units = [
            _into_units(own, spectra[usual], kept == storages[usual])
            for own, kept in zip(spectra, storages, strict=True)
        ]
        physical = [start.then(*own) for start, own in zip(physical, units, strict=True)]
        spectra = [calibration(own) for calibration, own in zip(physical, stored, strict=True)]
        in_physical = _calibrated(marks, physical)
        found = workers.map(partial(_links_to_earlier, in_physical, spectra), range(len(stores)), stores, physical)
        gains, offsets, groups = solve_links(
            {ends: link for links in found for ends, link in links.items()}, len(stores), len(spectra[0])
        )
        calibrations = _across_groups(
            list(map(GainOffset.then, physical, gains, offsets)), groups, stored, stores[0].tiling.scene
        )
    spectra = [calibration(own) for calibration, own in zip(calibrations, stored, strict=True)]
    common_marks = tuple(_calibrated(marks, calibrations)) if marks else ()
    return calibrations, RadiometricReference(
        mode, storages[usual], _thinned(np.hstack(spectra), _REFERENCE_SPECTRA), _within(spectra), common_marks
    )


def _calibrated(marks: list[TiePoints], calibrations: list[GainOffset]) -> list[TiePoints]:
    return [replace(own, values=calibration(own.values)) for own, calibration in zip(marks, calibrations, strict=True)]


def _links_to_earlier(
    marks: list[TiePoints], spectra: list[NDArray], number: int, store: Store, physical: GainOffset
) -> dict[tuple[int, int], OverlapFit]:
    scene, links = store.tiling.scene, {}
    for earlier, (theirs, own) in pairs_with(marks[:number], store).items():
        if link := _checked_link(theirs, physical(own), spectra[earlier], spectra[number], scene):
            links[earlier, number] = link
    return links


def _checked_link(
    first: NDArray, second: NDArray, first_spectra: NDArray, second_spectra: NDArray, scene: Scene
) -> OverlapFit | None:
    """Where most of the shared ground has changed, a link would pull like spectra apart; then it is dropped."""
    link = fit_link(first, second, first_spectra.std(1), second_spectra.std(1))
    if link is None:
        return None
    haze = Haze(_within([first_spectra]), scene.band_names)
    linked = haze.mismatch(GainOffset(*link.onto_first)(second_spectra), first_spectra)
    return link if linked < haze.mismatch(second_spectra, first_spectra) + _LINK_ALLOWANCE else None


def _across_groups(
    calibrations: list[GainOffset], groups: NDArray, stored: list[NDArray], scene: Scene
) -> list[GainOffset]:
    """The most varied group sets the scale, and the others join it one by one."""
    by_scene = [calibration(own) for calibration, own in zip(calibrations, stored, strict=True)]
    spectra = [
        _thinned(np.hstack([by_scene[n] for n in np.flatnonzero(groups == group)]), _SPECTRA)
        for group in range(groups.max() + 1)
    ]
    haze = Haze(_within(spectra), scene.band_names)
    first, *others = np.argsort([-(own.var(1) / haze.spreads**2).sum() for own in spectra], kind="stable")
    corrections, joined = {first: (1.0, np.zeros(len(scene.bands)))}, [spectra[first]]
    for group in others:
        corrections[group] = correction = haze.correction(
            spectra[group], _thinned(np.hstack(joined), _REFERENCE_SPECTRA)
        )
        joined.append(correction(spectra[group]))
    return [own.then(*corrections[group]) for own, group in zip(calibrations, groups, strict=True)]


def _standardising(spectra: NDArray, centre: NDArray, spreads: NDArray) -> tuple[NDArray, NDArray]:
    gain = _ratio(spreads, spectra.std(1))
    return gain, centre - gain * spectra.mean(1)


def _spectra(sample: GranuleSample) -> NDArray:
    """(band, point) stored values, without the wildest."""
    spectra = _thinned(sample.pick(sample.granules.mean), _SPECTRA).astype(float)
    return spectra.clip(*np.quantile(spectra, [0.005, 0.995], axis=1, keepdims=True))


def _thinned(spectra: NDArray, count: int) -> NDArray:
    return spectra[:, np.sort(np.random.default_rng(0).permutation(spectra.shape[1])[:count])]


def _within(spectra: Sequence[NDArray]) -> NDArray:
    return np.mean([np.atleast_2d(np.cov(own, ddof=0)) for own in spectra], axis=0)


def _ratio(above: NDArray, below: NDArray) -> NDArray:
    return np.divide(above, below, out=np.ones_like(below), where=(below > 0) & (above > 0))


def _storage(scene: Scene) -> str:
    """How values are kept. Cover alone can make a scene far brighter than another, but not change this."""
    return f"{scene.dtype} x {np.median([band.scale for band in scene.bands]):.0e}"


def _into_units(spectra: NDArray, usual: NDArray, is_stored_alike: bool) -> tuple[NDArray | float, NDArray | float]:
    """A gain and offset for a scene in other units, such as counts or radiance among reflectances; else 1 and 0."""
    ratios = np.log10(_ratio(np.abs(usual).mean(1), np.abs(spectra).mean(1)))
    typical = float(np.median(ratios))
    if abs(abs(typical) - 4) < 0.7:  # reflectance from 0 to 1, and x 10000
        return 10.0 ** (4 * np.sign(typical)), 0.0
    if np.abs(ratios).min() > np.log10(_OTHER_UNITS) or (
        not is_stored_alike and abs(typical) > np.log10(_OTHER_STORED_UNITS)
    ):
        return _standardising(spectra, usual.mean(1), usual.std(1))
    return 1.0, 0.0
