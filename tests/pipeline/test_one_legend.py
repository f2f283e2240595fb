"""One legend means one meaning, across a batch, a saved model and samples."""

import geopandas
import numpy as np
import pandas
import pytest
import rasterio
from running import agreement, cli, config, maps, scene
from synthetic import BANDS, SAMPLE, UTM, patches, read_band, write_raster

import rsseg
from rsseg.model import training_scenes

NAMES = np.array(["", "Water", "Rừng", "Crops", "Town"])


def hazy(image):
    return (image * 0.9 + np.array([700, 560, 450, 330, 180, 120])[:, None, None]).astype("uint16")


def points(path, truth, count=5, field="class", labels=NAMES):
    rng = np.random.default_rng(0)
    picked = np.concatenate([rng.permutation(np.argwhere(truth == value))[:count] for value in np.unique(truth)])
    places = geopandas.points_from_xy(*rasterio.transform.xy(UTM["transform"], *picked.T))
    geopandas.GeoDataFrame({field: labels[truth[*picked.T]]}, geometry=places, crs=UTM["crs"]).to_crs(4326).to_file(
        path
    )
    return path


@pytest.mark.parametrize("method", ["adaptive", "smkcfcm", "civfcm1"])
@pytest.mark.parametrize("place", [0, 1], ids=["on the same ground", "elsewhere"])
def test_a_dry_scene_gets_no_water_and_a_hazy_one_keeps_its_classes(tmp_path, method, place):
    wet = scene(tmp_path / "a.tif")
    dry = scene(tmp_path / "b.tif", np.maximum(patches(wet.shape, 4, place), 2), 1, place)
    later = scene(tmp_path / "c.tif", patches(wet.shape, 4, 2 * place), 2, 2 * place, hazy)
    mapped = maps(tmp_path, ["a.tif", "b.tif", "c.tif"], clustering={"method": method})
    assert (mapped[1] == 1).mean() < 0.002
    assert min((own == truth).mean() for own, truth in zip(mapped, (wet, dry, later), strict=True)) > 0.95


def test_unrelated_scenes_with_one_georeference_are_not_fitted_to_each_other(tmp_path):
    truths = [scene(tmp_path / "a.tif"), scene(tmp_path / "b.tif", patches((120, 140), 3, 5) + 1, 5)]
    assert (np.array(maps(tmp_path, ["a.tif", "b.tif"])) == truths).mean() > 0.96


def test_scenes_of_one_cover_each_are_not_pulled_together(tmp_path):
    truths = [scene(tmp_path / f"{n}.tif", np.full((60, 60), n + 1), n, n) for n in range(4)]
    assert agreement(maps(tmp_path, "?.tif"), truths) > 0.99


@pytest.mark.parametrize(
    ("scale", "place", "is_right"), [("auto", 0, True), ("per_scene", 1, True), ("shared", 0, False)]
)
def test_bands_with_another_calibration(tmp_path, scale, place, is_right):
    truth = scene(tmp_path / "a.tif")
    scene(
        tmp_path / "b.tif",
        truth,
        1,
        place,
        lambda image: image * np.array([10, 10, 10, 1, 1, 1], "uint16")[:, None, None],
    )
    assert (agreement(maps(tmp_path, ["a.tif", "b.tif"], features={"scale": scale}), [truth] * 2) > 0.95) == is_right


def test_reflectance_from_0_to_1_joins_reflectance_x_10000(tmp_path):
    truths = [
        scene(tmp_path / "a.tif"),
        scene(tmp_path / "b.tif", None, 1, 1, lambda image: image.astype("float32") / 1e4),
    ]
    assert agreement(maps(tmp_path, ["a.tif", "b.tif"]), truths) > 0.96


