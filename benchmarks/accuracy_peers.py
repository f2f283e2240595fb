"""The scikit-learn mappers that accuracy.py scores beside rsseg: `cluster` without samples, `classify` with them.

Both return maps by the peer's name. To save time, a map is predicted only where it bears on the scored pixels, and is
not to be trusted elsewhere. Features are (feature, row, column), and 0 where the scene is not valid.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scoring import LabelledScene, classes_of, grown
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.mixture import GaussianMixture
from sklearn.svm import SVC

_MAX_FIT_PIXELS = 20_000
_MAX_SAMPLES = 2000
"""The SVM's cost grows faster than its samples."""
_MAX_BANDS = 15
"""More are reduced to this many principal components."""
_FIRST_COMPONENT_SPREAD = 2
_MAJORITY_SIDE = 5
_BLUR_SIGMAS = (1.5, 4)
"""In pixels."""
_TEXTURE_SIDE = 7
_KMEANS_STARTS = 4
_SVM_PENALTY = 10
_TINY = 1e-9
"""Keeps a divisor above zero."""


def cluster(scene: LabelledScene, scored: NDArray, count: int, seed: int) -> dict[str, NDArray]:
    """Maps of clusters numbered from 1, after a majority filter."""
    features = _standardised(scene)
    pixels = np.random.default_rng(seed).permutation(features[:, scene.valid].T)[:_MAX_FIT_PIXELS]
    voters = grown(scored, _MAJORITY_SIDE // 2) & scene.valid
    peers = {
        "k-means": KMeans(count, n_init=_KMEANS_STARTS, random_state=seed),
        "mixture": GaussianMixture(count, random_state=seed),
    }
    maps = {}
    for name, peer in peers.items():
        peer.fit(pixels)
        clusters = _predicted(peer, features, voters) + voters  # scikit-learn counts from 0
        maps[name] = _majority(clusters)
    return maps


def classify(scene: LabelledScene, scored: NDArray, samples: NDArray, seed: int) -> dict[str, NDArray]:
    """Maps from the bands alone after a majority filter, and from the bands with their context."""
    plain = _standardised(scene)
    with_context = _with_context(plain, scene.valid)
    rows, columns = np.random.default_rng(seed).permutation(np.argwhere(samples))[:_MAX_SAMPLES].T
    labels = samples[rows, columns]
    voters = grown(scored, _MAJORITY_SIDE // 2) & scene.valid
    peers = {"forest": RandomForestClassifier(random_state=seed), "SVM": SVC(C=_SVM_PENALTY)}
    maps = {}
    for name, peer in peers.items():
        peer.fit(plain[:, rows, columns].T, labels)
        maps[name] = _majority(_predicted(peer, plain, voters))
        peer.fit(with_context[:, rows, columns].T, labels)
        maps[f"context {name}"] = _predicted(peer, with_context, scored)
    return maps


def _standardised(scene: LabelledScene) -> NDArray:
    pixels = scene.bands[:, scene.valid].T.astype(float)
    pixels -= pixels.mean(axis=0)
    pixels /= pixels.std(axis=0) + _TINY
    if pixels.shape[1] > _MAX_BANDS:
        stride = 1 + len(pixels) // _MAX_FIT_PIXELS
        components = PCA(_MAX_BANDS, random_state=0).fit(pixels[::stride])
        pixels = components.transform(pixels)
        pixels *= _FIRST_COMPONENT_SPREAD / np.sqrt(components.explained_variance_[0])
    features = np.zeros((pixels.shape[1], *scene.valid.shape))
    features[:, scene.valid] = pixels.T
    return features


def _with_context(features: NDArray, valid: NDArray) -> NDArray:
    """The features, their blurred copies, and their local standard deviations."""
    layers = [features]
    for sigma in _BLUR_SIGMAS:
        coverage = ndimage.gaussian_filter(valid.astype(float), sigma)
        layers.append(ndimage.gaussian_filter(features, sigma, axes=(1, 2)) / (coverage + _TINY))
    mean = ndimage.uniform_filter(features, _TEXTURE_SIDE, axes=(1, 2))
    mean_square = ndimage.uniform_filter(features**2, _TEXTURE_SIDE, axes=(1, 2))
    layers.append(np.sqrt(np.maximum(mean_square - mean**2, 0)))
    return np.concatenate(layers)


def _predicted(peer: BaseEstimator, features: NDArray, where: NDArray) -> NDArray:
    labels = np.zeros(where.shape, int)
    labels[where] = peer.predict(features[:, where].T)
    return labels


def _majority(labels: NDArray) -> NDArray:
    values = classes_of(labels)
    shares = [ndimage.uniform_filter(labels == value, _MAJORITY_SIDE, output="float32") for value in values]
    return values[np.argmax(shares, axis=0)]
