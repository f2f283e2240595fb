import numpy as np
import pytest
import rasterio
from scene_inputs import noise, scene_of, whole
from synthetic import BANDS, write_raster

from rsseg.errors import InputError
from rsseg.scenes.array import ArrayScene
from rsseg.scenes.bands import band_for_role, band_index, match_bands, shared_band_names


def named(names, name="scene"):
    count = names if isinstance(names, int) else len(names)
    return ArrayScene.of(noise(count, 4, 4), band_names=None if isinstance(names, int) else names, name=name)


@pytest.mark.parametrize(
    ("file_name", "labels", "names"),
    [
        ("a", ["Blue", "Near Infrared", "SWIR_1", "swir22"], ["blue", "nir", "swir1", "swir2"]),
        ("a", ["B02", "B03", "B04", "B08"], ["blue", "green", "red", "nir"]),
        ("a", ["B5", "B8A", "B11"], ["rededge1", "nir08", "swir1"]),
        ("a", ["SR_B4", "SR_B5", "SR_B6"], ["red", "nir", "swir1"]),
        ("LT05_L2SP_127045_20090101_stack", ["SR_B3", "SR_B4"], ["red", "nir"]),
        ("a", ["SR_B3", "SR_B4"], ["SR_B3", "SR_B4"]),
        ("a", [f"B{n}" for n in range(1, 14)], [f"B{n}" for n in range(1, 14)]),
        ("LC08_L2SP_127045_20200101_stack", ["Band 1", "Layer_2"], ["band1", "band2"]),
        ("a", ["red", "Red", "độ cao"], ["red", "red_2", "độ cao"]),
        ("a", ["red", "nir", "QA60", "SCL"], ["red", "nir"]),
    ],
)
def test_common_names_only_where_they_are_certain(tmp_path, file_name, labels, names):
    path = write_raster(tmp_path / f"{file_name}.tif", noise(len(labels), 4, 4), labels)
    assert list(scene_of(path).band_names) == names


def test_names_from_colours_and_wavelengths(tmp_path):
    assert scene_of(write_raster(tmp_path / "a.tif", noise(3, 4, 4, dtype="uint8"))).band_names == (
        "red",
        "green",
        "blue",
    )
    path = write_raster(tmp_path / "cube.dat", noise(3, 4, 4), driver="ENVI")
    with path.with_suffix(".hdr").open("a") as header:
        header.write("wavelength units = Micrometers\nwavelength = {0.48, 0.655, 0.85}\n")
    assert scene_of(path, bands=["nir", "red"]).band_names == ("850nm", "655nm")


def test_choice_by_name_alias_and_number(tmp_path):
    image = noise(4, 4, 4)
    path = write_raster(tmp_path / "a.tif", image, ["B02", "B03", "B04", "B08"])
    with rasterio.open(path, "r+") as raster:
        raster.scales, raster.offsets = (1, 2, 3, 4), (5, 6, 7, 8)
    scene = scene_of(path, bands=["NIR", "b4", 1])
    assert np.array_equal(whole(scene).values, image[[3, 2, 0]])
    assert [(band.scale, band.offset) for band in scene.bands] == [(4, 8), (3, 7), (1, 5)]
    assert [band_index(scene, choice) for choice in (1, "B02", "red", "3")] == [0, 2, 1, 2]


@pytest.mark.parametrize(
    ("choice", "message"), [(["gren"], "Did you mean green"), ([7], "from 1 to 6"), (["red", 3], "red twice")]
)
def test_bad_choices(tmp_path, choice, message):
    with pytest.raises(InputError, match=message):
        scene_of(write_raster(tmp_path / "a.tif", noise(6, 4, 4), BANDS), bands=choice)


def test_roles():
    assert band_for_role(["Red", "nir08"], "nir") == 1
    assert band_for_role(["nir08", "nir"], "nir") == 1
    assert band_for_role(["630nm", "660.5nm", "0.86um", "1650 nm"], "red") == 1
    assert band_for_role(["630nm", "660.5nm", "0.86um", "1650 nm"], "nir") == 2
    assert band_for_role(["band1", "B4", "900nm"], "red") is None


def test_another_order_is_matched_by_name():
    scene = named(["nir", "blue", "red"])
    matched = match_bands(scene, ["red", "nir"], "first.tif")
    assert matched.band_names == ("red", "nir")
    assert np.array_equal(whole(matched).values, whole(scene).values[[2, 0]])


def test_unnamed_bands_match_by_position():
    assert match_bands(named(2), ["band3", "band4"], "the model").band_names == ("band1", "band2")
    assert match_bands(named(6), ["band3", "band4"], "the model").band_names == ("band3", "band4")


@pytest.mark.parametrize(
    ("own", "wanted"), [(2, ["red", "nir"]), (["red", "blue"], ["red", "nir"]), (3, ["band1", "band2"])]
)
def test_unmatched_bands_are_refused_naming_both(own, wanted):
    with pytest.raises(InputError, match=f"odd.tif has the bands .* but first.tif has {', '.join(wanted)}"):
        match_bands(named(own, "odd.tif"), wanted, "first.tif")


@pytest.mark.parametrize(
    ("batch", "shared"),
    [
        ([("coastal", *BANDS), ("coastal", *BANDS), BANDS], BANDS),
        ([BANDS[:3], BANDS, BANDS[::-1]], BANDS),
        ([BANDS[:3], BANDS], BANDS),
        ([BANDS, BANDS[:4], BANDS[:4]], BANDS[:4]),
        ([9, 2, 2], ("band1", "band2")),
    ],
)
def test_the_majority_decides_a_batchs_bands(batch, shared):
    assert shared_band_names([named(names) for names in batch]) == shared