@pytest.mark.parametrize("east", [0, 1e5], ids=["on the same ground", "elsewhere"])
def test_a_saved_model_maps_a_hazier_real_scene_alike_and_stays_as_it_is(tmp_path, east):
    with rasterio.open(SAMPLE / "image.tif") as source:
        image, profile = (
            source.read(masked=True),
            {"crs": source.crs, "transform": source.transform.translation(east, 0) * source.transform},
        )
    haze = np.array([22, 18, 15, 10, 6, 4])[:, None, None]
    write_raster(tmp_path / "later.tif", (image * 0.92 + haze).astype("float32").filled(np.nan), BANDS, **profile)
    (first,) = maps(tmp_path, str(SAMPLE / "image.tif"), 5)
    model = tmp_path / "out/model.rsseg"
    before = model.read_bytes()
    assert cli("apply", model, tmp_path / "later.tif", "-o", tmp_path / "applied").returncode == 0
    assert (read_band(tmp_path / "applied/later/landcover.tif") == first)[first > 0].mean() > 0.9
    assert model.read_bytes() == before


def test_the_fit_to_the_legend_shows_unfamiliar_ground(tmp_path):
    scene(tmp_path / "a.tif")
    scene(tmp_path / "same.tif", None, 1, 1)
    scene(tmp_path / "odd.tif", None, 2, 2, lambda image: np.where(np.arange(140) < 42, image[::-1] + 3000, image))
    maps(tmp_path)
    reports = rsseg.run(
        config(tmp_path, ["same.tif", "odd.tif"], None, "new", model=tmp_path / "out/model.rsseg")
    ).reports
    assert reports["same"]["legend_fit"]["unfamiliar_pct"] < 3 and reports["same"]["legend_fit"]["score_pct"] > 80
    assert reports["odd"]["legend_fit"]["unfamiliar_pct"] > 25


def test_scenes_beyond_the_training_scenes_join_and_a_rare_class_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr(training_scenes, "MAX_TRAINING_SCENES", 4)
    truths = [scene(tmp_path / f"{n}.tif", np.maximum(patches((70, 70), 4, n), 1 + (n != 3)), n, n) for n in range(10)]
    result = rsseg.run(config(tmp_path, "?.tif"))
    assert len(result.fit["collaboration"]["sites"]) == 4
    assert (np.array([read_band(path) for path in result.maps.values()]) == truths).mean() > 0.95


def test_dates_of_one_place_give_a_table_of_changes(tmp_path):
    before = scene(tmp_path / "2020.tif")
    after = scene(tmp_path / "2024.tif", np.where((before == 2) & (np.arange(140) < 70), 4, before), 1, 0, hazy)
    maps(tmp_path, "202?.tif")
    changes = pandas.read_csv(tmp_path / "out/changes.csv").set_index(["from_value", "to_value"]).area_ha
    assert changes[2, 4] == pytest.approx(0.09 * (before != after).sum(), rel=0.08)


@pytest.mark.parametrize("method", ["adaptive", "fcm", "smkcfcm"])
def test_five_points_a_class_in_one_scene_name_the_classes_of_all(tmp_path, method):
    truths = [scene(tmp_path / "a.tif"), scene(tmp_path / "b.tif", None, 1, 1, hazy)]
    samples = points(tmp_path / "train.gpkg", truths[0])
    result = rsseg.run(config(tmp_path, "?.tif", None, samples=samples, clustering={"method": method}))
    names = np.array(["", *(entry.name for entry in result.legend)])
    assert list(names) == ["", "Crops", "Rừng", "Town", "Water"]
    for path, truth in zip(result.maps.values(), truths, strict=True):
        assert (names[read_band(path)] == NAMES[truth]).mean() > 0.93


def test_a_class_may_hold_unlike_spectra_and_integer_labels_are_the_map_s_values(tmp_path):
    values = np.array([0, 200, 11, 42, 200], "uint8")
    truth = scene(tmp_path / "a.tif")
    write_raster(tmp_path / "labels.tif", values[truth] * (np.arange(140) < 60), nodata=0)
    (mapped,) = maps(tmp_path, classes=None, samples=tmp_path / "labels.tif")
    assert (mapped == values[truth])[:, 60:].mean() > 0.96


def test_samples_on_nodata_are_refused_or_reported(tmp_path):
    truth = patches((120, 140), 4)
    scene(tmp_path / "a.tif", truth, change=lambda image: image * (truth != 1))
    scene(tmp_path / "b.tif", truth, change=lambda image: image * (truth == 1))
    samples = points(tmp_path / "train.gpkg", truth)
    assert any(
        "No sample of Water" in note for note in rsseg.run(config(tmp_path, "a.tif", None, samples=samples)).notes
    )
    with pytest.raises(rsseg.InputError, match=r"train\.gpkg labels valid pixels of 1 class"):
        maps(tmp_path, "b.tif", None, "b", samples=samples)


