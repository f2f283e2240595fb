"""Dates and layers as users give them: in any order, on any grid, in one file or many."""

import datetime
import json

import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio import warp
from running import cli
from stacking import IMAGE, moved, opened, read, write_cube
from synthetic import BANDS, UTM, write_raster

from rsseg.core.dates import date_in
from rsseg.errors import ConfigError, InputError


@pytest.mark.parametrize(
    ("name", "date"),
    [
        ("2015-07-11.tif", "2015-07-11"),
        ("LC08_L2SP_015035_20200523_20200820_02_T1", "2020-05-23"),
        ("S2A_MSIL2A_20180720T023551_N0208_R089_T52SDG_20180720T061054.SAFE", "2018-07-20"),
        ("LT52240631988227CUB02", "1988-08-14"),
        ("MOD13Q1.A2010257.h12v10.061.hdf", "2010-09-14"),
        ("HLS.S30.T17SLU.2020117T160901.v2.0.B04.tif", "2020-04-26"),
        ("ndvi_2019_03_02.tif", "2019-03-02"),
        ("mosaic_2019-03.tif", "2019-03"),
        ("hanoi2019.tif", "2019"),
        ("tile_2000_3000.tif", None),
        ("step1.tif", None),
        ("20191399.tif", None),
    ],
)
def test_dates_in_file_names(name, date):
    assert date_in(name) == date


def test_a_date_comes_from_the_config_then_the_metadata_then_the_name(tmp_path):
    path = write_raster(tmp_path / "a_20010101.tif", IMAGE, BANDS)
    assert opened(str(path)).date == "2001-01-01"
    with rasterio.open(path, "r+") as raster:
        raster.update_tags(TIFFTAG_DATETIME="2009:09:09 00:00:00", ACQUISITION_DATE="2002-02-02T10:00:00Z")
    assert opened(str(path)).date == "2002-02-02"
    for typed in (datetime.date(2003, 3, 3), 20030303, "2003/03/03", "2003-03-03 10:15:00"):
        assert opened({"path": str(path), "date": typed}).date == "2003-03-03"
    for typed in ("03/04/2003", "2003-13-01", "2003-13", "spring"):
        with pytest.raises(ConfigError, match="a date with the year first"):
            opened({"path": str(path), "date": typed})


def test_dates_are_put_in_order_unless_one_has_none(tmp_path):
    names = ["LC08_20200523", "LE07_20000524", "other"]
    paths = [str(write_raster(tmp_path / f"{name}.tif", IMAGE, BANDS)) for name in names]
    assert opened({"dates": paths[:2]}).series[0].dates == ("2000-05-24", "2020-05-23")
    undated = opened({"dates": paths})
    assert [layer.image.name for layer in undated.series[0].layers] == names
    assert "No date was found for other" in undated.notes[0]


def test_mixed_sensors_share_their_common_bands_on_the_finest_grid_that_holds_them_all(tmp_path):
    coarse = write_raster(tmp_path / "2020-01-01.tif", IMAGE[::-1, ::2, ::2], BANDS[::-1], transform=moved(-4, 0, 2))
    fine = write_raster(tmp_path / "2020-02-01.tif", IMAGE[[*range(6), 0]], [*BANDS, "rededge1"])
    stack = opened({"dates": [str(coarse), str(fine)]})
    assert (stack.grid.transform, stack.grid.box.shape) == (moved(-4, 0), (40, 54))
    assert {layer.band_names for layer in stack.series[0].layers} == {BANDS[::-1]}
    assert np.array_equal(read(stack, layer=1)[:, :, 4:], IMAGE[::-1])
    assert np.isfinite(read(stack)[0]).sum() == 40 * 50


def test_tiles_of_one_day_are_one_date_and_those_outside_the_area_are_left_out(tmp_path):
    write_raster(tmp_path / "west_20200101.tif", IMAGE[:, :, :30], BANDS)
    write_raster(tmp_path / "east_20200101.tif", IMAGE[:, :, 25:], BANDS, transform=moved(25, 0))
    write_raster(tmp_path / "far_20200101.tif", IMAGE, BANDS, transform=moved(5000, 0))
    stack = opened({"dates": str(tmp_path)}, aoi=[500_000, 2_298_800, 501_500, 2_300_000])
    assert len(stack.series[0].layers) == 1 and np.array_equal(read(stack), IMAGE)
    assert "1 of its images lie outside" in stack.notes[0]
    with pytest.raises(InputError, match=r"must show one place, but .*far_2020|must show one place, but .*east_2020"):
        opened({"dates": str(tmp_path)})


def test_a_dem_in_degrees_gives_elevation_and_slope_on_the_scenes_grid(tmp_path):
    image = write_raster(tmp_path / "image.tif", IMAGE, BANDS)
    (west,), (north,) = warp.transform(UTM["crs"], "EPSG:4326", [499_500], [2_300_500])
    transform = Affine(0.0008, 0, west, 0, -0.0008, north)
    rows, columns = np.indices((30, 35)) + 0.5
    eastings, _ = warp.transform("EPSG:4326", UTM["crs"], *(axis.ravel() for axis in transform * (columns, rows)))
    heights = (np.reshape(eastings, rows.shape) - 500_000) * np.tan(np.radians(20))
    dem = write_raster(tmp_path / "dem.tif", heights.astype("float32"), crs="EPSG:4326", transform=transform)
    elevation, slope = read(opened({"path": str(image), "layers": {"path": str(dem), "kind": "terrain"}}), series=1)
    assert elevation == pytest.approx(np.tile((np.arange(50) + 0.5) * 30 * np.tan(np.radians(20)), (40, 1)), abs=1)
    assert slope == pytest.approx(np.full((40, 50), 20), abs=0.3)


