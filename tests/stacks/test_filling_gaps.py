"""The kernels and the linear algebra of a series, against plain NumPy."""

import numpy as np
import pytest

from rsseg.core.simd import aligned_empty
from rsseg.stacks.gaps import GapModel, leading_axes
from rsseg.stacks.levels import Levels, Standardiser
from rsseg.stacks.timeline import interpolation


@pytest.mark.parametrize(("dates", "bands", "factors"), [(7, 3, 5), (2, 1, 1), (30, 1, 16)])
def test_a_gap_gets_its_conditional_mean_under_the_factor_model(dates, bands, factors):
    rng = np.random.default_rng(0)
    rows = dates * bands
    means, loadings, noise = rng.normal(size=rows), rng.normal(size=(rows, factors)), rng.uniform(0.1, 1, rows)
    values = rng.normal(size=(rows, 37))
    trust = rng.random((dates, 37)) < 0.6
    filled = GapModel._of(means, loadings, noise, dates).filled(values, trust)

    covariance = loadings @ loadings.T + np.diag(noise)
    for own, seen, found in zip(values.T, trust.repeat(bands, axis=0).T, filled.T, strict=True):
        expected = means + covariance[:, seen] @ np.linalg.solve(covariance[np.ix_(seen, seen)], (own - means)[seen])
        assert found == pytest.approx(expected, abs=2e-3)


def test_a_fitted_model_finds_a_harvest_that_interpolation_in_time_would_miss():
    rng = np.random.default_rng(0)
    curves = np.array([[0, 2, -2, 2, 0, 0], [1, 0, 0, 0, -2, 1], [-1, -1, 1, -1, 1, -1]], "float32")
    truth = curves.T[:, rng.integers(3, size=3000)]
    trust = (rng.random(truth.shape) < 0.75).astype("float32")
    values = truth + rng.normal(0, 0.05, truth.shape).astype("float32")
    filled = GapModel.fit(values, trust, np.arange(6)).filled(values, trust)
    assert np.abs(filled - truth)[(trust == 0) & (trust.sum(0) > 2)].mean() < 0.3


def test_leading_axes_are_the_principal_components():
    values = (
        np.random.default_rng(0).normal(size=(40, 2000)).astype("float32")
        * 0.8 ** np.arange(40, dtype="float32")[:, None]
    )
    variances, axes = leading_axes(values, 5)
    expected, expected_axes = np.linalg.eigh(values @ values.T / 2000)
    assert variances == pytest.approx(expected[::-1][:5], rel=1e-3)
    assert np.abs((axes * expected_axes.T[::-1][:5]).sum(1)) == pytest.approx(np.ones(5), abs=1e-3)


@pytest.mark.parametrize("is_logged", [True, False])
def test_standard_values_follow_their_levels_and_only_a_white_rise_is_cloud(is_logged):
    rng = np.random.default_rng(0)
    values = (np.array([400, 500, 3000])[:, None] * rng.uniform(0.8, 1.2, (3, 32))).astype("float32") * np.ones(
        (4, 1, 1), "float32"
    )
    values[1, :, 0] += (2500, 2400, 1500)  # cloud
    values[2, :, 1] += (1000, 2200, -200)  # bared soil
    valid = np.ones((4, 32), bool)
    valid[3, 2] = False
    levels = Levels.of(list(values), is_logged)
    standard, trust = aligned_empty((12, 32)), aligned_empty((4, 32))
    calibration = np.array([np.ones((4, 3)), np.zeros((4, 3))], "float32")
    Standardiser.of(levels, values, ["blue", "red", "nir"])(values, valid, calibration, 0, standard, trust)

    assert np.argwhere(trust < 1).tolist() == ([[1, 0], [3, 2]] if is_logged else [[3, 2]])
    assert standard == pytest.approx((levels.standard(values) * trust[:, None]).reshape(12, 32), abs=1e-3)
    assert levels.physical(standard[:3]) == pytest.approx(values[0], rel=1e-4)


def test_dates_of_another_year_are_interpolated_by_their_day_of_the_year():
    given = ["2023-12-22", "2024-01-21", "2024-06-01", "2024-06-10"]
    weights = interpolation(["2020-01-01", "2020-06-01"], given, np.array([True, True, True, False]))
    assert weights == pytest.approx(np.array([[2 / 3, 1 / 3, 0, 0], [0, 0, 1, 0]]), abs=0.02)
    assert interpolation(["", ""], ["", "", ""], np.ones(3, bool)) is None
