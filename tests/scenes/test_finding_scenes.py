from pathlib import Path

import pytest
from scene_inputs import config_for, noise
from synthetic import write_raster

from rsseg.errors import ConfigError, InputError
from rsseg.pipeline.inspect import descriptions
from rsseg.sources.discover import find_sources


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "survey [2020]").mkdir()
    monkeypatch.chdir(tmp_path / "survey [2020]")


def names(files, inputs, **settings):
    for file in map(Path, files.split()):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    config = config_for(inputs, **settings)
    return [source.name for source in find_sources(config, skip=config.non_inputs)]


@pytest.mark.parametrize("inputs", ["in/*", "in", ["in/a.tif", "in/*.jp2", "in/a*"]])
def test_sidecars_and_repeats_are_no_scenes(inputs):
    assert names("in/b.jp2 in/a.tif in/a.tif.aux.xml in/a.tfw in/._a.tif in/notes.txt", inputs) == ["a", "b"]


@pytest.mark.parametrize("output", ["out", "."])
def test_own_results_masks_and_references_are_no_inputs(output):
    files = f"a.tif m.tif truth.tif {output}/a/landcover.tif {output}/.cache/x.tif store/y.tif old/a/granules.tif"
    settings = {"output": output, "reference": "truth.tif", "compute": {"cache": "store"}}
    assert names(f"{files} old/a/areas.csv", {"path": "**/*.tif", "mask": "m.tif"}, **settings) == ["a"]


def test_equal_stems_take_their_folders_names():
    files = "2019/raw/s.tif 2020/raw/S.tif x/t.tif x/t.jp2 x/u.tif"
    assert names(files, files.split()) == ["2019_s", "2020_S", "t", "t_2", "u"]


def test_given_names_win_and_prefix_a_glob():
    inputs = ["a.tif", {"path": "b.tif", "name": "a"}, {"path": "[cd].tif", "name": "wet"}]
    assert names("a.tif b.tif c.tif d.tif", inputs) == ["a_2", "a", "wet_c", "wet_d"]


@pytest.mark.parametrize(
    ("given", "name"),
    [("../../etc", "_.._etc"), ("<script>", "_script_"), ("Hà Nội", "Hà Nội"), ("summary.csv", "_summary.csv"),
     (".cache", "cache"), ("..", "scene"), ("ộ" * 200, "ộ" * 50)],
)  # fmt: skip
def test_names_are_safe_as_folders(given, name):
    assert names("a.tif", {"path": "a.tif", "name": given}) == [name]


def test_tiles_named_like_bands_stay_scenes():
    assert names("tile_B1.tif tile_B2.tif", "*.tif") == ["tile_B1", "tile_B2"]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ("hanoi.tiff", r"hanoi\.tiff does not exist\. Did you mean hanoi\.tif\?"),
        ("*.jp2", r"Nothing matches .*\*\.jp2"),
        ("data\\x.tif", "Separate folders with /"),
        ({"path": "hanoi.tif", "mask": "clouds.tif"}, r"clouds\.tif does not exist"),
        ([{"path": "hanoi.tif", "name": "x"}, {"path": "b.tif", "name": "X"}], "both named X"),
        ("out/a/landcover.tif", "is a result"),
        ("docs", "holds no raster"),
    ],
)
def test_refusals(inputs, message):
    with pytest.raises(InputError, match=message):
        names("hanoi.tif b.tif out/a/landcover.tif docs/a.txt", inputs)


def test_info_takes_and_checks_any_setting_of_a_run():
    for name in ("a.tif", "truth.tif", "maps/b.tif"):
        write_raster(Path(name), noise(2, 9, 9))
    overrides = ["bands=2", "clustering.method=fcm", "output=maps", "reference=truth.tif"]
    (text,) = descriptions(["**/*.tif"], overrides)
    assert text.startswith("a\n") and "band2" in text and "band1" not in text
    with pytest.raises(ConfigError, match="did you mean `bands`"):
        list(descriptions(["a.tif"], ["band=2"]))