def test_a_finer_layer_is_averaged_without_its_nodata_and_codes_are_not(tmp_path):
    image = write_raster(tmp_path / "image.tif", IMAGE, BANDS)
    fine = np.tile(np.array([[1, 1], [7, -9999]]), (40, 50))
    layers = [
        str(write_raster(tmp_path / f"{dtype}.tif", fine.astype(dtype), transform=moved(0, 0, 0.5), nodata=-9999))
        for dtype in ("float32", "int16")
    ]
    stack = opened({"path": str(image), "layers": layers})
    assert (read(stack, series=1) == 3).all() and (read(stack, series=2) == 1).all()


@pytest.mark.parametrize(("stored", "dtype"), [(0.1, "float32"), (-10, "float32"), (-10, "int16")])
def test_radar_is_read_in_decibels(tmp_path, stored, dtype):
    path = write_raster(tmp_path / "s1.tif", np.full((2, 40, 50), stored, dtype), ["VV", "VH"])
    stack = opened({"dates": str(path)})
    assert stack.series[0].kind == "radar" and read(stack) == pytest.approx(np.full((2, 40, 50), -10))


def test_a_layer_that_misses_the_scene_is_refused_and_a_glob_does_not_take_it_for_a_scene(tmp_path):
    write_raster(tmp_path / "image.tif", IMAGE, BANDS)
    dem = write_raster(tmp_path / "dem.tif", IMAGE[0], transform=moved(900, 0))
    with pytest.raises(InputError, match=r"The layer .*dem.tif does not overlap the scene: .* mend its CRS"):
        opened({"path": str(tmp_path / "*.tif"), "layers": str(dem)})


def test_a_netcdf_time_axis_gives_dates(tmp_path):
    stack = opened({"dates": write_cube(tmp_path / "cube.nc")})
    (series,) = stack.series
    assert series.dates == ("2020-01-05", "2020-03-09", "2020-06-01") and stack.grid.transform == UTM["transform"]
    assert series.layers[2].band_names == ("red", "nir") and np.array_equal(read(stack, layer=2), IMAGE[2:4] + 2)


def test_bands_described_by_their_dates_give_dates(tmp_path):
    names = [
        f"{day}T023551_{day}T024559_T52SDG_{band}" for day in ("20200301", "20200105") for band in ("red", "nir", "SCL")
    ]
    quality = np.full(IMAGE.shape[1:], 4, "uint16")
    quality[:10] = 9
    path = write_raster(tmp_path / "stack.tif", np.array([*IMAGE[:2], quality, *IMAGE[2:4], quality * 0 + 4]), names)
    stack = opened({"dates": str(path)})
    assert stack.series[0].dates == ("2020-01-05", "2020-03-01")
    assert np.array_equal(read(stack), IMAGE[2:4]) and np.isnan(read(stack, layer=1)[0]).sum() == 10 * 50


def test_a_saved_stac_search_gives_dates(tmp_path):
    def item(name, day):
        write_raster(tmp_path / f"{name}.tif", IMAGE, BANDS)
        asset = {"href": f"{name}.tif", "type": "image/tiff; application=geotiff"}
        about = {"type": "Feature", "stac_version": "1.0.0", "id": name, "geometry": None, "links": []}
        return about | {"properties": {"datetime": f"{day}T03:00:00Z"}, "assets": {"data": asset}}

    search = tmp_path / "search.json"
    search.write_text(
        json.dumps({"type": "FeatureCollection", "features": [item("b", "2021-05-01"), item("a", "2021-02-01")]})
    )
    layers = opened({"dates": str(search)}).series[0].layers
    assert [(layer.image.name, layer.image.date) for layer in layers] == [("a", "2021-02-01"), ("b", "2021-05-01")]
    with pytest.raises(InputError, match=r"is a search with 2 items\. Give it as `dates`"):
        opened(str(search))


def test_band_names_name_a_stacks_bands(tmp_path):
    path = str(write_raster(tmp_path / "a.tif", IMAGE[:3]))
    assert opened({"path": path, "band_names": ["Red", "NIR", "x"]}).band_names == ("red", "nir", "x")
    with pytest.raises(InputError, match=r"has 3 band\(s\), but `band_names` lists 2"):
        opened({"path": path, "band_names": ["red", "nir"]})


def test_init_writes_a_config_of_dates_that_info_describes(tmp_path):
    config = tmp_path / "run.yaml"
    config.write_text(cli("init", write_cube(tmp_path / "cube.nc")).stdout)
    described = cli("info", config).stdout
    assert "dates:" in config.read_text() and "2020-03-09  optical  100%" in described
