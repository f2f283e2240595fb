"""A model meets a scene. One that it was fitted to is mapped as then; any other joins as an anchored site."""

from dataclasses import replace
from typing import Any

import numpy as np

from rsseg.cluster.validity import validity_indices
from rsseg.core.workers import Workers
from rsseg.features.normalise import GainOffset
from rsseg.labels.regions import Regions
from rsseg.model.model import Model, SceneFit
from rsseg.model.novelty import legend_fit
from rsseg.model.sites import site_members, site_points
from rsseg.model.surveyed import Granulated

_SAMPLE = 4000


def adapt_to_scene(model: Model, granulated: Granulated, regions: Regions | None) -> tuple[SceneFit, dict[str, Any]]:
    """How the scene takes the legend, and how well, as JSON for its report."""
    fit = next((own for own in model.founders if own.identity == granulated.surveyed.identity), None)
    is_known = fit is not None and fit.regions in (None, regions and regions.fingerprint)
    sample = granulated.sample(_SAMPLE * (1 if is_known or not regions else min(len(regions.names), 8)), Workers())
    calibration = fit.calibration if fit else model.yardstick.calibrate(granulated.store, sample)
    features = model.space.features(calibration.apply(sample.granules))
    if fit is None or not is_known:
        regions = regions if model.collaboration else None
        rules = [model.shared] * (1 + len(regions.names) if regions else 1)
        sites = site_members(sample, granulated.store.tiling, regions, len(model.legend)) if model.collaboration else []
        for numbers, members in sites:
            rule = model.shared.anchored(site_points(sample, features, members), model.collaboration)
            rules = [rule if number in numbers else other for number, other in enumerate(rules)]
        fit = replace(
            fit or SceneFit("", calibration, None, ()),
            regions=regions.fingerprint if regions else None,
            rules=tuple(rules),
        )

    points = site_points(sample, features)
    spectra = points.with_values(points.values[model.space.spectrum_rows])
    memberships = (fit.rules[0] if len(fit.rules) == 1 else model.shared).memberships(points)
    physical = GainOffset.physical(granulated.scene)
    gain = calibration.gain / physical.gain
    correction = {"gain": gain.tolist(), "offset": np.round(calibration.offset - gain * physical.offset, 12).tolist()}
    return fit, {
        "legend_fit": legend_fit(model.familiar, model.usual_distances, spectra) | correction,
        "validity": validity_indices(spectra.values, spectra.weights, memberships, model.fuzzifier),
    }
