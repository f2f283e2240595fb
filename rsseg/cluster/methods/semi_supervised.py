"""Any method, guided and named by labelled examples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rsseg.cluster.classifier import LocalResidual, TrainingSamples, fit_classifier
from rsseg.cluster.kernels import Views
from rsseg.cluster.methods.base import fit_clusters
from rsseg.cluster.outcome import FitResult
from rsseg.cluster.points import Points
from rsseg.cluster.rules import Merged
from rsseg.cluster.settings import Settings

_CLUSTERS_A_CLASS = 3
_PRIOR_POINTS = 4000


def fit_to_examples(
    sites: Sequence[Points], groups: Sequence[Views], examples: TrainingSamples, settings: Settings
) -> tuple[FitResult, dict[int, LocalResidual]]:
    """Every class has an example. The second result is as `fit_classifier` gives it, and empty for other methods."""
    counts = np.bincount(examples.classes)
    if settings.name == "adaptive":
        unlabelled = Points.pooled(sites).sample(_PRIOR_POINTS, np.random.default_rng(0))
        rule, surroundings = fit_classifier(examples, len(counts), unlabelled, settings.temperatures)
        return FitResult(rule), surroundings

    # The examples weigh half as much as each site's own points, every class alike, so that rare classes get clusters.
    labelled = Points.of(examples.features, 0.5 / len(counts) / counts[examples.classes])
    guided = [Points.pooled([site, labelled.with_weights(labelled.weights * site.total_weight)]) for site in sites]
    outcome = fit_clusters(
        guided, groups, min(_CLUSTERS_A_CLASS * len(counts), sum(site.count for site in sites)), settings
    )
    votes = (
        (np.eye(len(counts))[:, examples.classes] * labelled.weights) @ outcome.shared.memberships(labelled).T + 1e-12
    ) ** 2
    shares = votes / votes.sum(0)
    return replace(
        outcome, shared=Merged(outcome.shared, shares), by_site=[Merged(rule, shares) for rule in outcome.by_site]
    ), {}
