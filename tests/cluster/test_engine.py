from dataclasses import replace

import naive
import numpy as np
import pytest

from rsseg.cluster.collaboration import MAX_PEERS, collaborate, collaborate_on_bands, exchange, peers_of, shares_in_mean
from rsseg.cluster.engine import KERNEL_FLOOR, Options, Prototypes, State, iterate, kernel_weights, update
from rsseg.cluster.kernels import FeatureMap
from rsseg.cluster.points import Points
from rsseg.cluster.rules import Anchoring
from rsseg.cluster.starts import iterate_with_reseeding
from rsseg.core.workers import start_workers

EXACT = Options(tolerance=1e-11, max_steps=900)
CENTRES = np.array([[0, 0, 0, 0], [4, 0, 1, 2], [0, 4, 3, -1.0]])


def blobs(count=90, seed=0, shift=0.0):
    rng = np.random.default_rng(seed)
    return CENTRES[np.arange(count) % 3] + shift + rng.standard_normal((count, 4)), rng.uniform(1, 5, count)


def start(fuzzifier, blocks=()):
    return Prototypes(CENTRES + 0.5, fuzzifier, np.full(4, max(len(blocks), 1) ** -2.0))


@pytest.mark.parametrize("fuzzifier", [(2, 2), (1.5, 1.5), (3.3, 3.3), (1.3, 1.7), (1.5, 4)])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-8), ("float32", 1e-4)])
def test_prototypes_and_bounds_follow_the_equations(fuzzifier, dtype, tolerance):
    x, w = blobs()
    points = Points.of(x.T.astype(dtype), w)
    state, _ = iterate(points, start(fuzzifier), replace(EXACT, max_steps=200))
    expected = naive.cmeans(x, w, CENTRES + 0.5, *fuzzifier, steps=80)
    np.testing.assert_allclose(state.prototypes.centres, expected, atol=10 * tolerance)
    low, high = naive.interval(naive.squared(x, expected), *fuzzifier)
    np.testing.assert_allclose(state.prototypes.bounds(points)[[0, -1]], [low.T, high.T], atol=10 * tolerance)
    assert state.objective == pytest.approx(naive.objective(x, w, expected, *fuzzifier), rel=10 * tolerance)


@pytest.mark.parametrize(
    ("coupling", "fuzzifier", "blocks"),
    [
        ("partition", (2, 2), ()),
        ("prototype", (1.3, 1.7), ()),
        ("partition", (2, 2), (1, 3)),
        ("prototype", (1.3, 1.7), (2, 2)),
    ],
)
def test_collaboration_follows_the_equations(coupling, fuzzifier, blocks):
    xs, ws = zip(*(blobs(45, seed, shift) for seed, shift in enumerate([0, 0.6, -0.3])), strict=True)
    sites = [Points.of(x.T, w) for x, w in zip(xs, ws, strict=True)]
    result = collaborate(sites, [start(fuzzifier, blocks)] * 3, coupling, 0.8, replace(EXACT, blocks=blocks))
    centres, omegas = naive.collaborative(
        xs, ws, CENTRES + 0.5, fuzzifier, coupling, 0.8, blocks, KERNEL_FLOOR, 220 if blocks else 60
    )
    for state, expected, omega in zip(result.states, centres, omegas, strict=True):
        np.testing.assert_allclose(state.prototypes.centres, expected, atol=1e-6)
        np.testing.assert_allclose(kernel_weights(state.prototypes, blocks or (4,)), omega, atol=1e-6)


def test_reclustered_coupling_pulls_towards_the_clustered_prototypes_of_all_sites():
    site = Points.of(blobs()[0].T).normalised()
    own = State(replace(start((1.3, 1.7)), centres=CENTRES[:2]), np.array([0.5, 0.3]))
    peer = State(start((1.3, 1.7)), np.array([0.2, 0.3, 0.1]))
    anchor = exchange(site, own, [peer], "reclustered", 1.0).anchor
    everyone, mass = np.vstack([CENTRES[:2], CENTRES + 0.5]), np.hstack([own.mass, peer.mass])
    np.testing.assert_allclose(anchor.targets, naive.cmeans(everyone, mass, CENTRES[:2], 1.5, 1.5), atol=0.01)


