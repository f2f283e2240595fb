"""The accuracy benchmark's scores and samples."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

scoring = SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "benchmarks/scoring.py"))


def test_scores_and_names_match_those_worked_by_hand():
    truth = np.array([[1, 1, 1, 1, 2, 2, 2, 0]])
    clusters = np.array([[3, 3, 3, 1, 2, 2, 0, 1]])
    assert scoring.merged(truth, clusters).tolist() == [[1, 1, 1, 1, 2, 2, 0, 1]]
    mapped = scoring.matched(truth, clusters)
    assert mapped.tolist() == [[1, 1, 1, 0, 2, 2, 0, 0]]
    assert scoring.score(truth, mapped) == pytest.approx(50 * (5 / 7 + (6 / 7 + 4 / 5) / 2))


@pytest.mark.parametrize("as_points", [True, False])
@pytest.mark.parametrize("is_dense", [True, False])
def test_scored_pixels_keep_away_from_samples(is_dense, as_points):
    rows, columns = np.indices((80, 80))
    truth = 1 + columns // 40
    if not is_dense:
        truth *= (rows % 10 < 5) & (columns % 10 < 5)
    samples, scored = scoring.draw(truth, np.ones(truth.shape, bool), as_points, seed=0)
    for labels in (samples, scored):
        assert np.unique(labels).tolist() == [0, 1, 2]
        assert (labels == truth)[labels > 0].all()
    assert ndimage.distance_transform_cdt(samples == 0)[scored > 0].min() > 3
    if as_points:
        assert np.bincount(samples.ravel())[1:].tolist() == [10, 10]
    if not is_dense:
        patches, _ = ndimage.label(truth)
        assert not set(patches[samples > 0]) & set(patches[scored > 0])
        assert np.count_nonzero(scored) == np.count_nonzero(truth) // 2
