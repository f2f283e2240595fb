"""Models that a released rsseg wrote keep their classes, names and maps."""

from pathlib import Path

import golden
import numpy as np
import pytest

FORMAT_1 = Path(__file__).parent / "format1"


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return [golden.RALEIGH, *golden.later_scenes(tmp_path_factory.mktemp("later"))]


@pytest.mark.parametrize("kind", golden.KINDS)
def test_a_model_of_format_1_gives_its_golden_rasters(tmp_path, scenes, kind):
    image, overlapping, elsewhere = scenes
    found = {}
    # Dates of one place would be mapped together, on granules that they share.
    for number, batch in enumerate(([image, elsewhere], [overlapping])):
        model = FORMAT_1 / kind / "model.rsseg"
        found |= golden.thinned_rasters(model, batch, tmp_path / str(number), **golden.regions_of(kind))
    expected = dict(np.load(FORMAT_1 / kind / "golden.npz"))
    np.testing.assert_array_equal(found.pop("legend"), expected.pop("legend"))
    assert found.keys() == expected.keys()
    if kind == "samples":
        # Samples no longer favour their class on the ground around them, which moves their own scene's memberships.
        assert (found.pop("image landcover") == expected["image landcover"]).mean() > 0.97
        del found["image memberships"], found["image uncertainty"]
    for name, raster in found.items():
        # Another processor may round a membership the other way, or break a tie otherwise.
        # An overlapping scene's gain rests on the ground that is found unchanged, which 0.1.0 chose otherwise.
        allowance = 0 if name.endswith("landcover") else 5 if name.startswith("overlapping") else 1
        assert (np.abs(raster - expected[name].astype(int)) > allowance).mean() < 0.002, name
