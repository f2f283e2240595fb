"""Choosing the number of classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rsseg.cluster.fit import fit_clusters
from rsseg.cluster.improved_fcm import fit_improved_fcm
from rsseg.cluster.kernels import Views
from rsseg.cluster.outcome import Outcome
from rsseg.cluster.points import Points
from rsseg.cluster.settings import Settings


def fit_counted(sites: Sequence[Points], groups: Sequence[Views], classes: int | str, settings: Settings) -> Outcome:
    return fit_clusters(sites, groups, classes, settings)
