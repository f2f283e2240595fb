"""scikit-learn's k-means and Gaussian mixture, as rules."""

from dataclasses import replace

import numpy as np

from rsseg.cluster.gaussians import Gaussians
from rsseg.cluster.outcome import FitResult
from rsseg.cluster.points import Points
from rsseg.cluster.settings import Settings
from rsseg.cluster.starts import plain

_ALL_BUT_HARD = 1 + 1e-6


def fit_kmeans(points: Points, clusters: int, settings: Settings, rng: np.random.Generator) -> FitResult:
    from sklearn.cluster import KMeans

    fitted = KMeans(clusters, n_init=4, random_state=settings.seed).fit(points.values.T, sample_weight=points.weights)
    rule = replace(plain(len(points.values), _ALL_BUT_HARD), centres=fitted.cluster_centers_.astype(float))
    ending = {"converged": fitted.n_iter_ < fitted.max_iter, "iterations": int(fitted.n_iter_)}
    return FitResult(rule, record={"convergence": ending, "objective": float(fitted.inertia_)})


def fit_gmm(points: Points, clusters: int, settings: Settings, rng: np.random.Generator) -> FitResult:
    from sklearn.mixture import GaussianMixture

    # It takes no weights, so points are repeated in proportion to theirs.
    copies = np.diff(np.round(np.cumsum(points.weights, dtype=float) * points.count / points.total_weight), prepend=0)
    values = np.repeat(points.values.T.astype(float), copies.astype(int), axis=0)
    fitted = GaussianMixture(clusters, reg_covar=1e-6 * (points.variances.mean() or 1), random_state=settings.seed).fit(
        values
    )
    ending = {"converged": bool(fitted.converged_), "iterations": int(fitted.n_iter_)}
    return FitResult(Gaussians(fitted.means_, fitted.covariances_, fitted.weights_), record={"convergence": ending})
