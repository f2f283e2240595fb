import json

import numpy as np
import pytest
from affine import Affine
from assess_files import by_name, centre, legend_of, reference_of, write_text, write_vector
from rasterio.warp import transform as transform_points
from synthetic import UTM, write_raster

from rsseg.assess.batch import CountedMap, assess_batch
from rsseg.assess.counts import ClassMap, Counts, Overlays, count_map
from rsseg.assess.reference import OpenReference
from rsseg.core.workers import Workers
from rsseg.labels.raster import ClassRaster

LEGEND = legend_of("Water", "Forest")
PIXEL_HA = 0.09 / 0.9996**2


def filled(value, shape=(10, 10)):
    return np.full(shape, value, "uint8")


def at(column):
    return {"transform": UTM["transform"] * Affine.translation(column, 0)}


def assess(folder, maps, legend=LEGEND, reference=None, date_pairs=()):
    reference = reference or OpenReference()
    overlays = Overlays(reference.labels)
    scenes = []
    for number, (values, profile) in enumerate(maps):
        path = write_raster(folder / f"{number}.tif", values, nodata=0, **profile)
        saved = json.dumps(count_map(ClassMap.open(path, legend), overlays, Workers()).to_json())
        scenes.append(CountedMap(f"s{number}", path, Counts.from_json(json.loads(saved))))
    return assess_batch(scenes, legend, reference, overlays, date_pairs, Workers())


def transitions(batch):
    return [
        tuple(row[key] for key in ("from_scene", "to_scene", "from_name", "to_name", "pixels")) for row in batch.changes
    ]


def test_neighbours_add_up_and_meet_the_table_together(tmp_path):
    table = write_text(tmp_path / "t.csv", "class,area_ha\nWater,9\nForest,9\n")
    batch = assess(tmp_path, [(filled(1), at(0)), (filled(2), at(10))], reference=reference_of(areas=table))
    rate = batch.pooled["difference_rate"]
    assert (rate["total"], rate["coverage_pct"]) == pytest.approx((0, 100), abs=0.1)
    assert batch.scenes["s0"]["difference_rate"] is None
    assert batch.changes == []


def test_overlapping_ground_counts_once_and_later_scenes_fill_gaps(tmp_path):
    cloudy = filled(1)
    cloudy[:2] = 0
    batch = assess(tmp_path, [(cloudy, at(0)), (filled(2), at(6)), (filled(1), at(8))])
    assert by_name(batch.pooled["areas"]["classes"], "pixels") == {"Water": 80 + 20, "Forest": 8 + 60}
    assert batch.pooled["areas"]["area_ha"] == pytest.approx(168 * PIXEL_HA)


def test_overlap_is_found_across_crss_and_pixel_sizes(tmp_path):
    (west,), (north,) = transform_points(UTM["crs"], "EPSG:4326", *zip(UTM["transform"] * (50, 20), strict=True))
    degrees = {"crs": "EPSG:4326", "transform": Affine(1e-4, 0, west, 0, -1e-4, north)}
    batch = assess(
        tmp_path, [(filled(1, (100, 100)), at(0)), (filled(2, (100, 300)), degrees)], date_pairs=[("s0", "s1")]
    )
    shared_ha = 1500 * 1107 / 1e4
    areas = by_name(batch.pooled["areas"]["classes"], "area_ha")
    assert areas["Forest"] == pytest.approx(batch.scenes["s1"]["areas"]["area_ha"] - shared_ha, rel=0.01)
    assert [row["area_ha"] for row in batch.changes] == pytest.approx([shared_ha], rel=0.01)


def test_changes_are_counted_on_the_ground_that_both_dates_of_a_pair_map(tmp_path):
    felled = filled(2)
    felled[:3], felled[9] = 1, 0
    maps = [(filled(2), at(0)), (filled(1), at(9)), (felled, at(0)), (filled(1), at(0))]
    batch = assess(tmp_path, maps, date_pairs=[("s0", "s1"), ("s0", "s2"), ("s2", "s3")])
    assert transitions(batch) == [
        ("s0", "s1", "Forest", "Water", 10),
        ("s0", "s2", "Forest", "Water", 30),
        ("s0", "s2", "Forest", "Forest", 60),
        ("s2", "s3", "Water", "Water", 30),
        ("s2", "s3", "Forest", "Water", 60),
    ]
    assert batch.changes[1]["area_ha"] == pytest.approx(30 * PIXEL_HA)


def test_one_matching_of_clusters_holds_for_all_scenes(tmp_path):
    reference = reference_of(
        path=write_raster(tmp_path / "t.tif", np.hstack([filled(7, (10, 20)), filled(9, (10, 15))]))
    )
    maps = [(filled(1, (10, 20)), at(0)), (filled(2), at(20)), (filled(1, (10, 5)), at(30))]
    batch = assess(tmp_path, maps, legend_of("Cluster 1", "Cluster 2"), reference)
    assert [scene["accuracy"]["overall"] for scene in batch.scenes.values()] == [100, 100, 0]
    assert batch.pooled["accuracy"]["overall"] == pytest.approx(100 * 300 / 350)


def test_dates_share_the_reference_but_not_a_stratified_samples_points(tmp_path):
    maps = [(filled(1), at(0))] * 2
    pooled = assess(tmp_path, maps, reference=reference_of(path=write_raster(tmp_path / "t.tif", filled(1)))).pooled
    assert (pooled["accuracy"]["count"], pooled["difference_rate"]["coverage_pct"]) == (200, pytest.approx(100))
    points = write_vector(tmp_path / "t.gpkg", [centre(1, 1), centre(2, 2)], label=["Water", "Forest"])
    assert assess(tmp_path, maps, reference=reference_of(path=points, stratified=True)).pooled["accuracy"]["count"] == 2


def test_maps_without_a_crs_overlap_nothing(tmp_path):
    batch = assess(tmp_path, [(filled(1), {"crs": None})] * 2)
    assert (batch.pooled["areas"]["pixels"], batch.changes) == (200, [])


def test_a_stack_of_dates_is_read_a_few_times_each(tmp_path, monkeypatch):
    reads, read = [], ClassRaster.read
    monkeypatch.setattr(ClassRaster, "read", lambda *arguments: reads.append(1) or read(*arguments))
    gappy = filled(1)
    gappy[0, 0] = 0
    assert assess(tmp_path, [(gappy, at(0))] * 20).pooled["areas"]["pixels"] == 99
    assert len(reads) <= 4 * 20
