"""What is particular to each method, through the estimator."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris, make_blobs, make_circles
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.utils.estimator_checks import check_estimator

from rsseg import ConfigError, FuzzyClustering
from rsseg.cluster.engine import Options, Prototypes, iterate, kernel_weights
from rsseg.cluster.kernels import Embedding, Kernel, Views
from rsseg.cluster.methods.table import METHODS
from rsseg.cluster.points import Points
from rsseg.cluster.starts import best_start, euclidean_start

IRIS = load_iris().data
CENTRES = np.array([[0, 0], [5, 9], [10, 0.0]])
X, TRUTH = make_blobs(3000, centers=CENTRES, random_state=0)


def test_scikit_learn_s_checks_pass_but_for_those_that_kmeans_is_excused():
    excused = {
        f"check_sample_weight_equivalence_on_{kind}_data": "the start is drawn by row" for kind in ("dense", "sparse")
    }
    results = check_estimator(FuzzyClustering(3), expected_failed_checks=excused, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


def test_fcm_gives_the_published_iris_values():
    fitted = FuzzyClustering(3, tol=1e-9).fit(IRIS)
    expected = [
        [5.00397, 3.41409, 1.48282, 0.25355],
        [5.88893, 2.76107, 4.36395, 1.39732],
        [6.77501, 3.05238, 5.64678, 2.05355],
    ]
    np.testing.assert_allclose(fitted.cluster_centers_, expected, atol=1e-5)
    assert fitted.objective_ == pytest.approx(60.50571, abs=1e-5)
    assert (fitted.memberships_**2).sum(1).mean() == pytest.approx(0.7833975, abs=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_plain_blobs_and_predicts_what_it_fitted(method):
    fitted = FuzzyClustering(3, method).fit(X[:900])
    assert adjusted_rand_score(TRUTH, fitted.predict(X)) > 0.98
    np.testing.assert_allclose(fitted.cluster_centers_, CENTRES, atol=0.35)
    np.testing.assert_allclose(fitted.memberships_.sum(1), 1, atol=1e-6)
    np.testing.assert_array_equal(fitted.predict(X[:900]), fitted.labels_)


@pytest.mark.parametrize("method", ["it2fcm", "iit2fcm", "civfcm1", "cfcm"])
def test_with_one_site_and_one_fuzzifier_these_are_fcm(method):
    np.testing.assert_allclose(
        FuzzyClustering(3, method, 2.0).fit(IRIS).memberships_, FuzzyClustering(3).fit(IRIS).memberships_
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("method", ["kmeans", "gmm", "fcm"])
def test_max_iter_and_tol_decide_when_a_fit_stops(method):
    def iterations(**stopping):
        return FuzzyClustering(5, method, **stopping).fit(X).n_iter_

    assert iterations(max_iter=2) == 2
    assert iterations(tol=0.1) < iterations(tol=1e-6)


def test_by_default_the_baselines_stop_as_scikit_learn_s_do():
    assert FuzzyClustering(5, "kmeans").fit(X).n_iter_ == KMeans(5, n_init=4, random_state=0).fit(X).n_iter_
    assert FuzzyClustering(5, "gmm").fit(X).n_iter_ == GaussianMixture(5, random_state=0).fit(X).n_iter_


def test_efcm_resists_outliers_that_move_fcm():
    dirty = np.vstack([X[:600], np.random.default_rng(0).normal([16, 22], 1, (24, 2))])
    fcm, efcm = (
        np.abs(FuzzyClustering(3, method).fit(dirty).cluster_centers_ - CENTRES).max() for method in ("fcm", "efcm")
    )
    assert efcm < 0.25 and fcm > 2 * efcm


def test_intervals_widen_with_the_fuzzifiers_gap():
    points = Points.of(IRIS.T)
    start = euclidean_start(points, 2, 3, np.random.default_rng(0))
    fits = [iterate(points, replace(start, fuzzifier=(2 - gap, 2 + gap)), Options())[0] for gap in (0.1, 0.3, 0.6)]
    assert (np.diff([0, *(np.diff(fit.prototypes.bounds(points), axis=0).mean() for fit in fits)]) > 0.01).all()
    assert (np.diff([0, *(np.diff(fit.ends, axis=0).mean() for fit in fits)]) > 0.01).all()


@pytest.mark.parametrize("method", ["smkcfcm", "mkcfcm", "rsekfcm"])
def test_kernels_separate_rings_that_fcm_cannot(method):
    rings, truth = make_circles(1200, factor=0.2, noise=0.04, random_state=0)
    fitted = FuzzyClustering(2, method, kernels=[{"kind": "gaussian", "width": 0.5}]).fit(rings)
    assert adjusted_rand_score(truth, fitted.labels_) > 0.95
    assert adjusted_rand_score(truth, FuzzyClustering(2).fit(rings).labels_) < 0.3


@pytest.mark.parametrize(
    ("other_view", "low", "high"),
    [(lambda rng: rng.normal(size=(6, len(X))), 0, 0.35), (lambda rng: rng.integers(0, 2, (1, len(X))), 0, 0.85)],
    ids=["noise loses weight", "two values cannot take it all"],
)
def test_kernel_weights(other_view, low, high):
    rng = np.random.default_rng(0)
    points = Points.of(np.vstack([X.T, other_view(rng)]))
    kernels = [Kernel(kind="gaussian"), Kernel(kind="gaussian", view="texture")]
    embedding = Embedding.of_kernels(
        kernels, Views({"spectrum": range(2), "texture": range(2, len(points.values))}), [points], rng
    )
    embedded, options = embedding(points), Options(embedding.blocks)
    kind = replace(Prototypes.euclidean(0, 2), feature_weights=np.full(sum(embedding.blocks), 0.25))
    state, _ = iterate(embedded, best_start(embedded, kind, 3, options, rng), options)
    assert low < kernel_weights(state.prototypes, embedding.blocks)[1] < high


@pytest.mark.parametrize("method", ["cfcm", "civfcm1", "civfcm2", "smkcfcm"])
def test_collaboration_helps_a_small_noisy_site(method):
    gains = []
    for seed in range(6):
        small, truth = make_blobs(18, centers=CENTRES, cluster_std=3, random_state=seed)
        together = FuzzyClustering(3, method, collaboration=1).fit(
            np.vstack([X[:600], small]), sites=[0] * 600 + [1] * 18
        )
        alone = FuzzyClustering(3, method).fit(small)
        gains.append(adjusted_rand_score(truth, together.labels_[600:]) - adjusted_rand_score(truth, alone.labels_))
    assert np.mean(gains) > 0.03


@pytest.mark.parametrize("method", ["adaptive", "cfcm", "civfcm1", "civfcm2", "smkcfcm", "rpfr-cfcm"])
def test_a_site_that_lacks_a_class_does_not_invent_it(method):
    sites = np.where(TRUTH == 0, np.arange(len(X)) % 2, np.arange(len(X)) % 3)
    labels = FuzzyClustering(3, method).fit(X, sites=sites).labels_
    assert (labels[sites == 2] == 0).mean() < 0.005
    assert (labels == TRUTH).mean() > 0.99


def test_civfcm2_sites_keep_their_own_class_counts():
    sites = np.where(TRUTH == 0, 0, np.arange(len(X)) % 2)
    fitted = FuzzyClustering(3, "civfcm2", site_classes=[4, 2]).fit(X, sites=sites)
    assert (fitted.labels_ == TRUTH).mean() > 0.99
    assert not fitted.memberships_[sites == 1, 0].any()


@pytest.mark.parametrize("fuzzifier", [2.0, 1.5])
def test_fbacn_reaches_fcm_s_objective(fuzzifier):
    assert FuzzyClustering(3, "fbacn", fuzzifier).fit(IRIS).objective_ == pytest.approx(
        FuzzyClustering(3, "fcm", fuzzifier).fit(IRIS).objective_, rel=1e-3
    )


@pytest.mark.parametrize("method", ["rsefcm", "rsekfcm", "spfcm", "ofcm", "rpfr-cfcm"])
def test_sampled_and_chunked_methods_agree_with_fcm_on_sorted_overlapping_data(method):
    table = make_blobs(9000, centers=CENTRES, cluster_std=2, shuffle=False, random_state=0)[0]
    theirs, exact = FuzzyClustering(3, method).fit(table), FuzzyClustering(3).fit(table)
    assert (theirs.labels_ == exact.labels_).mean() > 0.985
    assert not np.allclose(theirs.cluster_centers_, exact.cluster_centers_, atol=1e-4)


def test_rpfr_projects_many_features_and_keeps_the_clusters():
    table, truth = make_blobs(1500, 300, centers=4, cluster_std=5, random_state=0)
    assert adjusted_rand_score(truth, FuzzyClustering(4, "rpfr-cfcm", dimensions=30).fit(table).labels_) > 0.98


def test_density_peaks_follow_long_shapes_that_fcm_cuts():
    rng = np.random.default_rng(0)
    stripes, truth = rng.normal(0, [3, 0.25], (1500, 2)), np.arange(1500) % 2
    stripes += truth[:, None] * [0, 3]
    assert adjusted_rand_score(truth, FuzzyClustering(2, "density-peaks").fit(stripes).labels_) > 0.95
    assert adjusted_rand_score(truth, FuzzyClustering(2).fit(stripes).labels_) < 0.3


def test_nca_ends_with_points_nearest_on_average_to_their_own_cluster():
    table = np.vstack(
        [
            make_blobs(60, centers=[centre], cluster_std=spread, random_state=0)[0]
            for centre, spread in (([0, 0], 0.3), ([4, 0], 2))
        ]
    )
    distances = np.linalg.norm(table[:, None] - table, axis=2)

    def settled(labels):
        return (np.argmin([distances[:, labels == cluster].mean(1) for cluster in (0, 1)], axis=0) == labels).mean()

    assert settled(FuzzyClustering(2, "nca").fit(table).labels_) == 1
    assert settled(FuzzyClustering(2, "kmeans").fit(table).labels_) < 1


def test_fca_memberships_follow_similarity_on_the_unit_range():
    fitted = FuzzyClustering(3, "fca").fit(IRIS)
    similarity = 1 - np.linalg.norm((IRIS[:, None] - fitted.cluster_centers_) / np.ptp(IRIS, axis=0), axis=2) / 4
    np.testing.assert_allclose(fitted.memberships_, similarity**40 / (similarity**40).sum(1, keepdims=True), atol=1e-9)


def test_improved_fcm_finds_its_own_count_and_joins_a_long_cluster():
    rng = np.random.default_rng(0)
    bar = np.c_[rng.uniform(-6, 16, 1500), rng.normal(-9, 0.6, 1500)]
    fitted = FuzzyClustering("auto", "improved-fcm").fit(np.vstack([X[:1500], bar]))
    assert adjusted_rand_score(np.r_[TRUTH[:1500], [3] * 1500], fitted.labels_) > 0.98


@pytest.mark.parametrize("count", [2, 3, 9])
def test_the_self_updating_process_counts_blobs(count):
    table = make_blobs(1500, centers=[(10 * (n % 3), 10 * (n // 3)) for n in range(count)], random_state=0)[0]
    assert len(FuzzyClustering("auto").fit(table).cluster_centers_) == count


@pytest.mark.parametrize(
    ("method", "setting"),
    [
        ("fcm", {"fuzzifier": (1.3, 1.7)}),
        ("cfcm", {"fuzzifier": 1.5}),
        ("kmeans", {"fuzzifier": 2}),
        ("it2fcm", {"collaboration": 0.3}),
        ("fcm", {"kernels": [{"kind": "linear"}]}),
        ("rsekfcm", {"kernels": [{"kind": "linear"}, {"kind": "cosine"}]}),
        ("smkcfcm", {"kernels": [{"kind": "linear", "view": "texture"}]}),
        ("civfcm1", {"site_classes": [2]}),
        ("civfcm2", {"site_classes": [2, 3]}),
        ("fcm", {"epsilon": 0.1}),
        ("cfcm", {"dimensions": 2}),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused(method, setting):
    with pytest.raises(ConfigError, match=next(iter(setting))):
        FuzzyClustering(3, method, **setting).fit(IRIS)
