"""The one way into clustering, for the pipeline and the estimator alike."""

from collections.abc import Sequence

import numpy as np

from rsseg.cluster.improved_fcm import fit_improved_fcm
from rsseg.cluster.kernels import Views
from rsseg.cluster.methods.adaptive import fit_adaptive
from rsseg.cluster.methods.baselines import fit_gmm, fit_kmeans
from rsseg.cluster.methods.cmeans import fit_cmeans
from rsseg.cluster.methods.density import fit_density_peaks, fit_nca
from rsseg.cluster.methods.fbacn import fit_fbacn
from rsseg.cluster.outcome import FitResult
from rsseg.cluster.points import Points
from rsseg.cluster.settings import Settings

_OWN_PROCEDURES = {
    "improved-fcm": fit_improved_fcm,
    "fbacn": fit_fbacn,
    "nca": fit_nca,
    "density-peaks": fit_density_peaks,
    "kmeans": fit_kmeans,
    "gmm": fit_gmm,
}


def fit_clusters(sites: Sequence[Points], groups: Sequence[Views], clusters: int, settings: Settings) -> FitResult:
    """Several `groups` of features make band sites. A method with no coupling pools its sites, of either kind."""
    rng = np.random.default_rng(settings.seed)
    if not settings.method.coupling:
        sites, groups = [Points.pooled(sites)], groups if len(groups) == 1 else [Views(range(len(sites[0].values)))]
    elif len(groups) > 1:
        sites = [Points.pooled(sites)]
    if settings.name in _OWN_PROCEDURES:
        return _OWN_PROCEDURES[settings.name](sites[0], clusters, settings, rng)
    return (fit_adaptive if settings.name == "adaptive" else fit_cmeans)(sites, groups, clusters, settings, rng)
