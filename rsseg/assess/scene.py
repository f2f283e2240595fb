"""Assessing one map."""

from rsseg.assess.class_map import ClassMap
from rsseg.assess.judge import judge, spatial_join
from rsseg.assess.reference import OpenReference
from rsseg.assess.tally import Overlays, tally_map
from rsseg.files import Json
from rsseg.legend import Legend
from rsseg.scenes.labels import Labels
from rsseg.scenes.regions import PolygonRegions, Regions
from rsseg.scenes.vectors import Source
from rsseg.workers import Workers


def assess_map(
    map_path: Source | ClassMap,
    legend: Legend,
    *,
    reference: OpenReference | None = None,
    regions: Regions | None = None,
    samples: Labels | None = None,
    workers: Workers | None = None,
) -> Json:
    """Areas, difference rates and accuracy, ready for JSON. Values that are not in the legend count as nodata.

    A reference that cannot be compared with this map gives a note, not an error: `OpenReference.check` refuses early.
    """
    class_map = map_path if isinstance(map_path, ClassMap) else ClassMap.open(map_path, legend)
    reference = reference or OpenReference()
    overlays = overlays_of(reference, regions, samples)
    tally = tally_map(class_map, overlays, workers or Workers())
    return judge(tally, legend, reference, overlays.regions, spatial_join(tally, legend, reference))


def overlays_of(reference: OpenReference, regions: Regions | None, samples: Labels | None) -> Overlays:
    polygons = regions if isinstance(regions, PolygonRegions) else None
    return Overlays(reference.labels, polygons, samples if reference.labels else None)
