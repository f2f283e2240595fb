"""Fits a model to the granules of a batch's founding scenes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.class_count import fit_counted
from rsseg.cluster.guided import Surroundings
from rsseg.cluster.outcome import Outcome
from rsseg.cluster.points import Points
from rsseg.cluster.rules import Merged, Rule
from rsseg.cluster.semi_supervised import fit_to_examples
from rsseg.cluster.settings import Settings
from rsseg.cluster.validity import validity_indices
from rsseg.config.schema import Config
from rsseg.errors import ConfigError
from rsseg.granules.sample import GranuleSample
from rsseg.model.band_group import COMPONENTS, BandGroup
from rsseg.model.calibration import Calibration, calibrate_founders
from rsseg.model.clouds import passing_clouds
from rsseg.model.examples import LabelledScene, gather_examples
from rsseg.model.familiarity import usual_spectra
from rsseg.model.features import FeatureSpace
from rsseg.model.model import FIT_SECTIONS, Model, SceneFit
from rsseg.model.naming import own_legend
from rsseg.model.sites import site_members, site_points
from rsseg.model.smoothing import DIFFUSION, PRODUCT, Smoothing
from rsseg.model.surveyed import Granulated
from rsseg.scenes.bands import band_index
from rsseg.scenes.indices import bands_of_index
from rsseg.scenes.labels import Labels
from rsseg.scenes.regions import Regions
from rsseg.workers import Workers

_BUDGET = (20_000, 64_000)
"""The least and most granules sampled for all sites together."""
_GRANULES_A_SITE = 2000
_MAX_SITES_SHOWN = 32
_NOTED_CLOUD = 0.02


def train(
    key: str,
    founders: Sequence[Granulated],
    config: Config,
    settings: Settings,
    regions: Regions | None,
    samples: Labels | None,
    labelled: Sequence[str],
    workers: Workers,
) -> Model:
    """`labelled` names the scenes that `samples` describe."""
    notes: list[str] = []
    band_names, stores = founders[0].scene.band_names, [founder.store for founder in founders]
    budget = np.clip(_GRANULES_A_SITE * len(founders) * (len(regions.names) if regions else 1), *_BUDGET) // len(
        founders
    )
    drawn = [founder.sample(int(budget), workers) for founder in founders]
    calibrations, yardstick = calibrate_founders(stores, drawn, config.features.scale, workers)
    drawn = [
        own._replace(granules=calibration.apply(own.granules))
        for own, calibration in zip(drawn, calibrations, strict=True)
    ]
    if config.features.scale == "auto" and len(founders) > 1 and not samples:
        drawn = _without_clouds(drawn, founders, calibrations, workers, notes)
    pooled = GranuleSample.pooled(drawn)
    space = _feature_space(pooled, founders, calibrations, config, settings, notes)
    features = space.features(pooled.granules)

    wanted = len(samples.classes) if samples else config.clustering.classes
    starts = np.cumsum([0, *(len(own.chosen) for own in drawn)])
    members = [
        (number, region_numbers, starts[number] + places)
        for number, (own, store) in enumerate(zip(drawn, stores, strict=True))
        for region_numbers, places in site_members(own, store.tiling, regions, wanted if isinstance(wanted, int) else 6)
    ]
    sites = [site_points(pooled, features, places) for _, _, places in members]
    # Thin granules along roads and shores then count in full, which gives better maps than weighing them by area.
    fitted = [site.with_weights(site.weights.mean()) for site in sites] if settings.name == "adaptive" else sites
    surroundings: dict[int, Surroundings] = {}
    present = None
    if samples:
        scenes = [
            LabelledScene(n, one.store, calibrations[n]) for n, one in enumerate(founders) if one.scene.name in labelled
        ]
        examples = gather_examples(samples, scenes, space, workers)
        present, classes = np.unique(examples.classes, return_inverse=True)
        notes += _notes_on_samples(samples, present, config)
        outcome, surroundings = fit_to_examples(sites, space.views, examples._replace(classes=classes), settings)
    else:
        assert wanted
        outcome = fit_counted(fitted, space.views, wanted, settings)

    by_site = outcome.by_site or [outcome.shared] * len(sites)
    memberships = np.hstack([rule.memberships(site) for rule, site in zip(by_site, sites, strict=True)])
    everything, places = Points.pooled(sites), np.hstack([places for _, _, places in members])
    spectra, shares = _class_spectra(pooled.pick(pooled.granules.mean)[:, places], memberships, everything.weights)
    legend, order = own_legend(spectra[0], band_names, samples, present)
    spectrum = everything.with_values(everything.values[space.spectrum_rows])
    familiar, usual_distances = usual_spectra(spectrum, memberships[order])

    def ordered(rule: Rule) -> Rule:
        return Merged.into(rule, np.argsort(order), len(order))

    def fit_of(number: int) -> SceneFit:
        rules = [outcome.shared] * (1 + len(regions.names) if regions and outcome.by_site else 1)
        for (scene, region_numbers, _), rule in zip(members, outcome.by_site, strict=False):
            for region in region_numbers if scene == number else ():
                rules[region] = rule
        near = surroundings.get(number)
        near = near and replace(near, classes=np.argsort(order)[near.classes], coefficients=near.coefficients[:, order])
        fingerprint = regions.fingerprint if regions and len(rules) > 1 else None
        return SceneFit(
            founders[number].surveyed.identity, calibrations[number], fingerprint, tuple(map(ordered, rules)), near
        )

    smoothing = PRODUCT if settings.method.points == "neighbours" else Smoothing()
    if settings.name == "adaptive":
        smoothing = DIFFUSION
        space = replace(space, has_neighbours=False)  # only its starts needed the neighbours' view
    fuzzifier = sum(settings.fuzzifier) / 2
    record = _record(outcome, config, settings, _site_names(members, founders, regions, config), notes)
    record["granule_size"] = stores[0].tiling.step ** 2
    record["validity"] = validity_indices(spectrum.values, spectrum.weights, memberships[order], fuzzifier)
    return Model(
        key=key,
        settings=config.model_dump(mode="json", include=set(FIT_SECTIONS)),
        band_names=band_names,
        step=stores[0].tiling.step,
        compactness=stores[0].tiling.compactness,
        yardstick=yardstick,
        space=space,
        shared=ordered(outcome.shared),
        collaboration=max(settings.collaboration, 0.2) if settings.method.coupling else 0.0,
        fuzzifier=fuzzifier,
        smoothing=smoothing,
        legend=legend,
        class_spectra=spectra[:, order],
        class_shares=shares[order],
        familiar=familiar,
        usual_distances=usual_distances,
        founders=tuple(map(fit_of, range(len(founders)))),
        record=record,
    )


def _without_clouds(
    drawn: list[GranuleSample],
    founders: Sequence[Granulated],
    calibrations: list[Calibration],
    workers: Workers,
    notes: list[str],
) -> list[GranuleSample]:
    dates = [(founder.store, calibration) for founder, calibration in zip(founders, calibrations, strict=True)]
    tasks = [(sample, dates[number][0], dates[number + 1 :] + dates[:number]) for number, sample in enumerate(drawn)]
    clouds = list(workers.map(_passing_clouds, tasks))
    for founder, cloudy in zip(founders, clouds, strict=True):
        if cloudy.mean() > _NOTED_CLOUD:
            notes.append(
                f"About {cloudy.mean():.0%} of {founder.scene.name} is far brighter than on the other dates, as cloud or "
                "shadow would make it. That ground is mapped, but gets no class of its own; a `mask` leaves clouds out."
            )
    return [sample.among(~cloudy) for sample, cloudy in zip(drawn, clouds, strict=True)]


def _passing_clouds(task: tuple[Any, ...]) -> NDArray:
    return passing_clouds(*task)


def _feature_space(
    sample: GranuleSample,
    founders: Sequence[Granulated],
    calibrations: Sequence[Calibration],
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


def _notes_on_samples(samples: Labels, present: NDArray, config: Config) -> list[str]:
    notes = []
    if absent := [entry.name for index, entry in enumerate(samples.classes) if index not in present]:
        notes.append(f"No sample of {', '.join(absent)} lies on a valid pixel, so the legend lacks it.")
    if config.clustering.classes not in (None, len(present)):
        notes.append(f"The samples decide the classes, so there are {len(present)}; clustering.classes is not needed.")
    return notes


def _class_spectra(means: NDArray, memberships: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    """Over the granules that each class wins; a class that wins none is described by its memberships."""
    own = (memberships == memberships.max(0)) * weights.astype(float) + 1e-9 * memberships + 1e-30
    shares = own.sum(1)
    mean = own @ means.T / shares[:, None]
    variance = own @ means.T.astype(float) ** 2 / shares[:, None] - mean**2
    return np.array([mean, np.sqrt(variance.clip(0))]), shares / shares.sum()


def _site_names(
    members: list[tuple[int, list[int], NDArray]],
    founders: Sequence[Granulated],
    regions: Regions | None,
    config: Config,
) -> list[str]:
    if config.sites.groups:
        return [", ".join(map(str, group)) for group in config.sites.groups]
    names = []
    for scene, numbers, _ in members:
        parts = [founders[scene].scene.name] if len(founders) > 1 or not regions else []
        if regions:
            parts.append("small regions" if len(numbers) > 1 else ("outside", *regions.names)[numbers[0]])
        names.append(": ".join(parts))
    return names


def _record(
    outcome: Outcome, config: Config, settings: Settings, site_names: list[str], notes: list[str]
) -> dict[str, Any]:
    record = {"method": settings.name, "fuzzifier": list(settings.fuzzifier), **outcome.record}
    record["notes"] = notes + record.get("notes", [])
    if (strengths := record.pop("strengths", None)) is not None:
        names = site_names if len(site_names) == len(strengths) else [f"part {n + 1}" for n in range(len(strengths))]
        record["collaboration"] = {"sites": names, "total": strengths.sum(1).tolist()}
        if len(strengths) <= _MAX_SITES_SHOWN:
            record["collaboration"]["strengths"] = strengths.tolist()
    return record
