"""The views of granules and of single pixels, against plain NumPy."""

import numpy as np
import pytest
from scipy import ndimage
from synthetic import farmland, realistic_image_of, write_raster

from rsseg.config.load import load_config
from rsseg.core.grid import Box
from rsseg.core.workers import Workers
from rsseg.features.blur import blur_reach, blurred
from rsseg.features.pixels import PixelSpectra
from rsseg.granules.measure import cells_of
from rsseg.pipeline.mapper import Mapper
from rsseg.pipeline.plan import Plan
from rsseg.pipeline.progress import Progress
from rsseg.sources.discover import find_sources


@pytest.mark.parametrize("sigma", [1, 4])
@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (21, 16), (30, 24)])
def test_a_blur_is_the_gaussian_mean_of_the_cells_with_granules(shape, sigma):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2, *shape)).astype("float32")
    has_granule = rng.random(shape) < 0.8

    def filtered(planes):
        return ndimage.gaussian_filter(planes, sigma, mode="constant", radius=blur_reach(sigma), axes=(-2, -1))

    expected = filtered(values * has_granule)[:, has_granule] / filtered(has_granule * 1.0)[has_granule]
    found = blurred(values.reshape(2, -1), has_granule, sigma)[:, has_granule.ravel()]
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    """With samples, so that it has every view; and with a hole."""
    folder = tmp_path_factory.mktemp("views")
    truth, fields = farmland()
    image = realistic_image_of(truth, fields)
    image[:, 50:61, 70:90] = 0
    write_raster(folder / "a.tif", image, nodata=0)
    samples = write_raster(folder / "samples.tif", truth, nodata=0)
    config = load_config({"inputs": folder / "a.tif", "output": folder / "out", "samples": samples})
    mapper = Mapper(Plan.of(config), folder, Workers(), Progress())
    batch, _ = mapper.plan_granules(mapper.survey(mapper.open(find_sources(config), config)))
    return mapper.training_set(mapper.granulate(batch))


def test_a_window_with_its_halo_has_the_features_of_the_whole_scene(training):
    space = training.feature_space
    store = training.scenes[0].granulated.store
    cells = store.tiling.cells
    part = Box(12, 15, 25, 30)
    window = part.grown(space.reach)
    whole, alone = (space.features(table).values for table in store.windows([cells, window]))
    assert set(space.views[0].by_name) == {"spectrum", "texture", "near", "object", "context", "composition"}
    expected = whole.reshape(-1, *cells.shape)[:, *part.within(cells)]
    np.testing.assert_allclose(alone.reshape(-1, *window.shape)[:, *part.within(window)], expected, atol=1e-5)


def test_a_pixel_has_its_own_spectrum_that_of_its_valid_neighbours_and_its_granule_s_other_views(training):
    space = training.feature_space
    (views,) = space.views
    granulated, gain_offset = training.scenes[0]
    store = granulated.store
    tiling = store.tiling
    box = tiling.frame_of(tiling.cells)
    values, valid = tiling.scene.read(box)
    features = space.features(*store.windows([tiling.cells])).values
    units = cells_of(store.pixels(tiling.cells)[0], tiling.cell_size, tiling.cells, tiling.cells)
    places = np.flatnonzero(valid)
    hosts = units.take(places) - 1

    pixels = PixelSpectra.read(tiling.scene, box, gain_offset, space, thin_places=places[:1])
    found = pixels.points(places, features, hosts).values

    spectra = space.spectra(values.reshape(len(values), -1).astype("float32")).reshape(-1, *valid.shape) * valid
    sums = ndimage.uniform_filter(np.array([*spectra, valid]), (1, 3, 3), mode="constant")[:, valid]
    expected = features[:, hosts]
    expected[views.spectrum] = spectra[:, valid]
    expected[views.rows_of("near")] = sums[:-1] / sums[-1]
    for name in ("near", "object", "context"):
        expected[views.rows_of(name), 0] = expected[views.spectrum, 0]
    np.testing.assert_allclose(found, expected, atol=1e-4)

    limits = np.random.default_rng(0).random(features.shape[1]).astype("float32")
    is_far = np.linalg.norm(spectra[:, valid] - features[views.spectrum][:, hosts], axis=0) > limits[hosts]
    np.testing.assert_array_equal(pixels.standing_out(units, features, limits), np.union1d(places[is_far], places[:1]))
