"""One scene in, the right map out."""

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from running import agreement, config, maps, scene
from synthetic import BANDS, SAMPLE, image_of, patches, read_band, write_raster

import rsseg
from rsseg.cluster.methods.table import METHODS
from rsseg.granules import tiles
from rsseg.model import predict

RALEIGH = str(SAMPLE / "image.tif")
BAND_SITES = {"by": "bands", "groups": [["blue", "green", "red"], [4, 5, 6]]}
REGIONS = {"by": "regions", "grid": [2, 2]}


@pytest.mark.parametrize("method", METHODS)
def test_every_method_maps_a_plain_scene_and_its_saved_model_maps_it_alike(tmp_path, method):
    truth = scene(tmp_path / "a.tif")
    fitted = maps(tmp_path, clustering={"method": method})
    assert agreement(fitted, [truth]) > 0.93
    np.testing.assert_array_equal(
        maps(tmp_path, classes=None, output="again", model=tmp_path / "out/model.rsseg"), fitted
    )


@pytest.mark.parametrize("method", ["adaptive", "cfcm", "civfcm1", "civfcm2", "smkcfcm", "fcm"])
@pytest.mark.parametrize("sites", [REGIONS, BAND_SITES], ids=["regions", "bands"])
def test_regions_and_bands_collaborate(tmp_path, method, sites):
    truth = scene(tmp_path / "a.tif")
    result = rsseg.run(config(tmp_path, clustering={"method": method}, sites=sites))
    assert agreement([read_band(result.maps["a"])], [truth]) > 0.93
    if method != "fcm":
        strengths = np.array(result.fit["collaboration"]["strengths"])
        assert len(strengths) == (4 if sites is REGIONS else 2)
        assert (strengths.sum(1) > 0).all() and (strengths.sum(1) <= 0.3 + 1e-9).all()


@pytest.mark.parametrize("method", ["adaptive", "smkcfcm"])
def test_workers_and_tiles_leave_no_trace_and_region_borders_no_line(tmp_path, monkeypatch, method):
    settings = {"inputs": RALEIGH, "classes": 6, "sites": REGIONS, "clustering": {"method": method}}
    (whole,) = maps(tmp_path, **settings, compute={"workers": 1})
    np.testing.assert_array_equal(maps(tmp_path, **settings, output="three", compute={"workers": 3})[0], whole)
    monkeypatch.setattr(tiles, "_TILE_CELLS", (48, 48))
    monkeypatch.setattr(predict, "_MEMBERSHIPS", 2000)
    (tiled,) = maps(tmp_path, RALEIGH, None, "tiled", sites=REGIONS, model=tmp_path / "out/model.rsseg")
    assert (tiled != whole).mean() < 5e-4  # a thin feature's only like neighbour may lie in the next tile
    edges = (whole[50:390, 1:] != whole[50:390, :-1]).mean(0)
    assert edges[242:247].max() < 2 * edges[215:275].mean()


def test_the_sample_beats_kmeans_and_the_seed_barely_matters(tmp_path):
    reference = {"path": SAMPLE / "reference.tif"}
    runs = [
        rsseg.run(config(tmp_path, RALEIGH, 7, str(number), clustering=clustering, reference=reference))
        for number, clustering in enumerate([{}, {"seed": 1}, {"method": "kmeans", "context": False}])
    ]
    first, second, _ = (read_band(run.maps["image"]) for run in runs)
    assert runs[0].pooled["accuracy"]["overall"] > runs[2].pooled["accuracy"]["overall"] + 8
    assert agreement([first[first > 0]], [second[first > 0]]) > 0.85


