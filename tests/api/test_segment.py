import numpy as np
import pytest
import rasterio
import rioxarray
import xarray as xr
from matplotlib.figure import Figure
from running import maps
from synthetic import BANDS, SAMPLE, image_of, patches

import rsseg

PATH = SAMPLE / "image.tif"


@pytest.mark.parametrize(
    "opening", [{}, {"masked": True}, {"chunks": {"x": 100, "y": 77}}], ids=["numpy", "nan", "dask"]
)
def test_it_gives_the_command_line_s_map_and_keeps_its_place(tmp_path, opening):
    settings = {"sites": {"by": "regions", "grid": [1, 2]}, "features": {"indices": ["ndvi"]}}
    (expected,) = maps(tmp_path, str(PATH), 5, clustering={"seed": 3}, **settings)
    with rioxarray.open_rasterio(PATH, **opening) as image:
        result = rsseg.segment(image, 5, seed=3, **settings)
    np.testing.assert_array_equal(result.landcover, expected)
    np.testing.assert_array_equal(result.membership.idxmax("class").fillna(0), expected)
    np.testing.assert_allclose(result.membership.sum("class"), expected > 0, atol=1e-5)
    result.landcover.rio.to_raster(tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as written, rasterio.open(PATH) as source:
        assert (written.crs, written.nodata) == (source.crs, 0) and written.transform.almost_equals(source.transform)
    assert result.landcover.plot(ax=Figure().subplots()).get_array().shape == expected.shape


def test_bands_last_with_names_a_mask_and_no_coordinates():
    truth = patches((90, 100), 4)
    image = xr.DataArray(image_of(truth).transpose(1, 2, 0), {"band": list(BANDS)}, ("y", "x", "band"))
    mask = np.tri(90, 100, 40, bool)
    result = rsseg.segment(image, 4, mask=mask, bands=["green", "red", "nir", "swir1"])
    assert (result.landcover.values == truth * mask).mean() > 0.97
    assert result.landcover.dims == ("y", "x")


def test_a_misspelt_setting_and_an_unknown_axis_are_refused():
    image = xr.DataArray(np.ones((2, 3, 9, 9)), dims=("depth", "band", "y", "x"))
    with pytest.raises(rsseg.ConfigError, match="sed"):
        rsseg.segment(image[0], sed=1)
    with pytest.raises(rsseg.InputError, match="depth"):
        rsseg.segment(image)


def test_samples_find_their_pixels_in_a_thinned_and_flipped_image():
    samples = SAMPLE.parent / "configs/samples.csv"
    with rioxarray.open_rasterio(PATH) as image:
        whole, other = (rsseg.segment(one, samples=samples).landcover for one in (image, image[:, ::-2, ::2]))
    assert (whole == other).mean() > 0.85
