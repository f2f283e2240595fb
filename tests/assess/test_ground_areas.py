import pickle

import numpy as np
import pyproj
import pytest
from affine import Affine
from rasterio.crs import CRS

from rsseg.assess.pixel_area import pixel_areas
from rsseg.core.grid import Box, Grid


def grid_of(crs, transform, shape=(300, 400)):
    return Grid(*shape, transform, CRS.from_user_input(crs))


def geodesic_m2(grid, row, column):
    corners = grid.transform * (column + np.array([0, 1, 1, 0]), row + np.array([0, 0, 1, 1]))
    lon, lat = pyproj.Transformer.from_crs(grid.crs.to_wkt(), 4326, always_xy=True).transform(*corners)
    return abs(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(lon, lat)[0])


GRIDS = {
    "utm": grid_of(32648, Affine(300, 0, 700_000, 0, -300, 2_300_000)),
    "degrees": grid_of(4326, Affine(0.01, 0, 10, 0, -0.01, 62)),
    "web mercator": grid_of(3857, Affine(500, 0, 0, 0, -500, 9_000_000)),
    "feet": grid_of(2264, Affine(100, 0, 2_000_000, 0, -100, 750_000)),
    "rotated": grid_of(3857, Affine.translation(0, 8e6) * Affine.rotation(30) * Affine.scale(50, -50)),
    "south-up": grid_of(4326, Affine(0.01, 0, 10, 0, 0.01, -50)),
    "antimeridian in degrees": grid_of(4326, Affine(0.01, 0, 178, 0, -0.01, -16)),
    "antimeridian in utm": grid_of(32760, Affine(300, 0, 780_000, 0, -300, 8_200_000)),
    "over the pole": grid_of(3031, Affine(1000, 0, -200_000, 0, -1000, 150_000)),
}


@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
def test_pixel_areas_are_geodesic_areas(grid):
    areas = np.broadcast_to(pickle.loads(pickle.dumps(pixel_areas(grid))).of(grid.box), grid.box.shape)
    for row, column in [(0, 0), (150, 200), (299, 399), (17, 390)]:
        assert areas[row, column] == pytest.approx(geodesic_m2(grid, row, column), rel=1e-4)
    assert pixel_areas(grid).mean_m2 == pytest.approx(areas.mean())


@pytest.mark.parametrize("degrees", [0.05, 1, 10])
def test_a_world_grid_covers_the_ellipsoid(degrees):
    grid = grid_of(4326, Affine(degrees, 0, -180, 0, -degrees, 90), (round(180 / degrees), round(360 / degrees)))
    assert pixel_areas(grid).mean_m2 * grid.height * grid.width == pytest.approx(510.0656e12, rel=1e-6)


def test_corners_off_the_earth_do_not_spoil_a_world_map():
    grid = grid_of("ESRI:54009", Affine(1e5, 0, -18e6, 0, -1e5, 9e6), (180, 360))
    assert pixel_areas(grid).of(grid.box) == pytest.approx(1e10, rel=0.02)


def test_a_pixel_has_one_area_whichever_box_it_is_read_in():
    grid, box = GRIDS["rotated"], Box(31, 57, 190, 333)
    areas = pixel_areas(grid)
    assert np.array_equal(areas.of(box), areas.of(grid.box)[box.within(grid.box)])


def test_a_local_grid_in_feet_is_flat():
    grid = grid_of('LOCAL_CS["site",UNIT["foot",0.3048]]', Affine(10, 0, 0, 0, -10, 0))
    assert pixel_areas(grid).mean_m2 == pytest.approx(3.048**2)


def test_no_crs_gives_no_areas():
    assert pixel_areas(Grid(10, 10, Affine(30, 0, 0, 0, -30, 0))) is None
