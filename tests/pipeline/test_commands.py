import json
import os

import geopandas
import numpy as np
import pandas
import pytest
import rasterio
import shapely
from rio_cogeo import cog_validate
from running import cli, config, config_file, scene
from sklearn.metrics import accuracy_score
from synthetic import SAMPLE, UTM, read_band, write_raster

import rsseg


def test_all_products_of_the_sample_agree(tmp_path):
    products = ["report", "memberships", "uncertainty", "granules", "polygons", "mosaic"]
    result = rsseg.run(config(tmp_path, str(SAMPLE / "image.tif"), 5, products=products))
    folder, classes = tmp_path / "out/image", read_band(result.maps["image"])
    areas = pandas.read_csv(folder / "areas.csv").set_index("value")
    np.testing.assert_array_equal(areas.pixels, np.bincount(classes.ravel())[1:])
    np.testing.assert_allclose(
        geopandas.read_file(folder / "polygons.gpkg").groupby("value").area_ha.sum(), areas.area_ha, rtol=1e-4
    )
    np.testing.assert_array_equal(read_band(tmp_path / "out/mosaic.vrt"), classes)
    np.testing.assert_array_equal(read_band(folder / "granules.tif") > 0, classes > 0)
    with rasterio.open(folder / "memberships.tif") as memberships, rasterio.open(folder / "uncertainty.tif") as doubt:
        np.testing.assert_array_equal((memberships.read().argmax(0) + 1)[classes > 0], classes[classes > 0])
        assert doubt.read(2)[classes > 0].mean() * doubt.scales[1] > 0.01
    assert all(cog_validate(path, quiet=True)[0] for path in folder.glob("*.tif"))


def test_polygon_regions_collaborate_and_get_their_own_areas(tmp_path):
    truth = scene(tmp_path / "a.tif")
    (west, north), (east, south) = UTM["transform"] * (0, 0), UTM["transform"] * (140, 120)
    boxes = [shapely.box(west, south, west + 1500, north), shapely.box(west + 1500, south, east - 900, north)]
    geopandas.GeoDataFrame({"name": ["Tây", "Đông"]}, geometry=boxes, crs=UTM["crs"]).to_file(
        tmp_path / "districts.gpkg"
    )
    result = rsseg.run(config(tmp_path, sites={"by": "regions", "path": tmp_path / "districts.gpkg"}))
    assert (read_band(result.maps["a"]) == truth).mean() > 0.97
    assert result.fit["collaboration"]["sites"] == ["outside", "Tây", "Đông"]
    assert [region["pixels"] for region in result.pooled["areas"]["regions"]] == [50 * 120, 60 * 120]


def test_init_prints_a_config_that_runs_and_info_says_what_it_sees(tmp_path):
    scene(tmp_path / "Hà Nội.tif")
    plain_terminal = os.environ | {"PYTHONIOENCODING": "cp1252"}
    described = cli("info", "Hà Nội.tif", cwd=tmp_path, env=plain_terminal)
    assert all(word in described.stdout for word in ("140 x 120", "swir2", "100.0%", "EPSG:32648"))
    (tmp_path / "run.yaml").write_text(cli("init", "Hà Nội.tif", cwd=tmp_path, env=plain_terminal).stdout, "utf-8")
    done = cli("run", tmp_path / "run.yaml", "--set", "clustering.classes=3", "--workers", 1)
    assert done.returncode == 0 and str(tmp_path / "out/Hà Nội/landcover.tif") in done.stderr
    assert read_band(tmp_path / "out/Hà Nội/landcover.tif").max() == 3


def test_compare_granulates_once_and_lists_every_trial(tmp_path):
    truth = write_raster(tmp_path / "truth.tif", scene(tmp_path / "a.tif"))
    settings = config_file(tmp_path, reference=str(truth), clustering={"fuzzifier": [1.2, 1.6]})
    assert cli("compare", settings, "--methods", "adaptive,fcm", "--classes", "3,4").returncode == 0
    table = pandas.read_csv(tmp_path / "out/compare.csv").set_index(["method", "classes"])
    assert len(table) == 4 and (table.seconds > 0).all() and table.xie_beni.notna().all()
    assert table.overall_accuracy["fcm", 4] > 95 > table.overall_accuracy["fcm", 3]
    assert len(list(tmp_path.rglob("granules-*"))) == 1


def test_assess_judges_another_tool_s_map(tmp_path):
    mapped, truth = np.random.default_rng(0).integers(1, 4, (2, 30, 30), "uint8")
    paths = write_raster(tmp_path / "map.tif", mapped), write_raster(tmp_path / "truth.tif", truth)
    assert cli("assess", paths[0], "-o", tmp_path / "out", "--reference", paths[1]).returncode == 0
    overall = json.loads((tmp_path / "out/report.json").read_bytes())["accuracy"]["overall"]
    assert overall == pytest.approx(100 * accuracy_score(truth.ravel(), mapped.ravel()))


def test_only_debug_shows_a_traceback(tmp_path):
    assert "Traceback" not in cli("run", tmp_path / "gone.yaml").stderr
    assert "Traceback" in cli("run", tmp_path / "gone.yaml", "--debug").stderr
