import naive
import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from skimage import measure, segmentation
from synthetic import SAMPLE, image_of, patches

import rsseg
from rsseg.granules import slic, tiles
from rsseg.granules.parameters import Granulation
from rsseg.granules.scaling import Scaling
from rsseg.scenes.scene import Pixels


@pytest.fixture(scope="module")
def raleigh():
    with rasterio.open(SAMPLE / "image.tif") as image:
        return image.read()[:, 60:360, 70:406].astype("float32")


def explained_variance(image, labels):
    flat, sizes = labels.ravel(), np.maximum(np.bincount(labels.ravel()), 1)
    return np.mean([(np.bincount(flat, (b - b.mean()).ravel()) ** 2 / sizes).sum() / b.size / b.var() for b in image])


def edge_share(labels):
    return (labels[1:] != labels[:-1]).mean() + (labels[:, 1:] != labels[:, :-1]).mean()


def test_sweeps_match_plain_slic():
    rng = np.random.default_rng(0)
    image, valid = image_of(patches((18, 48), 4, smoothness=3)), rng.random((18, 48)) > 0.1
    scaling = Scaling.of(image[:, valid].astype(float), Granulation())
    guide = np.tensordot(scaling.projection, image - scaling.centre[:, None, None], 1)
    expected = naive.slic(np.round(guide * slic.GUIDE_UNIT) / slic.GUIDE_UNIT, valid, 3, 0.4, Granulation().sweeps)
    rows, columns = np.divmod(slic.superpixels(Pixels(image, valid), scaling, Granulation(3, 0.4)).labels, 16 + 2)
    assert (np.where(valid, (rows - 1) * 16 + columns - 1, -1) == expected).mean() > 0.998


@pytest.mark.parametrize("size", [16, 36, 100])
def test_explains_as_much_as_scikit_image_at_the_same_count_and_compactness(raleigh, size):
    standard = (raleigh - raleigh.mean((1, 2), keepdims=True)) / raleigh.std((1, 2), keepdims=True)
    ours = rsseg.slic(raleigh, size, compactness=0.7)
    # Its default merges small pieces away, which would leave it with fewer superpixels than ours.
    options = {"n_segments": ours.max(), "min_size_factor": 0.3, "channel_axis": 0, "convert2lab": False}
    candidates = [segmentation.slic(standard, compactness=c, **options) for c in (0.08, 0.11, 0.15, 0.2)]
    theirs = min(candidates, key=lambda labels: abs(edge_share(labels) - edge_share(ours)))
    assert ours.max() == pytest.approx(theirs.max(), rel=0.07)
    assert edge_share(ours) == pytest.approx(edge_share(theirs), rel=0.1)
    assert explained_variance(raleigh, ours) >= explained_variance(raleigh, theirs)


@given(
    shape=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    size=st.sampled_from([1, 4, 9, 25, 100]),
    masked=st.sampled_from([0, 0.1, 0.6]),
    compactness=st.sampled_from([0.05, 0.5]),
)
def test_labels_are_connected_numbered_without_gaps_and_cover_the_mask(shape, size, masked, compactness):
    rng = np.random.default_rng(shape)
    mask = rng.random(shape) >= masked
    labels = rsseg.slic(rng.random((3, *shape), "float32"), size, mask, compactness=compactness)
    np.testing.assert_array_equal(labels > 0, mask)
    assert measure.label(labels, connectivity=1).max() == labels.max() == len(np.unique(labels[mask]))


def test_tiles_give_exactly_the_whole_scene_s_superpixels(raleigh, monkeypatch):
    mask = patches(raleigh.shape[1:], 5, smoothness=3) > 1
    whole = rsseg.slic(raleigh, 16, mask, workers=1)
    monkeypatch.setattr(tiles, "_TILE_CELLS", (24, 24))
    np.testing.assert_array_equal(rsseg.slic(raleigh, 16, mask, workers=3), whole)


def test_units_one_saturated_pixel_and_masked_values_change_nothing_else(raleigh):
    mask = patches(raleigh.shape[1:], 5) > 1
    plain, odd = rsseg.slic(raleigh, 25, mask), np.where(mask, raleigh / 1e4, np.float32(1e30))
    np.testing.assert_array_equal(rsseg.slic(np.where(mask, raleigh, np.nan), 25), plain)
    odd[:, *np.argwhere(mask)[500]] = 6.5535
    changed = rsseg.slic(odd, 25, mask)
    assert ((changed[:, 1:] != changed[:, :-1]) == (plain[:, 1:] != plain[:, :-1])).mean() > 0.97


def test_an_edge_in_one_band_of_many_is_followed():
    image = np.random.default_rng(0).normal(0, 1, (8, 90, 90)).astype("float32")
    side = np.add(*np.indices((90, 90))) > 86
    image[6] += 12 * side
    labels = rsseg.slic(image, 36, compactness=0.5)
    share = np.bincount(labels.ravel(), side.ravel())[labels] / np.bincount(labels.ravel())[labels]
    assert ((share > 0.5) != side).mean() < 0.012  # a chessboard gets 0.024
