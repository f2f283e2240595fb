"""Every clustering method as a scikit-learn estimator, for plain tables."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, column_or_1d, validate_data

from rsseg.cluster.class_count import fit_counted
from rsseg.cluster.engine import Prototypes
from rsseg.cluster.kernels import Views
from rsseg.cluster.points import Points
from rsseg.cluster.rules import Merged, Rule
from rsseg.cluster.settings import Settings
from rsseg.config.load import load_section
from rsseg.config.schema import Clustering
from rsseg.core.workers import start_workers
from rsseg.errors import InputError


class FuzzyClustering(ClusterMixin, BaseEstimator):
    """Fuzzy clustering of features taken as given, optionally by collaborating sites.

    Parameters
    ----------
    n_clusters : int or "auto"
    method : str
        Any value of the config's `clustering.method`.
    fuzzifier, collaboration, kernels, site_classes, epsilon, dimensions
        As in the config's `clustering` section; None is the method's default, such as a fuzzifier of 2 for `fcm`.
    tol : float
        The prototype movement at which to stop, relative to the data's spread.
    max_iter : int
    random_state : int, RandomState or None
    n_jobs : int or None
        Threads for large tables; None means every core. The result does not depend on it.

    Attributes
    ----------
    cluster_centers_ : (n_clusters, n_features), sorted by the first feature, then the next.
        For methods with no prototypes among the given features, the membership-weighted means.
    memberships_ : (n_samples, n_clusters), each row under its own site's prototypes.
    labels_ : (n_samples,)
    objective_ : float
        The method's own objective; where it has none, the fuzzy sum of squares around `cluster_centers_`.
    kernel_weights_ : dict, by kernel; empty for methods with none.
    n_iter_ : int
    """

    def __init__(
        self,
        n_clusters: int | str = 8,
        method: str = "fcm",
        fuzzifier: float | tuple[float, float] | None = None,
        tol: float = 1e-5,
        random_state: Any = 0,
        *,
        max_iter: int = 300,
        collaboration: float | None = None,
        kernels: list[dict[str, Any]] | None = None,
        site_classes: list[int] | None = None,
        epsilon: float | None = None,
        dimensions: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.fuzzifier = fuzzifier
        self.tol = tol
        self.random_state = random_state
        self.max_iter = max_iter
        self.collaboration = collaboration
        self.kernels = kernels
        self.site_classes = site_classes
        self.epsilon = epsilon
        self.dimensions = dimensions
        self.n_jobs = n_jobs

    def fit(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None, sites: ArrayLike | None = None
    ) -> Self:
        """`sites` gives each row's site. Sites exchange prototypes, never rows, and share one numbering of clusters."""
        table = validate_data(self, X, dtype=[np.float64, np.float32])
        weights = _check_sample_weight(sample_weight, table, ensure_non_negative=True)
        self._check_counts(int(np.count_nonzero(weights)))
        # Covariances from float32 sums would be lost far from the origin.
        points = Points.of(table.T.astype(float) if self.method == "adaptive" else table.T, weights)
        site_rows = _rows_by_site(sites, weights)
        parts = [points.take(rows) for rows in site_rows] or [points]
        with start_workers(self.n_jobs if self.n_jobs and self.n_jobs > 0 else None) as workers:
            settings = replace(self._settings(), tolerance=self.tol, max_steps=self.max_iter, workers=workers)
            outcome = fit_counted(parts, [Views(range(table.shape[1]))], self.n_clusters, settings)

        memberships = outcome.shared.memberships(points)
        for rows, part, rule in zip(site_rows, parts, outcome.by_site, strict=False):
            memberships[:, rows] = rule.memberships(part)
        fuzzifier = sum(settings.fuzzifier) / 2
        if isinstance(outcome.shared, Prototypes):
            centres = outcome.shared.centres
        else:
            powered = np.maximum(memberships.astype(float) ** fuzzifier, 1e-300) * weights
            centres = powered @ table / powered.sum(1, keepdims=True)
        order = np.lexsort(centres.T[::-1])

        self._rule: Rule = Merged.into(outcome.shared, np.argsort(order), len(order))
        self.cluster_centers_ = centres[order].astype(table.dtype)
        self.memberships_ = memberships[order].T
        self.labels_ = self.memberships_.argmax(1)
        self.kernel_weights_ = outcome.record.get("kernel_weights", {})
        self.n_iter_ = outcome.record.get("convergence", {}).get("iterations", 1)
        if "objective" in outcome.record:
            self.objective_ = outcome.record["objective"]
        else:
            costs = [
                (own**fuzzifier * weights) @ ((table - centre) ** 2).sum(1)
                for own, centre in zip(memberships, centres, strict=True)
            ]
            self.objective_ = float(sum(costs))
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray:
        """Memberships under the prototypes of all sites together."""
        check_is_fitted(self)
        return self._rule.memberships(
            Points.of(validate_data(self, X, dtype=[np.float64, np.float32], reset=False).T)
        ).T

    def predict(self, X: ArrayLike) -> NDArray[np.intp]:
        return self.predict_proba(X).argmax(1)

    def _settings(self) -> Settings:
        names = ("method", "fuzzifier", "collaboration", "kernels", "site_classes", "epsilon", "dimensions")
        is_seed = isinstance(self.random_state, int | np.integer)
        seed = self.random_state if is_seed else check_random_state(self.random_state).randint(2**31)
        return Settings.of(
            load_section(Clustering, {name: getattr(self, name) for name in names} | {"seed": int(seed)})
        )

    def _check_counts(self, weighted_rows: int) -> None:
        if self.n_clusters != "auto" and not (isinstance(self.n_clusters, int | np.integer) and self.n_clusters >= 1):
            raise InputError(f'n_clusters is {self.n_clusters!r}; give a whole number from 1, or "auto".')
        if not (self.tol >= 0 and self.max_iter >= 1):
            raise InputError("tol must be 0 or more, and max_iter 1 or more.")
        if weighted_rows < (3 if isinstance(self.n_clusters, str) else self.n_clusters):
            raise InputError(
                f"n_samples={weighted_rows} with a weight above zero are too few for n_clusters={self.n_clusters}."
            )


def _rows_by_site(sites: ArrayLike | None, weights: NDArray) -> list[NDArray[np.intp]]:
    if sites is None:
        return []
    names, site_of_row = np.unique(column_or_1d(sites), return_inverse=True)
    if len(site_of_row) != len(weights):
        raise InputError(f"sites has {len(site_of_row)} entries for {len(weights)} rows; give one for each row.")
    by_site = np.split(np.argsort(site_of_row, kind="stable"), np.cumsum(np.bincount(site_of_row))[:-1])
    return [rows for rows in by_site if weights[rows].any()] if len(names) > 1 else []
