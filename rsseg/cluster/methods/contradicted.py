"""Finds the samples that a date contradicts. The entry point is `contradicted`.

Samples with no date of their own are read on every date of a place. Where the ground has changed, the label is right on
some of them only. Each such sample is compared with those on unchanged ground, and is dropped if it is nearer to
another class than to its own; but every labelled pixel keeps the date that suits it best.
"""

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.points import squared_distances


def contradicted(spectra: NDArray, classes: NDArray, is_doubtful: NDArray, grounds: NDArray, dates: NDArray) -> NDArray:
    """(sample,), from (feature, sample) `spectra`. Those with equal columns of `grounds` are one pixel's `dates`."""
    is_sure = ~is_doubtful
    for lacking in np.setdiff1d(classes, classes[is_sure]):  # all its ground has changed: take the first date's word
        is_sure |= (classes == lacking) & (dates == dates[classes == lacking].min())
    tried = np.flatnonzero(~is_sure)
    if not len(tried):
        return ~is_sure

    distances = squared_distances(spectra[:, tried].astype(float), spectra[:, is_sure].astype(float)) + 1e-9
    is_own = classes[tried, None] == classes[is_sure]
    ratios = np.zeros(len(classes))
    ratios[tried] = np.where(is_own, distances, np.inf).min(1) / np.where(is_own, np.inf, distances).min(1)
    _, pixel = np.unique(grounds, axis=1, return_inverse=True)
    pixel = pixel.ravel()
    best = np.full(pixel.max() + 1, np.inf)
    np.minimum.at(best, pixel, ratios)
    is_best_of_several = (ratios == best[pixel]) & (np.bincount(pixel)[pixel] > 1)
    return np.asarray((ratios > 1) & ~is_best_of_several)
