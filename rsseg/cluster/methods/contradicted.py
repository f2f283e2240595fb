"""Finds the samples that a date contradicts. The entry point is `contradicted`.

Samples with no date of their own are read on every date of a place. Where the ground has changed, the label may be
right on some of them only. A sample's distance from a class is its median distance from those on unchanged ground, in
the bands themselves: the features play brightness down, by which a clearing shows most. A sample is dropped where it is
clearly nearer to another class, or clearly farther from its own than is usual and than on its pixel's best date. That
date is always kept.
"""

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.points import squared_distances

_FARTHER = 3.0
"""In squared distance. Classes overlap, and change within themselves."""


def contradicted(spectra: NDArray, classes: NDArray, is_doubtful: NDArray, grounds: NDArray) -> NDArray[np.bool_]:
    """(sample,), from (band, sample) `spectra`. The rows of `grounds` are each one's place, row, column and date."""
    _, classes = np.unique(classes, return_inverse=True)
    *place, dates = grounds
    is_sure = ~is_doubtful
    for lacking in np.setdiff1d(classes, classes[is_sure]):  # all its ground has changed: take the first date's word
        is_sure |= (classes == lacking) & (dates == dates[classes == lacking].min())

    standard = (spectra - spectra.mean(1, keepdims=True)) / (spectra.std(1, keepdims=True, dtype=float) + 1e-30)
    members = [is_sure & (classes == own) for own in range(classes.max() + 1)]
    by_class = np.array([np.median(squared_distances(standard[:, own], standard), axis=0) for own in members])
    is_own = classes == np.arange(len(members))[:, None]
    from_own = by_class.T[is_own.T]
    usual = np.array([np.median(from_own[own]) for own in members])
    against_others = from_own / (np.where(is_own, np.inf, by_class).min(0) + 1e-30)
    is_another = against_others > _FARTHER

    pixel = np.unique(place, axis=1, return_inverse=True)[1].ravel()
    has_other_dates = np.bincount(pixel)[pixel] > 1
    # An unusual sample may look like another class on every date; the date on which that is least sure is its best.
    order = np.lexsort((from_own, against_others * is_another, pixel))
    best = order[np.searchsorted(pixel[order], pixel)]
    is_worse = from_own > _FARTHER * np.maximum(from_own[best] * has_other_dates, usual[classes])
    is_best = has_other_dates & (best == np.arange(len(best)))
    return np.asarray(~is_sure & ~is_best & (is_worse | is_another))
