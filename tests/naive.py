"""The equations of docs/methods.md, written as plainly as NumPy allows. Arrays are (point, feature or cluster)."""

import numpy as np


def squared(x, v, scale=1):
    return ((x[:, None] - v[None]) ** 2 * scale).sum(2)


def fuzzy(d, m):
    powered = np.maximum(d, 1e-30) ** (-1 / (m - 1))
    return powered / powered.sum(1, keepdims=True)


def interval(d, m1, m2):
    return np.minimum(fuzzy(d, m1), fuzzy(d, m2)), np.maximum(fuzzy(d, m1), fuzzy(d, m2))


def means(x, g):
    return g.T @ x / g.sum(0)[:, None]


def type_reduced(x, low, high):
    """Karnik-Mendel ends by trying every switch point; returns their midpoints."""
    v = np.empty((low.shape[1], x.shape[1]))
    for i, f in np.ndindex(v.shape):
        order = np.argsort(x[:, f])
        values, lo, hi = x[order, f], low[order, i], high[order, i]
        below = np.tri(len(x) + 1, len(x), -1, dtype=bool)
        left, right = np.where(below, hi, lo), np.where(below, lo, hi)
        v[i, f] = ((left @ values / left.sum(1)).min() + (right @ values / right.sum(1)).max()) / 2
    return v


def local_weights(x, w, v, m1, m2, scale=1):
    low, high = interval(squared(x, v, scale), m1, m2)
    return w[:, None] * low ** ((m1 + m2) / 2), w[:, None] * high ** ((m1 + m2) / 2)


def objective(x, w, v, m1, m2, scale=1):
    return (sum(local_weights(x, w, v, m1, m2, scale)) / 2 * squared(x, v, scale)).sum()


def cmeans(x, w, v, m1, m2, steps=200):
    for _ in range(steps):
        v = (
            type_reduced(x, *local_weights(x, w, v, m1, m2))
            if m1 != m2
            else means(x, local_weights(x, w, v, m1, m1)[0])
        )
    return v


def collaborative(xs, ws, start, fuzzifier, coupling, collaboration, blocks=(), floor=0.0, rounds=150):
    """Each site's prototypes and kernel weights at the fixed point."""
    count, clusters = len(xs), len(start)
    ws = [w / w.sum() for w in ws]
    sizes = list(blocks) or [start.shape[1]]
    vs, omegas = [start] * count, [np.full(len(sizes), 1 / len(sizes))] * count
    masses = [np.ones(clusters)] * count
    for _ in range(rounds):
        scales, updated = [np.repeat(omega**2, sizes) for omega in omegas], []
        for p, (x, w) in enumerate(zip(xs, ws, strict=True)):
            peers = [q for q in range(count) if q != p]
            own = objective(x, w, vs[p], *fuzzifier, scales[p])
            b = {
                q: collaboration * min(1, own / objective(x, w, vs[q], *fuzzifier, scales[q])) / len(peers)
                for q in peers
            }
            pull = sum(b.values())
            low, high = local_weights(x, w, vs[p], *fuzzifier, scales[p])
            if coupling == "partition":
                t = {q: fuzzy(squared(x, vs[q], scales[q]), 2) for q in peers}
                u = (fuzzy(squared(x, vs[p], scales[p]), 2) + sum(b[q] * t[q] for q in peers)) / (1 + pull)
                low = high = w[:, None] * (u**2 + sum(b[q] * (u - t[q]) ** 2 for q in peers))
            g = (low + high) / 2
            local = means(x, g) if blocks or coupling == "partition" else type_reduced(x, low, high)
            z = sum(b[q] * masses[q][:, None] * vs[q] for q in peers) / sum(b[q] * masses[q][:, None] for q in peers)
            n = g.sum(0)[:, None]
            v = (n * local + pull / clusters * z) / (n + pull / clusters)
            cost = (g[:, :, None] * (x[:, None] - v) ** 2).sum((0, 1)) + pull / clusters * ((v - z) ** 2).sum(0)
            inverse = 1 / (floor + np.array([part.sum() for part in np.split(cost, np.cumsum(sizes)[:-1])]))
            updated.append((v, inverse / inverse.sum(), g.sum(0)))
        vs, omegas, masses = zip(*updated, strict=True)
    return vs, omegas


def slic(guide, valid, step, compactness, sweeps):
    """(row, column) cell indices, or -1, for a (channel, row, column) guide; before connectivity."""
    rows, columns = np.indices(valid.shape)
    across = valid.shape[1] // step
    pixels = np.concatenate([guide, [rows * compactness / step, columns * compactness / step]])[:, valid].T
    own = (rows // step * across + columns // step)[valid]
    labels = own
    for _ in range(sweeps):
        alive = np.unique(labels)
        distances = squared(pixels, np.array([pixels[labels == cell].mean(0) for cell in alive]))
        is_near = (
            np.maximum(abs(own[:, None] // across - alive // across), abs(own[:, None] % across - alive % across)) <= 1
        )
        labels = alive[np.where(is_near, distances, np.inf).argmin(1)]
    painted = np.full(valid.shape, -1)
    painted[valid] = labels
    return painted