def test_a_legend_names_and_merges_without_new_granules_or_a_new_fit(tmp_path):
    scene(tmp_path / "a.tif")
    (first,) = maps(tmp_path)
    model, kept = tmp_path / "out/model.rsseg", list((tmp_path / "out/.cache").rglob("*.tile"))
    stamps = [path.stat().st_mtime_ns for path in kept]
    legend = [
        {"name": "Plants", "value": 1, "color": "#00aa00", "clusters": [2, 3]},
        {"name": "Town", "value": 20, "clusters": 4},
    ]
    result = rsseg.run(config(tmp_path, model=model, legend=legend, products=["memberships"]))
    assert [(entry.value, entry.name) for entry in result.legend] == [(1, "Plants"), (2, "Cluster 1"), (20, "Town")]
    np.testing.assert_array_equal(read_band(result.maps["a"]), np.array([0, 2, 1, 1, 20])[first])
    with rasterio.open(tmp_path / "out/a/memberships.tif") as memberships:
        np.testing.assert_array_equal(np.array([1, 2, 20])[memberships.read().argmax(0)], read_band(result.maps["a"]))
    assert [path.stat().st_mtime_ns for path in kept] == stamps


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"legend": [{"name": "Water", "clusters": [9]}]}, "cluster 9"),
        ({"legend": [{"name": "A", "clusters": [1]}, {"name": "B", "clusters": [1]}]}, "cluster 1 is used twice"),
        ({"legend": [{"name": "Water"}]}, "no class is named Water"),
        ({"classes": 5}, "clustering.classes is 5, but .* was fitted with 4"),
    ],
)
def test_what_contradicts_a_model_is_refused(tmp_path, settings, message):
    scene(tmp_path / "a.tif")
    maps(tmp_path)
    with pytest.raises(rsseg.ConfigError, match=message):
        maps(tmp_path, model=tmp_path / "out/model.rsseg", **settings)


def test_raw_counts_join_reflectances(tmp_path):
    truths = [
        scene(tmp_path / "a.tif"),
        scene(tmp_path / "b.tif", None, 0, 1, lambda image: (image / 30 + 40).astype("uint8")),
    ]
    assert agreement(maps(tmp_path, "?.tif"), truths) > 0.95


def test_one_point_a_class_is_enough_on_plain_ground(tmp_path):
    truth = scene(tmp_path / "a.tif", np.where(np.arange(140) < 100, 2, patches((120, 140), 4)))
    samples = points(tmp_path / "train.gpkg", truth, 1, labels=np.arange(5))
    assert (maps(tmp_path, classes=None, samples=samples)[0] == truth).mean() > 0.95


def test_samples_count_in_scenes_beyond_the_training_scenes(tmp_path, monkeypatch):
    monkeypatch.setattr(training_scenes, "MAX_TRAINING_SCENES", 2)
    for number in range(4):
        scene(tmp_path / f"{number}.tif", None, 0, number)
    pixels = [np.argwhere(patches((120, 140), 4) == value)[400] for value in (1, 2, 3, 4)]
    rows = [
        f"{x + 1e5 * n},{y},{n + 1}"
        for n, (x, y) in enumerate(rasterio.transform.xy(UTM["transform"], *p) for p in pixels)
    ]
    (tmp_path / "train.csv").write_text("\n".join(["x,y,class", *rows]))
    assert len(rsseg.run(config(tmp_path, "?.tif", None, samples=tmp_path / "train.csv")).legend) == 4


def test_values_made_up_for_named_samples_are_not_compared_with_a_reference_s(tmp_path):
    truth = scene(tmp_path / "a.tif")
    with pytest.raises(rsseg.InputError, match="No class of the map"):
        maps(
            tmp_path,
            classes=None,
            samples=points(tmp_path / "train.gpkg", truth),
            reference=write_raster(tmp_path / "t.tif", truth),
        )
