import json
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import datasets, metrics

from rsseg.cluster.validity import validity_indices

IRIS = datasets.load_iris().data
PROTOTYPES = np.array(
    [(5.00397, 3.41409, 1.48282, 0.25355), (5.88893, 2.76107, 4.36395, 1.39732), (6.77501, 3.05238, 5.64678, 2.05355)]
)


def memberships_of(points):
    closeness = 1 / cdist(PROTOTYPES, points, "sqeuclidean")
    return closeness / closeness.sum(axis=0)


U = memberships_of(IRIS)
LABELS = U.argmax(axis=0)


@pytest.fixture(scope="module")
def indices():
    return validity_indices(IRIS.T, np.ones(150), U, 2.0, 0)


def test_iris_gives_the_values_of_ppclust(indices):
    assert indices["fuzzy_sse"] == pytest.approx(60.50571, abs=1e-4)
    assert indices["partition_coefficient"] == pytest.approx(0.7833975, abs=1e-5)
    assert indices["partition_entropy"] == pytest.approx(0.3954916, abs=1e-5)
    assert indices["fuzzy_silhouette"] == pytest.approx(0.8091446, abs=1e-5)


def test_hard_indices_equal_scikit_learns(indices):
    assert indices["davies_bouldin"] == pytest.approx(metrics.davies_bouldin_score(IRIS, LABELS))
    hard = validity_indices(IRIS.T, np.ones(150), np.eye(3)[:, LABELS], 2.0, 0)
    assert hard["fuzzy_silhouette"] == pytest.approx(metrics.silhouette_score(IRIS, LABELS, metric="sqeuclidean"))
    assert indices["sse"] == pytest.approx(
        sum(IRIS[k == LABELS].var(axis=0).sum() * (k == LABELS).sum() for k in range(3))
    )


def test_the_other_indices_follow_their_definitions(indices):
    distances, together = squareform(pdist(IRIS)), LABELS[:, None] == LABELS
    assert indices["dunn"] == pytest.approx(distances[~together].min() / distances[together].max())
    assert indices["separation"] == pytest.approx(60.50571 / pdist(PROTOTYPES).min() ** 2, rel=1e-4)
    assert indices["xie_beni"] == pytest.approx(indices["separation"] / 150)
    overlap = np.mean([np.minimum(first, second).mean() for first, second in combinations(U, 2)])
    assert indices["chen_linkens"] == pytest.approx(U.max(axis=0).mean() - overlap)

    related, lengths = (U.T @ U)[np.triu_indices(150, 1)], pdist(IRIS)
    least, most = np.sort(lengths)[: round(related.sum())].sum(), np.sort(lengths)[-round(related.sum()) :].sum()
    assert indices["generalised_c"] == pytest.approx((related @ lengths - least) / (most - least), rel=1e-3)

    scaled = IRIS / np.ptp(IRIS, axis=0)
    assert indices["cluster_similarity"] == pytest.approx([1 - pdist(scaled[k == LABELS]).mean() / 4 for k in range(3)])


def test_a_weight_of_two_is_a_duplicated_point():
    weights = np.random.default_rng(0).integers(0, 4, 150)
    repeated = IRIS.repeat(weights, axis=0)
    weighted = validity_indices(IRIS.T, weights, U, 2.0, 0)
    plain = validity_indices(repeated.T, np.ones(len(repeated)), memberships_of(repeated), 2.0, 0)
    for name in ("partition_coefficient", "partition_entropy", "xie_beni", "davies_bouldin", "chen_linkens", "dunn"):
        assert weighted[name] == pytest.approx(plain[name])
    for name in ("fuzzy_silhouette", "generalised_c", "cluster_similarity"):
        assert weighted[name] == pytest.approx(plain[name], rel=0.04)


def test_a_sample_stands_for_many_points(indices):
    many = IRIS.repeat(100, axis=0)
    arguments = many.T, np.ones(len(many)), memberships_of(many), 2.0, 3
    assert validity_indices(*arguments) == validity_indices(*arguments)
    assert validity_indices(*arguments)["fuzzy_silhouette"] == pytest.approx(indices["fuzzy_silhouette"], abs=0.03)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("memberships", [np.ones((1, 150)), np.full((2, 150), 0.5), np.eye(2)[:, [0] * 150]])
def test_one_class_leaves_indices_undefined(memberships):
    result = validity_indices(IRIS.T, np.ones(150), memberships, 2.0, 0)
    json.dumps(result, allow_nan=False)
    assert [result[name] for name in ("dunn", "xie_beni", "davies_bouldin", "fuzzy_silhouette")] == [None] * 4
