"""A model carries its legend and its settings wherever it goes, and no run loses them unasked."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from golden import BAND_SITES, RALEIGH
from ruamel.yaml import YAML
from running import config, scene
from synthetic import read_band

import rsseg

LEGEND = [{"name": "Lake", "clusters": 1}, {"name": "Land", "clusters": [2, 3, 4]}]
CLUSTERS = [f"Cluster {value}" for value in (1, 2, 3, 4)]


def names(result):
    return [entry.name for entry in result.legend]


def names_in(model, folder):
    """Those that a copy of the file alone gives a later run."""
    (folder / "alone").mkdir()
    copy = shutil.copy(model, folder / "alone")
    return names(rsseg.run(config(folder, classes=None, output="later", model=copy)))


@pytest.fixture
def model(tmp_path):
    scene(tmp_path / "a.tif")
    return rsseg.run(config(tmp_path)).model


@pytest.mark.parametrize("output", ["out", "named"], ids=["in its own folder", "in another"])
def test_a_model_copied_alone_keeps_its_names(tmp_path, model, output):
    named = rsseg.run(config(tmp_path, output=output, model=model, legend=LEGEND))
    assert names_in(named.model, tmp_path) == ["Lake", "Land"]


def test_repeating_the_first_run_keeps_the_names_unless_it_overwrites(tmp_path, model):
    rsseg.run(config(tmp_path, model=model, legend=LEGEND))
    named = model.read_bytes()
    for _ in range(2):
        again = rsseg.run(config(tmp_path))
        assert names(again) == ["Lake", "Land"] and any("--overwrite" in note for note in again.notes)
    assert model.read_bytes() == named
    assert names(rsseg.run(config(tmp_path), overwrite=True)) == CLUSTERS == names_in(model, tmp_path)


def test_a_legend_in_the_fit_s_own_config_goes_when_it_is_removed(tmp_path, model):
    styled = rsseg.run(config(tmp_path, legend=[{"name": "Cluster 1", "color": "#000000"}]))
    assert styled.legend[0].color == "#000000" != rsseg.run(config(tmp_path)).legend[0].color


def test_the_user_s_own_model_in_the_output_folder_is_not_rewritten(tmp_path, model):
    (tmp_path / "mine").mkdir()
    own = Path(shutil.copy(model, tmp_path / "mine"))
    named = rsseg.run(config(tmp_path, output="mine", model=own, legend=LEGEND))
    assert own.read_bytes() == model.read_bytes()
    assert names_in(named.model, tmp_path) == ["Lake", "Land"]


def test_a_legend_beside_a_model_of_format_1_moves_into_the_new_model(tmp_path):
    shutil.copy(RALEIGH, tmp_path / "a.tif")
    applied = rsseg.run(
        config(tmp_path, classes=None, model=Path(__file__).parents[1] / "model/format1/named/model.rsseg")
    )
    assert names_in(applied.model, tmp_path) == names(applied) == ["Plants", "Cluster 4", "Cluster 5", "Lake"]


def test_the_resolved_config_of_an_applied_model_names_its_method_and_runs(tmp_path):
    scene(tmp_path / "a.tif")
    settings = {"clustering": {"method": "civfcm1", "seed": 3}, "features": {"indices": "ndvi"}, "sites": BAND_SITES}
    model = rsseg.run(config(tmp_path, **settings)).model
    applied = rsseg.run(config(tmp_path, classes=None, output="applied", model=model, legend=LEGEND))
    resolved = YAML(typ="safe").load(tmp_path / "applied/config.yaml")
    assert resolved["clustering"] | settings["clustering"] | {"classes": 4} == resolved["clustering"]
    assert (resolved["features"]["indices"], resolved["sites"]) == (["ndvi"], BAND_SITES | {"couple_dates": True})

    (tmp_path / "again").mkdir()
    again = rsseg.run(shutil.copy(tmp_path / "applied/config.yaml", tmp_path / "again"))
    np.testing.assert_array_equal(read_band(again.maps["a"]), read_band(applied.maps["a"]))