@pytest.mark.parametrize("coupling", ["partition", "prototype", "reclustered"])
@pytest.mark.parametrize("blocks", [(), (1, 3)])
def test_a_weight_of_two_is_a_duplicated_point(coupling, blocks):
    x, other = blobs(40)[0], Points.of(blobs(40, 1, 0.5)[0].T)
    weights = 1 + np.arange(40) % 2
    fuzzifier = (2, 2) if coupling == "partition" else (1.3, 1.7)
    weighted, repeated = (
        collaborate([site, other], [start(fuzzifier, blocks)] * 2, coupling, 0.5, Options(blocks)).states[0]
        for site in (Points.of(x.T, weights), Points.of(np.repeat(x, weights, 0).T))
    )
    np.testing.assert_allclose(weighted.prototypes.centres, repeated.prototypes.centres, atol=1e-9)


@pytest.mark.parametrize("coupling", ["partition", "prototype", "reclustered"])
def test_without_collaboration_each_site_has_its_local_result(coupling):
    sites = [Points.of(blobs(60, seed, seed / 2)[0].T) for seed in range(2)]
    result = collaborate(sites, [start((2, 2))] * 2, coupling, 0, EXACT)
    for site, state in zip(sites, result.states, strict=True):
        np.testing.assert_allclose(
            state.prototypes.centres, iterate(site, start((2, 2)), EXACT)[0].prototypes.centres, atol=1e-8
        )


@pytest.mark.parametrize("count", [3, MAX_PEERS + 4])
def test_identical_sites_stay_identical_and_order_does_not_matter(count):
    sites = [Points.of(blobs(60, max(seed, 1), max(seed, 1) / 10)[0].T) for seed in range(count)]
    forward, backward = (
        collaborate(order, [start((2, 2))] * count, "partition", 1, Options()) for order in (sites, sites[::-1])
    )
    np.testing.assert_allclose(forward.states[0].prototypes.centres, forward.states[1].prototypes.centres, atol=1e-12)
    np.testing.assert_allclose(forward.states[2].prototypes.centres, backward.states[-3].prototypes.centres, atol=1e-9)


def test_among_many_sites_each_hears_the_mean_of_the_others():
    rng = np.random.default_rng(0)
    centres, mass = rng.random((20, 3, 4)), rng.random((20, 3))
    (summary,) = peers_of([State(replace(start((2, 2)), centres=v), n) for v, n in zip(centres, mass, strict=True)])[0]
    np.testing.assert_allclose(
        summary.prototypes.centres, (centres * mass[..., None])[1:].sum(0) / mass[1:].sum(0)[:, None]
    )


@pytest.mark.parametrize("coupling", ["partition", "prototype"])
@pytest.mark.parametrize("blocks", [(), (1, 3)])
def test_with_fixed_peers_the_objective_never_rises(coupling, blocks):
    site, state = Points.of(*(a.T for a in blobs())).normalised(), State(start((2, 2), blocks))
    taken = exchange(site, state, [State(replace(state.prototypes, centres=CENTRES - 1), np.ones(3))], coupling, 2)
    objectives = []
    for _ in range(25):
        state = update(site, state, Options(blocks), taken.pull, taken.anchor)
        objectives.append(state.objective)
    assert objectives[-1] < objectives[0]
    assert (np.diff(objectives) < 1e-12).all()


