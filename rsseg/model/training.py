"""Fits a model to a batch's founding scenes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.class_count import fit_counted
from rsseg.cluster.classifier import LocalResidual
from rsseg.cluster.outcome import FitResult
from rsseg.cluster.points import Points
from rsseg.cluster.rules import Merged, Rule
from rsseg.cluster.semi_supervised import fit_to_examples
from rsseg.cluster.settings import Settings
from rsseg.cluster.validity import validity_indices
from rsseg.config.schema import Config
from rsseg.core.workers import Workers
from rsseg.features.normalise import GainOffset, RadiometricReference
from rsseg.labels.opening import Labels
from rsseg.labels.regions import Regions
from rsseg.model.legend import own_legend
from rsseg.model.model import FIT_SECTIONS, Model, SceneFit
from rsseg.model.novelty import usual_spectra
from rsseg.model.regions import saved_regions
from rsseg.model.samples import LabelledScene, gather_examples
from rsseg.model.smoothing import DIFFUSION, PRODUCT, Smoothing
from rsseg.model.surveyed import Granulated
from rsseg.model.training_set import TrainingSet

_CLASSES_IF_UNKNOWN = 6
_LEAST_ANCHOR = 0.2
"""Under a weaker one, a new scene that lacks a class would invent it."""
_MAX_SITES_SHOWN = 32
_CALIBRATION_GRANULES = 4000


def expected_classes(config: Config, samples: Labels | None) -> int:
    classes = len(samples.classes) if samples else config.clustering.classes
    return classes if isinstance(classes, int) else _CLASSES_IF_UNKNOWN


def train(
    key: str,
    founders: Sequence[Granulated],
    config: Config,
    settings: Settings,
    regions: Regions | None,
    samples: Labels | None,
    labelled: Sequence[Granulated],
    workers: Workers,
) -> Model:
    """`labelled` are the scenes that `samples` describe, founders or not."""
    settings = replace(settings, workers=workers.local)
    founding = TrainingSet.of(founders, config, settings, regions, expected_classes(config, samples), workers)
    space, sites, is_adaptive = founding.space, [site.points for site in founding.sites], settings.name == "adaptive"
    surroundings: dict[int, LocalResidual] = {}
    present, notes = None, founding.notes
    if samples:
        examples = gather_examples(samples, _labelled_scenes(labelled, founders, founding, workers), space, workers)
        present, classes = np.unique(examples.classes, return_inverse=True)
        notes = notes + _notes_on_samples(samples, present, config)
        outcome, surroundings = fit_to_examples(sites, space.views, examples._replace(classes=classes), settings)
    else:
        outcome = fit_counted(sites, space.views, config.clustering.classes or "auto", settings)

    by_site, everything = outcome.by_site or [outcome.shared] * len(sites), Points.pooled(sites)
    memberships = np.hstack([rule.memberships(site) for rule, site in zip(by_site, sites, strict=True)])
    spectra, shares = _class_spectra(
        np.hstack([site.means for site in founding.sites]), memberships, everything.weights
    )
    tiling, fuzzifier = founders[0].store.tiling, sum(settings.fuzzifier) / 2
    legend, order = own_legend(spectra[0], tiling.scene.band_names, samples, present)
    spectrum = everything.with_values(everything.values[space.spectrum_rows])
    familiar, usual_distances = usual_spectra(spectrum, memberships[order])
    record = _record(outcome, founding, config, settings, notes) | {
        "granule_size": tiling.cell_size**2,
        "validity": validity_indices(spectrum.values, spectrum.weights, memberships[order], fuzzifier),
    }
    return Model(
        key=key,
        settings=config.model_dump(mode="json", include=set(FIT_SECTIONS)) | {"groups": config.sites.groups},
        band_names=tiling.scene.band_names,
        step=tiling.cell_size,
        compactness=tiling.granulation.compactness,
        yardstick=founding.yardstick,
        space=replace(space, has_neighbours=False) if is_adaptive else space,  # only its starts see that view
        shared=_ordered(outcome.shared, order),
        collaboration=max(settings.collaboration, _LEAST_ANCHOR) if settings.method.coupling else 0.0,
        fuzzifier=fuzzifier,
        smoothing=DIFFUSION if is_adaptive else PRODUCT if settings.method.points == "neighbours" else Smoothing(),
        legend=legend,
        legend_entries=(),
        regions=saved_regions(regions) if outcome.by_site else None,
        class_spectra=spectra[:, order],
        class_shares=shares[order],
        familiar=familiar,
        usual_distances=usual_distances,
        founders=tuple(
            _scene_fit(number, founder, founding, outcome, regions, surroundings.get(number), order)
            for number, founder in enumerate(founders)
        ),
        record=record,
    )


def _labelled_scenes(
    labelled: Sequence[Granulated], founders: Sequence[Granulated], founding: TrainingSet, workers: Workers
) -> list[LabelledScene]:
    """Founders keep their numbers, and the others follow."""
    names = [founder.scene.name for founder in founders]
    others = [one for one in labelled if one.scene.name not in names]
    calibrations = [*founding.calibrations, *workers.map(partial(_calibrated, founding.yardstick), others)]
    wanted = {one.scene.name for one in labelled}
    return [
        LabelledScene(n, one.store, calibrations[n])
        for n, one in enumerate([*founders, *others])
        if one.scene.name in wanted
    ]


def _calibrated(yardstick: RadiometricReference, granulated: Granulated) -> GainOffset:
    return yardstick.calibrate(granulated.store, granulated.sample(_CALIBRATION_GRANULES, Workers()))


def _ordered(rule: Rule, order: NDArray) -> Rule:
    return Merged.into(rule, np.argsort(order), len(order))


def _scene_fit(
    number: int,
    founder: Granulated,
    founding: TrainingSet,
    outcome: FitResult,
    regions: Regions | None,
    near: LocalResidual | None,
    order: NDArray,
) -> SceneFit:
    regions = regions if outcome.by_site else None
    rules = [outcome.shared] * (1 + len(regions.names) if regions else 1)
    for site, rule in zip(founding.sites, outcome.by_site, strict=False):
        for region in site.regions if site.scene == number else ():
            rules[region] = rule
    return SceneFit(
        founder.surveyed.identity,
        founding.calibrations[number],
        regions.fingerprint if regions else None,
        tuple(_ordered(rule, order) for rule in rules),
        near and replace(near, classes=np.argsort(order)[near.classes], coefficients=near.coefficients[:, order]),
    )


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


def _record(
    outcome: FitResult, founding: TrainingSet, config: Config, settings: Settings, notes: list[str]
) -> dict[str, Any]:
    record: dict[str, Any] = {"method": settings.name, "fuzzifier": list(settings.fuzzifier), **outcome.record}
    record["notes"] = notes + record.get("notes", [])
    if (strengths := record.pop("strengths", None)) is not None:
        names = [", ".join(map(str, group)) for group in config.sites.groups or ()] or [s.name for s in founding.sites]
        if len(names) != len(strengths):
            names = [f"part {number + 1}" for number in range(len(strengths))]
        record["collaboration"] = {"sites": names, "total": strengths.sum(1).tolist()}
        if len(strengths) <= _MAX_SITES_SHOWN:
            record["collaboration"]["strengths"] = strengths.tolist()
    return record