@pytest.mark.parametrize("width", [1, 2, 3])
def test_a_narrow_river_and_road_survive(tmp_path, width):
    truth = patches((300, 300), 4, smoothness=18)
    rows, columns = np.indices(truth.shape)
    river, road = (
        (rows - 90 - (25 * np.sin(columns / 30)).astype(int)) // width == 0,
        (columns - rows // 3 - 100) // width == 0,
    )
    truth[river], truth[road] = 1, 4
    scene(tmp_path / "a.tif", truth)
    (mapped,) = maps(tmp_path)
    assert (mapped[river & ~road] == 1).mean() > 0.85
    assert (mapped[road] == 4).mean() > 0.85


def test_water_comes_first_and_is_blue_and_plants_are_green(tmp_path):
    truth = scene(tmp_path / "a.tif")
    result = rsseg.run(config(tmp_path))
    assert (read_band(result.maps["a"]) == truth).mean() > 0.97
    assert [int(np.argmax(list(bytes.fromhex(entry.color[1:])))) for entry in result.legend] == [2, 1, 1, 0]


def test_units_and_a_saturated_pixel_give_the_same_map(tmp_path):
    with rasterio.open(RALEIGH) as source:
        image = source.read(masked=True).astype("float32").filled(np.nan)
    write_raster(tmp_path / "a.tif", image * 40, BANDS)
    image[:, 200, 200] = 1e5
    write_raster(tmp_path / "b.tif", image / 250, BANDS)
    assert (maps(tmp_path, "a.tif", 5)[0] == maps(tmp_path, "b.tif", 5, "b")[0]).mean() > 0.97


@pytest.mark.parametrize("bands", [[3], [0, 1, 2, 3, 4, 5] * 33], ids=["one band", "198 bands"])
def test_any_band_count_works_and_a_constant_band_is_dropped_by_name(tmp_path, bands):
    truth = patches((60, 70), 4)
    image = np.concatenate([image_of(truth, noise=0.02)[bands], np.full((1, 60, 70), 7, "uint16")])
    write_raster(tmp_path / "a.tif", image, [*(f"b{n}" for n in range(len(bands))), "flat"])
    result = rsseg.run(config(tmp_path))
    assert agreement([read_band(result.maps["a"])], [truth]) > 0.9
    assert any("flat" in note for note in result.notes)


@pytest.mark.parametrize(
    "features", [{"indices": ["ndvi", "ndwi", "mndwi", "ndbi", "nbr"]}, {"texture": False}, {"texture": "cooccurrence"}]
)
def test_features_change_what_is_clustered(tmp_path, features):
    plain, other = maps(tmp_path, RALEIGH, 5)[0], maps(tmp_path, RALEIGH, 5, "other", features=features)[0]
    assert 0.6 < agreement([plain], [other]) < 0.999


@pytest.mark.parametrize(("texture", "finds"), [(False, False), (True, True), ("cooccurrence", True)])
def test_texture_parts_smooth_from_rough_ground(tmp_path, texture, finds):
    truth = patches((200, 200), 2, smoothness=20)
    noise = np.random.default_rng(0).standard_normal((3, 200, 200)) * np.where(truth == 1, 30, 120)
    write_raster(tmp_path / "a.tif", (1000 + noise).astype("uint16"))
    mapped = maps(
        tmp_path,
        classes=2,
        features={"texture": texture},
        clustering={"method": "smkcfcm"},
        granules={"compactness": 5},
    )
    assert (agreement(mapped, [truth]) > 0.9) == finds


def test_auto_finds_the_class_count_and_shows_why(tmp_path):
    scene(tmp_path / "a.tif")
    result = rsseg.run(config(tmp_path, classes="auto", products=["report"]))
    evidence = result.reports["a"]["class_count"]
    assert evidence["chosen"] == len(result.legend) == 4
    assert evidence["reason"] in result.report.read_text()


def test_fewer_distinct_values_than_classes_are_refused(tmp_path):
    write_raster(tmp_path / "a.tif", np.arange(1600, dtype="uint16").reshape(40, 40) // 560 + 5)
    with pytest.raises(rsseg.InputError, match=r"a\.tif.*only 3 differ"):
        maps(tmp_path)
    assert agreement(maps(tmp_path, classes=3), [np.arange(1600) // 560]) > 0.97


def test_granules_shrink_on_a_tiny_scene(tmp_path):
    truth = scene(tmp_path / "a.tif", patches((14, 14), 4, smoothness=2))
    result = rsseg.run(config(tmp_path, granules={"size": 400}))
    assert agreement([read_band(result.maps["a"])], [truth]) > 0.9
    assert any("shrank" in note for note in result.notes)


@given(
    shape=st.tuples(st.integers(1, 130), st.integers(1, 130)).filter(lambda shape: shape[0] * shape[1] > 40),
    dtype=st.sampled_from(["uint16", "int16", "float32"]),
    masked=st.sampled_from([0, 0.03, 0.5]),
    size=st.sampled_from([None, 1, 9, 49]),
    tile=st.sampled_from([12, 24, 384]),
    sites=st.sampled_from([{}, REGIONS, BAND_SITES]),
)
def test_each_valid_pixel_gets_one_class_and_no_other_does(tmp_path_factory, shape, dtype, masked, size, tile, sites):
    folder, rng = tmp_path_factory.mktemp("any"), np.random.default_rng(shape)
    image = image_of(patches(shape, 4, smoothness=3)).astype(dtype)
    valid = (rng.random(shape) >= masked) & (np.arange(shape[1]) >= masked * shape[1] // 2)
    image[rng.integers(6), ~valid] = np.inf if dtype == "float32" else 0
    write_raster(folder / "a.tif", image, BANDS, nodata=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiles, "_TILE_CELLS", (tile * (1 + (size == 1)),) * 2)
        result = rsseg.run(config(folder, classes=3, granules={"size": size}, sites=sites))
    mapped = read_band(result.maps["a"])
    np.testing.assert_array_equal(np.isin(mapped, [1, 2, 3]), valid)
    assert not mapped[~valid].any()
    assert result.pooled["areas"]["pixels"] == valid.sum()


def test_one_small_lake_gets_its_class(tmp_path):
    truth = patches((300, 300), 3, smoothness=12) + 1
    truth[100:120, 100:120] = 1
    scene(tmp_path / "a.tif", truth)
    np.testing.assert_allclose((maps(tmp_path)[0] == 1).sum(), 400, rtol=0.1)