def test_band_sites_align_and_reach_the_coupled_fixed_point():
    x, w = blobs()
    halves = [x[:, :2], x[:, 2:]]
    local = [Prototypes(CENTRES[:, :2], (2, 2), np.ones(2)), Prototypes(CENTRES[::-1, 2:], (2, 2), np.ones(2))]
    result = collaborate_on_bands([Points.of(half.T, w) for half in halves], local, 1.0, [EXACT] * 2, with_squares=True)
    own = [naive.fuzzy(naive.squared(half, rule.centres), 2) for half, rule in zip(halves, result.rules, strict=True)]
    b, u = (result.strengths[0, 1], result.strengths[1, 0]), own
    for _ in range(60):
        u = [(own[p] + b[p] * u[1 - p]) / (1 + b[p]) for p in (0, 1)]
    for p, half in enumerate(halves):
        t, centres = u[1 - p], result.rules[p].centres
        np.testing.assert_allclose(
            centres, naive.means(half, w[:, None] * (u[p] ** 2 + b[p] * (u[p] - t) ** 2)), atol=1e-6
        )
        under_peer = (w[:, None] * t**2 * naive.squared(half, naive.means(half, w[:, None] * t**2))).sum()
        assert b[p] == pytest.approx(naive.objective(half, w, centres, 2, 2) / under_peer, rel=1e-5)
    np.testing.assert_allclose(np.tensordot(shares_in_mean(result.strengths), own, 1), np.mean(u, 0), atol=1e-9)
    assert (own[0].argmax(1) == own[1].argmax(1)).mean() > 0.8


def test_neighbours_multiply_both_bounds():
    x, _ = blobs(32)
    prior = np.random.default_rng(0).dirichlet(np.ones(3), 32)
    low, high = naive.interval(naive.squared(x, CENTRES + 0.5), 1.3, 1.7)
    factor = prior / ((low + high) / 2 * prior).sum(1, keepdims=True)
    bounds = start((1.3, 1.7)).sweep(Points.of(x.T), want_bounds=True, prior=prior.T)[1]
    np.testing.assert_allclose(bounds, np.minimum([(low * factor).T, (high * factor).T], 1), atol=1e-9)


@pytest.mark.parametrize("kind", ["gaussian", "polynomial", "cosine", "linear"])
def test_with_every_point_a_landmark_distances_are_the_gram_matrix_s(kind):
    x, w = blobs(24)
    unit = x / np.linalg.norm(x, axis=1, keepdims=True)
    gram = {
        "gaussian": np.exp(-naive.squared(x, x) / 4),
        "polynomial": (1 + x @ x.T / 4) ** 2,
        "cosine": unit @ unit.T,
        "linear": x @ x.T / 4,
    }[kind]
    features, p = FeatureMap.of_kernel(kind, range(4), np.zeros(4), 2.0, x.T)(x.T).T, w / w.sum()
    np.testing.assert_allclose(
        ((features - p @ features) ** 2).sum(1), np.diag(gram) - 2 * gram @ p + p @ gram @ p, atol=1e-8
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_fuzzifier_near_one_and_a_point_on_a_prototype_do_not_overflow(dtype):
    rule = Prototypes(CENTRES * 1e4, (1.0001, 1.0001), np.ones(4))
    memberships = rule.memberships(Points.of(np.vstack([CENTRES * 1e4, CENTRES * 1e4 + 1]).T.astype(dtype)))
    np.testing.assert_allclose(memberships, np.hstack([np.eye(3)] * 2), atol=1e-6)


def test_anchoring_takes_its_strength_and_steps_from_its_argument():
    x, w = blobs(shift=1.0)
    rule = start((2, 2))
    weights = naive.local_weights(x, w / w.sum(), rule.centres, 2, 2)[0]
    anchor_mass = 0.6 / len(rule.centres)
    expected = (weights.T @ x + anchor_mass * rule.centres) / (weights.sum(0)[:, None] + anchor_mass)
    np.testing.assert_allclose(rule.anchored(Points.of(x.T, w), Anchoring(0.6, steps=1)).centres, expected)


def test_merged_prototypes_are_reseeded():
    points = Points.of(blobs()[0].T)
    merged = replace(start((2, 2)), centres=CENTRES[[0, 1, 1]])
    state, _ = iterate_with_reseeding(points, merged, Options(), np.random.default_rng(0))
    assert np.bincount(state.prototypes.memberships(points).argmax(0)).min() >= 25


def test_sums_do_not_depend_on_the_workers():
    points = Points.of(blobs(300_000)[0].T.astype("float32"))
    with start_workers(3) as workers:
        together = start((2, 2)).sweep(points, workers=workers)[0]
    np.testing.assert_array_equal(together.moments, start((2, 2)).sweep(points)[0].moments)
    assert together.objective[0] == pytest.approx(
        naive.objective(points.values.T, points.weights, CENTRES + 0.5, 2, 2), rel=1e-5
    )
