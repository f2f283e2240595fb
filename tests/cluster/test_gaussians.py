import numpy as np
from scipy import special, stats

from rsseg.cluster.gaussians import Gaussians, moments
from rsseg.cluster.points import Points

RNG = np.random.default_rng(0)
X, MEANS, ROOTS = RNG.normal(0, 2, (700, 5)), RNG.normal(size=(3, 5)), RNG.normal(size=(3, 5, 9))
COVARIANCES, PRIORS = ROOTS @ ROOTS.transpose(0, 2, 1) / 4, np.array([0.2, 0.3, 0.5])


def test_bounds_are_scipy_s_posteriors_at_two_temperatures():
    family = stats.multivariate_normal
    scores = (
        np.array([family(*shape).logpdf(X) for shape in zip(MEANS, COVARIANCES, strict=True)]) + np.log(PRIORS)[:, None]
    )
    expected = np.sort([special.softmax(scores / t, axis=0) for t in (0.6, 1.4)], axis=0)
    bounds = Gaussians(MEANS, COVARIANCES, PRIORS, (0.6, 1.4)).bounds(Points.of(X.T))
    np.testing.assert_allclose(bounds, expected, atol=1e-9)


def test_moments_are_weighted_outer_products():
    points = Points.of(X.T)
    weights, lifted = RNG.random((2, len(points.padded_weights))) * points.padded_weights, np.c_[np.ones(len(X)), X]
    np.testing.assert_allclose(
        moments(points, weights), np.einsum("ck,kf,kg->cfg", weights[:, : len(X)], lifted, lifted)
    )
