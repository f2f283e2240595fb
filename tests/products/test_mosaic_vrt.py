import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
from affine import Affine
from array_painter import LEGEND, ArrayPainter, mapped
from rasterio.crs import CRS
from rasterio.warp import transform

from rsseg.core.grid import Grid
from rsseg.errors import InputError
from rsseg.products.mosaic import write_mosaic


def grid_at(x, y, epsg=32648, step=30, up=-1):
    return Grid(20, 20, Affine(step, 0, x, 0, up * step, y), CRS.from_epsg(epsg))


def mosaic_of(tmp_path, grids):
    """Map n is of class n with a nodata first column. The folder is moved before it is read."""
    maps = []
    for value, grid in enumerate(grids, 1):
        classes = np.full((20, 20), value, "uint8")
        classes[:, 0] = 0
        maps.append(mapped(tmp_path / "out" / f"Hà <&> {value}", ArrayPainter.of(classes), grid=grid) / "landcover.tif")
    write_mosaic(tmp_path / "staged" / "mosaic.vrt", maps, LEGEND, tmp_path / "out")
    shutil.copytree(tmp_path / "staged", tmp_path / "out", dirs_exist_ok=True)
    return (tmp_path / "out").rename(tmp_path / "moved") / "mosaic.vrt"


def test_neighbours_join_and_nodata_covers_nothing(tmp_path):
    path = mosaic_of(tmp_path, [grid_at(500_450, 2_300_150), grid_at(500_000, 2_300_000)])
    expected = np.zeros((25, 35))
    expected[5:, 1:20] = 2
    expected[:20, 16:] = 1
    with rasterio.open(path) as raster:
        assert (raster.read(1) == expected).all()
        assert (raster.transform.c, raster.transform.f, raster.nodata) == (500_000, 2_300_150, 0)
        assert raster.colormap(1)[2] == (0x1B, 0x78, 0x37, 255)
    names = [entry.name for entry in LEGEND]
    assert [category.text for category in ElementTree.parse(path).iter("Category")][1:] == names
    assert [entry.get("label") for entry in ElementTree.parse(path.with_suffix(".qml")).iter("paletteEntry")] == names


@pytest.mark.parametrize(
    ("other", "epsg"),
    [
        (grid_at(813_000, 2_303_007, step=10), 32648),
        (grid_at(813_000, 2_303_000, up=1), 32648),
        (grid_at(190_000, 2_303_000, 32649), 32648),
        (grid_at(108.01, 20.8, 4326, step=0.001), 32648),
        (grid_at(700_000, 3_960_000, 32617), 4326),
    ],
    ids=["finer", "south-up", "next-zone", "degrees", "far-away"],
)
def test_other_grids_land_in_their_places(tmp_path, other, epsg):
    grids = [grid_at(810_000, 2_300_000), other]
    with rasterio.open(mosaic_of(tmp_path, grids)) as raster:
        assert raster.crs.to_epsg() == epsg
        for value, grid in enumerate(grids, 1):
            x, y = rasterio.transform.xy(grid.transform, [2, 17], [4, 17])
            assert (
                np.ravel(list(raster.sample(zip(*transform(grid.crs, raster.crs, x, y), strict=True)))).tolist()
                == [value] * 2
            )


def test_a_map_without_a_crs_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"2.landcover\.tif has no CRS"):
        mosaic_of(tmp_path, [grid_at(0, 0), Grid(20, 20)])
    assert not (tmp_path / "staged" / "mosaic.vrt").exists()
