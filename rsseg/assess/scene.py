"""Assessing one map."""

from rsseg.assess.assessment import judge, spatial_join
from rsseg.assess.class_map import ClassMap
from rsseg.assess.counts import Overlays, tally_map
from rsseg.assess.reference import OpenReference
from rsseg.core.files import Json
from rsseg.core.legend import Legend
from rsseg.core.workers import Workers
from rsseg.io.datasets import FilePath
from rsseg.labels.opening import Labels
from rsseg.labels.regions import PolygonRegions, Regions


def assess_map(
    map_path: FilePath | ClassMap,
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
