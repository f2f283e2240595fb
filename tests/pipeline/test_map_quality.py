"""What a user needs of a map, on scenes hard enough for it to go wrong.

Each test depends on one feature, and its threshold lies about midway between the score with that feature and the score
without. Only `rsseg.run` and its files are used, on default settings, so any default method must pass.
"""

from itertools import combinations

import numpy as np
import pytest
import rasterio
from affine import Affine
from running import agreement, maps
from scipy import ndimage
from sklearn.cluster import KMeans
from synthetic import (
    BANDS,
    FARMLAND_SPECTRA,
    SAMPLE,
    UTM,
    farmland,
    read_band,
    realistic_image_of,
    smooth_noise,
    write_raster,
)

CLASSES = len(FARMLAND_SPECTRA)
WATER, FOREST, CROPS, PASTURE, TOWN = range(1, CLASSES + 1)
SEEDS = (0, 1, 2)
FAR_AWAY = 5000
"""In pixels: so far east that two scenes share no ground."""
RALEIGH = SAMPLE / "image.tif"


def by_band(*values):
    return np.array(values)[:, None, None]


def write_scene(path, image, east=0):
    """`east` is in pixels."""
    transform = UTM["transform"] * Affine.translation(east, 0)
    write_raster(path, image.astype("uint16"), BANDS, transform=transform, nodata=0)


def mean_over_seeds(score, folder):
    """One scene can go well or badly by luck."""
    return np.mean([score(folder / str(seed), seed) for seed in SEEDS])


def applied(folder, name):
    """The map of a scene under the model that was last fitted in `folder`."""
    (mapped,) = maps(folder, name, classes=None, output="applied", model=folder / "out/model.rsseg")
    return mapped


def patch_count(classes):
    return sum(ndimage.label(classes == value)[1] for value in np.unique(classes))


def kmeans_with_majority_filter(image, classes):
    """The usual unsupervised map: k-means on standardised pixels, then the commonest class within 5 x 5."""
    pixels = image.reshape(len(image), -1).T.astype(float)
    pixels = (pixels - pixels.mean(0)) / pixels.std(0)
    kmeans = KMeans(classes, n_init=10, random_state=0).fit(pixels[::11])
    clusters = kmeans.predict(pixels).reshape(image.shape[1:])
    votes = [ndimage.uniform_filter((clusters == cluster).astype(float), 5) for cluster in range(classes)]
    return np.argmax(votes, axis=0)


def test_the_default_clearly_beats_kmeans_with_a_majority_filter(tmp_path):
    def lead(folder, seed):
        truth, fields = farmland(seed=seed)
        image = realistic_image_of(truth, fields, seed, noise=0.12)
        write_scene(folder / "a.tif", image)
        baseline = kmeans_with_majority_filter(image, CLASSES)
        return agreement(maps(folder, classes=CLASSES), [truth]) - agreement([baseline], [truth])

    assert mean_over_seeds(lead, tmp_path) > 0.05


def test_the_named_methods_give_maps_of_their_own(tmp_path):
    """One method of each family, as published. Within a family, maps of a single scene may rightly be the same."""
    methods = ["fcm", "iit2fcm", "smkcfcm", "kmeans", "gmm", "density-peaks"]
    write_scene(tmp_path / "a.tif", realistic_image_of(*farmland(), noise=0.12))
    mapped = {
        name: maps(tmp_path, classes=CLASSES, output=name, clustering={"method": name, "context": False})
        for name in methods
    }
    alike = {pair: agreement(mapped[pair[0]], mapped[pair[1]]) for pair in combinations(methods, 2)}
    assert max(alike.values()) < 0.98, alike


def test_noise_does_not_break_fields_into_patches(tmp_path):
    """Needs smoothing."""

    def patches_for_each_true_one(folder, seed):
        truth, fields = farmland(seed=seed)
        write_scene(folder / "a.tif", realistic_image_of(truth, fields, seed, noise=0.14))
        (mapped,) = maps(folder, classes=CLASSES)
        assert agreement([mapped], [truth]) > 0.7, "few patches are no merit in a wrong map"
        return patch_count(mapped) / patch_count(truth)

    assert mean_over_seeds(patches_for_each_true_one, tmp_path) < 1.9


def test_covers_of_one_colour_are_told_apart_by_roughness(tmp_path):
    """Needs texture."""
    spectra = FARMLAND_SPECTRA | {"pasture": FARMLAND_SPECTRA["crops"]}
    roughness = np.where(np.arange(1, CLASSES + 1) == PASTURE, 0.2, 0.03)

    def accuracy(folder, seed):
        truth, fields = farmland(seed=seed)
        write_scene(folder / "a.tif", realistic_image_of(truth, fields, seed, spectra, roughness=roughness))
        return agreement(maps(folder, classes=CLASSES), [truth])

    assert mean_over_seeds(accuracy, tmp_path) > 0.84


def test_roads_one_pixel_wide_are_mapped(tmp_path):
    """Needs thin features. Samples fix the classes, or the roads' mixed pixels might rightly become one."""

    def share_of_road_found(folder, seed):
        truth, fields = farmland(seed=seed)
        rows, columns = np.indices(truth.shape)
        is_road = ((rows + columns) % 31 == 0) & (truth == FOREST)
        is_sample = (rows % 9 == 0) & (columns % 9 == 0) & ~ndimage.binary_dilation(is_road, iterations=2)
        samples = write_raster(folder / "samples.tif", truth * is_sample, nodata=0)
        truth[is_road] = TOWN
        write_scene(folder / "a.tif", realistic_image_of(truth, fields, seed, noise=0.03, blur=0.4))
        (mapped,) = maps(folder, classes=None, samples=samples)
        assert (mapped == truth).mean() > 0.9
        return (mapped[is_road] == TOWN).mean()

    assert mean_over_seeds(share_of_road_found, tmp_path) > 0.57


