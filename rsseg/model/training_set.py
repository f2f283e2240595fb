"""The founders' granules as clustering takes them: sampled, on one scale, as features, and dealt to sites."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.points import Points
from rsseg.cluster.settings import Settings
from rsseg.config.schema import Config
from rsseg.core.workers import Workers
from rsseg.errors import ConfigError
from rsseg.features.band_group import COMPONENTS, BandGroup
from rsseg.features.clouds import passing_clouds
from rsseg.features.normalise import GainOffset, RadiometricReference, calibrate_founders
from rsseg.features.views import FeatureSpace
from rsseg.granules.sample import GranuleSample
from rsseg.labels.regions import Regions
from rsseg.model.sites import site_members, site_points
from rsseg.model.surveyed import Granulated
from rsseg.scenes.bands import band_index
from rsseg.scenes.indices import bands_of_index

_BUDGET = (20_000, 64_000)
"""The least and most granules sampled for all sites together."""
_MOST_VALUES = 2_500_000
"""Granules x bands, which bounds the sample of a hyperspectral scene."""
_GRANULES_A_SITE = 2000
_NOTED_CLOUD = 0.02


class Site(NamedTuple):
    scene: int
    regions: list[int]
    name: str
    points: Points
    means: NDArray
    """(band, point), on the common scale."""


@dataclass(frozen=True)
class TrainingSet:
    calibrations: list[GainOffset]
    yardstick: RadiometricReference
    space: FeatureSpace
    sites: list[Site]
    notes: list[str]

    @classmethod
    def of(
        cls,
        founders: Sequence[Granulated],
        config: Config,
        settings: Settings,
        regions: Regions | None,
        classes: int,
        workers: Workers,
    ) -> TrainingSet:
        stores, notes = [founder.store for founder in founders], list[str]()
        budget = np.clip(_GRANULES_A_SITE * len(founders) * (len(regions.names) if regions else 1), *_BUDGET)
        budget = min(budget, _MOST_VALUES // len(founders[0].scene.bands)) // len(founders)
        drawn = [founder.sample(int(budget), workers) for founder in founders]
        calibrations, yardstick = calibrate_founders(stores, drawn, config.features.scale, workers)
        drawn = [
            own._replace(granules=scale.apply(own.granules)) for own, scale in zip(drawn, calibrations, strict=True)
        ]
        if config.features.scale == "auto" and len(founders) > 1 and not config.samples:
            drawn = _without_clouds(drawn, founders, calibrations, workers, notes)

        pooled = GranuleSample.pooled(drawn)
        space = _feature_space(pooled, founders, calibrations, config, settings, notes)
        features, means, start, sites = space.features(pooled.granules), pooled.pick(pooled.granules.mean), 0, []
        for number, (own, founder) in enumerate(zip(drawn, founders, strict=True)):
            for numbers, places in site_members(own, founder.store.tiling, regions, classes):
                names = [founder.scene.name] if len(founders) > 1 or not regions else []
                if regions:
                    names.append("small regions" if len(numbers) > 1 else ("outside", *regions.names)[numbers[0]])
                points = site_points(pooled, features, start + places)
                sites.append(Site(number, numbers, ": ".join(names), points, means[:, start + places]))
            start += len(own.chosen)
        return cls(calibrations, yardstick, space, sites, notes)


def _without_clouds(
    drawn: list[GranuleSample],
    founders: Sequence[Granulated],
    calibrations: list[GainOffset],
    workers: Workers,
    notes: list[str],
) -> list[GranuleSample]:
    dates = [(founder.store, calibration) for founder, calibration in zip(founders, calibrations, strict=True)]
    others = [dates[number + 1 :] + dates[:number] for number in range(len(dates))]
    clouds = list(workers.map(passing_clouds, drawn, [store for store, _ in dates], others))
    for founder, cloudy in zip(founders, clouds, strict=True):
        if cloudy.mean() > _NOTED_CLOUD:
            notes.append(
                f"About {cloudy.mean():.0%} of {founder.scene.name} is far brighter than on the other dates, as cloud "
                "or shadow would make it. That ground is mapped, but founds no class; a `mask` leaves clouds out."
            )
    return [sample.among(~cloudy) for sample, cloudy in zip(drawn, clouds, strict=True)]


def _feature_space(
    sample: GranuleSample,
    founders: Sequence[Granulated],
    calibrations: Sequence[GainOffset],
    config: Config,
    settings: Settings,
    notes: list[str],
) -> FeatureSpace:
    scene = founders[0].scene
    ends = np.vstack(
        [calibration(one.surveyed.limits.T).T for one, calibration in zip(founders, calibrations, strict=True)]
    )
    varies = np.any([one.surveyed.scaling.spread > 0 for one in founders], axis=0)
    if constant := [name for name, is_varying in zip(scene.band_names, varies, strict=True) if not is_varying]:
        notes.append(f"Left out for holding one value only: {', '.join(constant)}.")
    groups = [[band_index(scene, band) for band in group] for group in config.sites.groups or ()] or [
        list(range(len(varies)))
    ]
    groups = [[band for band in dict.fromkeys(group) if varies[band]] for group in groups]
    if not all(groups):
        raise ConfigError(f"sites.groups: group {groups.index([]) + 1} holds only constant bands; remove it.")
    index_bands = [bands_of_index(index, scene.band_names) for index in dict.fromkeys(config.features.indices)]
    homes = [next((number for number, bands in enumerate(groups) if pair[0] in bands), 0) for pair in index_bands]
    limits, views = np.array([ends.min(0), ends.max(0)]), {kernel.view for kernel in settings.kernels}
    has_texture = "texture" in views if config.features.texture is None else bool(config.features.texture)
    components = None if settings.method.projected else COMPONENTS  # a random projection takes their place
    fitted = [
        BandGroup.fit(
            sample,
            bands,
            [pair for pair, home in zip(index_bands, homes, strict=True) if home == number],
            limits,
            components,
            has_texture,
        )
        for number, bands in enumerate(groups)
    ]
    return FeatureSpace.fit(sample, fitted, "neighbours" in views)
