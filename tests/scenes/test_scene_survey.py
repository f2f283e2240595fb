import dask.array
import numpy as np
import pytest
import xarray
from scene_inputs import noise, scene_of, whole
from synthetic import write_raster

from rsseg.core.grid import Box
from rsseg.errors import InputError
from rsseg.scenes import sampling
from rsseg.scenes.array import ArrayScene
from rsseg.scenes.survey import MAX_SAMPLE, survey


class Positions:
    """A large lazy image whose bands are each pixel's row and column from 1, and 0 outside `data`."""

    ndim, dtype = 3, np.dtype("uint16")

    def __init__(self, side, data):
        self.shape, self.data, self.pixels_read = (2, side, side), data, 0

    def __getitem__(self, key):
        box = Box(key[1].start, key[2].start, key[1].stop, key[2].stop)
        values, part = np.zeros((2, *box.shape), self.dtype), box.clipped(self.data)
        if not part.is_empty:
            values[:, *part.within(box)] = np.mgrid[part.top : part.bottom, part.left : part.right] + 1
        self.pixels_read += values[0].size
        return values


def test_a_large_scene_is_sampled_evenly_and_cheaply():
    image = Positions(10_000, Box(0, 0, 10_000, 7_500))
    found = survey(ArrayScene.of(image, nodata=0))
    assert found.values.shape == (2, MAX_SAMPLE)
    assert found.values.mean(1) == pytest.approx([5000, 3750], rel=0.1)
    assert (found.valid_share, found.is_exact, found.cloud_share) == (pytest.approx(0.75, abs=0.06), False, None)
    assert image.pixels_read < 0.03 * 10_000**2


@pytest.mark.parametrize("data", [Box(3000, 100, 3400, 500), Box(17, 3990, 19, 3993)])
def test_the_data_in_a_nearly_empty_scene_is_found(data):
    found = survey(ArrayScene.of(Positions(4000, data), nodata=0))
    assert found.values.min(1).tolist() == [data.top + 1, data.left + 1]
    assert found.valid_share == pytest.approx(np.prod(data.shape) / 4000**2, rel=0.3)


@pytest.mark.parametrize("shape", [(1, 1), (5000, 3000), (3, 2_000_000), (900_000, 7)])
def test_the_rounds_cover_every_pixel_once(shape):
    cells = [cell for cells in sampling.rounds(Box(0, 0, *shape)) for cell in cells]
    assert sorted(cells) == Box(0, 0, *shape).tiles(sampling.PATCH_ROWS, sampling.PATCH_COLUMNS)


def test_layout_and_masked_values_do_not_matter(tmp_path):
    image = noise(2, 300, 700)
    image[0, :50] = 0
    other = image.copy()
    other[1, :50] = 9999
    tiled = survey(scene_of(write_raster(tmp_path / "a.tif", image, nodata=0, tiled=True)))
    striped = survey(scene_of(write_raster(tmp_path / "b.dat", other, nodata=0, driver="ENVI")))
    assert np.array_equal(tiled.values, striped.values)
    assert np.array_equal(tiled.values, survey(ArrayScene.of(image, nodata=0)).values)
    assert (tiled.valid_share, tiled.is_exact) == (250 / 300, True)


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "no valid pixel"), (7.0, r"constant.*\(7, 7\)")])
def test_scenes_without_classes(value, cause):
    with pytest.raises(InputError, match=cause):
        survey(ArrayScene.of(np.full((2, 9, 9), value)))


def test_one_constant_band_among_200_is_no_refusal():
    image = noise(200, 9, 9)
    image[3] = 7
    assert survey(ArrayScene.of(image)).values.shape == (200, 81)


@pytest.mark.parametrize(
    "wrap",
    [
        np.asarray,
        np.ma.masked_invalid,
        lambda a: a.astype(">f4"),
        lambda a: xarray.DataArray(dask.array.from_array(a, 7)),
    ],
)
def test_arrays_follow_the_rules_of_files(wrap):
    image = noise(3, 10, 12, dtype="float32")
    image[0, 0, 0], image[1, 1, 1], image[2, 2, 2] = np.nan, np.nan, -9999
    mask = np.arange(120).reshape(10, 12) < 119
    scene = ArrayScene.of(wrap(image), band_names=["B04", "B03", "B08"], bands=["nir", "red"], mask=mask)
    values, valid = whole(scene)
    assert np.argwhere(~valid).tolist() == [[0, 0], [2, 2], [9, 11]]
    assert np.array_equal(values[:, valid], image[[2, 0]][:, valid])
    assert "-9999" in scene.notes[0]


def test_a_masked_plane():
    assert whole(ArrayScene.of(np.ma.masked_less(np.arange(12).reshape(3, 4), 5))).valid.sum() == 7


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [(np.ones(5), {}, "shape"), (np.ones((2, 3, 3)), {"band_names": ["red"]}, "1 band names"),
     (np.ones((3, 3)), {"mask": np.ones((2, 2))}, "mask"), (np.ones((2000, 2, 3)), {}, "first axis")],
)  # fmt: skip
def test_arrays_that_are_no_image(array, options, message):
    with pytest.raises(InputError, match=message):
        ArrayScene.of(array, **options)