def test_a_saved_model_follows_classes_that_have_drifted_with_the_season(tmp_path):
    """Needs adaptation to the new scene: two classes move on their own, which no gain or offset can undo."""
    spectra = {name: np.array(spectrum) for name, spectrum in FARMLAND_SPECTRA.items()}
    drift = 0.45
    drier = spectra | {
        "crops": (1 - drift) * spectra["crops"] + drift * spectra["pasture"],
        "pasture": (1 - drift) * spectra["pasture"] + drift * spectra["town"],
    }

    def accuracy(folder, seed):
        write_scene(folder / "a.tif", realistic_image_of(*farmland(seed=seed), seed))
        maps(folder, classes=CLASSES)
        truth, fields = farmland(seed=seed + 10)
        write_scene(folder / "later.tif", realistic_image_of(truth, fields, seed + 10, drier), FAR_AWAY)
        return agreement([applied(folder, "later.tif")], [truth])

    assert mean_over_seeds(accuracy, tmp_path) > 0.83


def test_a_hazy_scene_of_other_ground_shares_the_legend(tmp_path):
    """Needs haze correction. The classes' shares differ, so matching the scenes' means would not do."""

    def accuracy(folder, seed):
        truth, fields = farmland(seed=seed)
        write_scene(folder / "a.tif", realistic_image_of(truth, fields, seed))
        other_truth, other_fields = farmland(seed=seed + 10, shares=(0.1, 0.28, 0.22, 0.28, 0.12))
        clear = realistic_image_of(other_truth, other_fields, seed + 10)
        write_scene(folder / "b.tif", 0.95 * clear + by_band(350, 280, 225, 165, 90, 60), FAR_AWAY)
        return agreement(maps(folder, "?.tif", CLASSES), [truth, other_truth])

    assert mean_over_seeds(accuracy, tmp_path) > 0.8


def test_overlapping_scenes_with_unlike_calibrations_share_the_legend(tmp_path):
    """Needs overlap fitting: gains that go up and down from band to band look nothing like haze."""
    west = np.s_[..., :200]
    east = np.s_[..., 140:]

    def accuracy(folder, seed):
        truth, fields = farmland((200, 340), seed)
        image = realistic_image_of(truth, fields, seed)
        write_scene(folder / "a.tif", image[west])
        write_scene(folder / "b.tif", image[east] * by_band(1.5, 0.7, 1.4, 0.65, 1.35, 0.75), east[-1].start)
        return agreement(maps(folder, "?.tif", CLASSES), [truth[west], truth[east]])

    assert mean_over_seeds(accuracy, tmp_path) > 0.84


def test_cloud_on_one_date_costs_the_other_no_class(tmp_path):
    """Needs passing cloud to be kept out of the fit, or it takes a class and two covers must share one."""
    cloud = by_band(3000, 3100, 3200, 4500, 3800, 3000)

    def accuracy_on_the_clear_date(folder, seed):
        truth, fields = farmland(seed=seed, shares=(0.1, 0.45, 0.3, 0.15))
        thickness = smooth_noise(np.random.default_rng(seed), truth.shape, 15)
        opacity = (3 * (thickness - np.quantile(thickness, 0.8))).clip(0, 1)
        ground = realistic_image_of(truth, fields, seed + 1)
        write_scene(folder / "a.tif", realistic_image_of(truth, fields, seed))
        write_scene(folder / "b.tif", (1 - opacity) * ground + opacity * cloud)
        clear, _ = maps(folder, "?.tif", 4)
        return agreement([clear], [truth])

    assert mean_over_seeds(accuracy_on_the_clear_date, tmp_path) > 0.83


@pytest.fixture(scope="module")
def raleigh(tmp_path_factory):
    """The file of a model of the sample scene, and its map."""
    folder = tmp_path_factory.mktemp("raleigh")
    (mapped,) = maps(folder, str(RALEIGH), 5)
    return folder / "out/model.rsseg", mapped


def test_the_map_of_raleigh_agrees_with_its_reference(raleigh):
    """The largest class alone would agree on 48%."""
    _, mapped = raleigh
    reference = read_band(SAMPLE / "reference.tif")
    is_known = (mapped > 0) & (reference > 0)
    assert agreement([mapped[is_known]], [reference[is_known]]) > 0.65


@pytest.mark.parametrize(
    ("gain", "offset", "east", "least"),
    [
        (0.92, by_band(22, 18, 15, 10, 6, 4), FAR_AWAY, 0.65),
        (by_band(1.5, 0.7, 1.4, 0.65, 1.35, 0.75), 0, 0, 0.93),
    ],
    ids=["haze, elsewhere", "another calibration, on the same ground"],
)
def test_a_saved_model_maps_an_altered_raleigh_alike(raleigh, tmp_path, gain, offset, east, least):
    """Needs haze correction, and overlap fitting."""
    model, mapped = raleigh
    with rasterio.open(RALEIGH) as source:
        altered = (source.read(masked=True) * gain + offset).astype("float32").filled(np.nan)
        transform = source.transform * Affine.translation(east, 0)
        write_raster(tmp_path / "a.tif", altered, BANDS, crs=source.crs, transform=transform)
    (again,) = maps(tmp_path, classes=None, model=model)
    assert (again == mapped)[mapped > 0].mean() > least
