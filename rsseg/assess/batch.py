"""Assessing a batch of maps under one legend."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from typing import NamedTuple

from rsseg.assess.assessment import judge, spatial_join
from rsseg.assess.class_map import ClassMap
from rsseg.assess.counts import Tally
from rsseg.assess.reference import OpenReference
from rsseg.assess.scene import overlays_of
from rsseg.core.files import Json
from rsseg.core.legend import Legend
from rsseg.core.workers import Workers
from rsseg.io.datasets import FilePath
from rsseg.labels.opening import Labels
from rsseg.labels.regions import Regions

WHOLE_BATCH_SHARE = 0.9
"""A scene that maps this much of the batch's ground is one date of it, and is compared with the table too."""


class MappedScene(NamedTuple):
    name: str
    map_path: FilePath
    assessment: Json
    """From `assess_map`, with the batch's legend, reference and regions."""


class BatchAssessment(NamedTuple):
    pooled: Json
    scenes: dict[str, Json]
    """Each scene's assessment under the batch's one matching of clusters. It replaces that of `assess_map`."""
    changes: list[Json]
    """Empty unless scenes overlap."""


def assess_batch(
    scenes: Sequence[MappedScene],
    legend: Legend,
    *,
    reference: OpenReference | None = None,
    regions: Regions | None = None,
    samples: Labels | None = None,
    workers: Workers | None = None,
) -> BatchAssessment:
    """`scenes` are in input order. Pooled areas count shared ground once; pooled accuracy counts every date."""
    reference, workers = reference or OpenReference(), workers or Workers()
    overlays = overlays_of(reference, regions, samples)
    tallies = [Tally.from_json(scene.assessment["tally"]) for scene in scenes]
    summed = once = reduce(add, tallies)
    changes = []
    if len(scenes) > 1:
        from rsseg.assess.changes import class_changes
        from rsseg.assess.mosaic import tally_ground_once
        from rsseg.assess.overlaps import Overlaps

        maps = [ClassMap.open(scene.map_path, legend) for scene in scenes]
        overlaps = Overlaps([class_map.grid for class_map in maps])
        # Each point of a stratified sample stands for its stratum once; other comparisons need no second pass.
        recounted = overlays if reference.stratified else replace(overlays, reference=None, samples=None)
        counted = tallies if reference.stratified else [tally.without_comparisons() for tally in tallies]
        once = tally_ground_once(maps, counted, overlaps, recounted, workers)
        changes = class_changes([scene.name for scene in scenes], maps, legend, overlaps, workers)

    join = spatial_join(summed, legend, reference)
    total = once if reference.stratified else replace(summed, pixels=once.pixels, m2=once.m2)
    pooled = judge(total, legend, reference, overlays.regions, join)
    if changes:
        pooled["notes"].append("Where scenes overlap, areas count the ground once, with the first scene's class.")

    def rejudge(tally: Tally) -> Json:
        is_whole = tally.m2.sum() >= WHOLE_BATCH_SHARE * once.m2.sum()
        return judge(tally, legend, reference, overlays.regions, join, with_table=is_whole)

    return BatchAssessment(
        pooled, dict(zip((scene.name for scene in scenes), map(rejudge, tallies), strict=True)), changes
    )
