"""Dates of one place: they agree where nothing happened, real change stays, and the change map says which is which."""

import csv
import json

import geopandas
import numpy as np
import pytest
import rasterio
import seasons
from affine import Affine
from running import cli, delivered
from synthetic import BANDS, UTM, farmland, read_band, realistic_image_of, smooth_noise, write_raster

import rsseg
from rsseg.change.alteration import Alteration
from rsseg.change.coupling import _decide, _penalties
from rsseg.cluster.methods.contradicted import contradicted
from rsseg.errors import InputError

TRUTH, FIELDS = farmland((130, 150))
WATER, FOREST, CROPS, PASTURE, TOWN = range(1, 6)
COLUMNS = np.arange(TRUTH.shape[1])
CLEARING = (TRUTH == FOREST) & (COLUMNS < 70)
CLEARED = np.where(CLEARING, TOWN, TRUTH).astype("uint8")


def visit(truth, seed):
    """The same ground each time, under new noise and in other light."""
    image = realistic_image_of(truth, FIELDS, noise=0.03).astype(float)
    rng = np.random.default_rng(seed)
    return (image * rng.uniform(0.9, 1.1) * np.exp(0.05 * rng.standard_normal(image.shape)) + 20 * seed).astype(
        "uint16"
    )


def write_dates(folder, *truths):
    return [
        str(write_raster(folder / f"{2001 + n}.tif", visit(truth, n), BANDS, nodata=0))
        for n, truth in enumerate(truths)
    ]


def run(folder, inputs, output="out", **settings):
    classes = {} if {"samples", "model"} & settings.keys() else {"clustering": {"classes": 7}}
    return rsseg.run({"inputs": inputs, "output": str(folder / output), "products": [], **classes, **settings})


def maps(*arguments, **settings):
    return [read_band(path) for path in run(*arguments, **settings).maps.values()]


def same_partition(first, second):
    """The share of side-by-side pairs on which two rasters of granules agree whether they are of one."""
    return ((first[:, 1:] == first[:, :-1]) == (second[:, 1:] == second[:, :-1])).mean()


def test_any_cut_of_an_image_gets_the_same_granules(tmp_path):
    image = visit(TRUTH, 0)
    write_raster(tmp_path / "whole.tif", image, BANDS)
    write_raster(tmp_path / "cut.tif", image[:, 2:, 3:], BANDS, transform=UTM["transform"] * Affine.translation(3, 2))
    for name in ("whole", "cut"):
        run(tmp_path, str(tmp_path / f"{name}.tif"), name, products=["granules"])
    whole, cut = (read_band(tmp_path / name / name / "granules.tif") for name in ("whole", "cut"))
    assert same_partition(whole[22:, 23:], cut[20:, 20:]) > 0.98

    whole, cut = maps(tmp_path, [str(tmp_path / "whole.tif"), str(tmp_path / "cut.tif")])
    assert (whole[2:, 3:] == cut).all()


@pytest.mark.parametrize("size", [25, 1])
def test_a_second_visit_keeps_its_classes_unless_the_dates_are_decided_alone(tmp_path, size):
    dates = write_dates(tmp_path, TRUTH, TRUTH)
    result = run(tmp_path, dates, products=["granules"], granules={"size": size})
    first, second = map(read_band, result.maps.values())
    alone = maps(tmp_path, dates, "alone", sites={"couple_dates": False}, granules={"size": size})
    assert (first != second).mean() < 0.002 < 0.01 < (alone[0] != alone[1]).mean()
    assert same_partition(*(read_band(path.with_name("granules.tif")) for path in result.maps.values())) == 1


def test_a_clearing_is_mapped_though_samples_lie_in_it_and_those_are_counted(tmp_path):
    samples = seasons.write_samples(tmp_path / "samples.tif", TRUTH, 30)
    result = run(tmp_path, write_dates(tmp_path, TRUTH, CLEARED), samples=samples, products=["report"])
    before, after = map(read_band, result.maps.values())
    assert (before[CLEARING] == FOREST).mean() > 0.9 and (after[CLEARING] == TOWN).mean() > 0.95
    assert (before != after)[~CLEARING].mean() < 0.01
    in_clearing = np.count_nonzero(read_band(samples)[CLEARING])
    dropped = {(row["scene"], row["name"]): row["samples"] for row in result.fit["samples"]["contradicted"]}
    assert in_clearing - 1 <= dropped.pop(("2002", str(FOREST))) <= in_clearing and sum(dropped.values()) <= 2
    assert "Samples that a date contradicts" in result.report.read_text("utf-8")


def test_an_unusual_sample_is_kept_on_the_date_that_is_less_surely_another_class():
    # Three sure samples a class; then one pixel of class 0, bright on the first date and just like class 2 on the next.
    spectra = np.array([[3.9, 4, 4.1, 9, 10, 11, 0.9, 1, 1.1, 8.5, 1]], "float32")
    classes = np.array([0, 0, 0, 1, 1, 1, 2, 2, 2, 0, 0])
    grounds = np.array([[0] * 11, [0] * 11, [*range(10), 9], [0] * 10 + [1]])
    assert contradicted(spectra, classes, np.arange(11) >= 9, grounds).tolist() == [False] * 10 + [True]


def test_each_date_may_have_its_own_samples_whose_classes_are_joined_by_name(tmp_path):
    before_truth = np.where(TRUTH == TOWN, FOREST, TRUTH).astype("uint8")
    names = dict(enumerate(["Water", "Forest", "Crops", "Pasture", "Town"], 1))
    files = []
    for scene, truth, wanted in (("2001", before_truth, range(1, 5)), ("2002", TRUTH, [TOWN, WATER])):
        labels = read_band(seasons.write_samples(tmp_path / "labels.tif", truth))
        rows = [
            (*UTM["transform"] * (c + 0.5, r + 0.5), names[labels[r, c]])
            for r, c in np.argwhere(np.isin(labels, wanted))
        ]
        (tmp_path / f"{scene}.csv").write_text("x,y,class\n" + "".join(f"{x},{y},{name}\n" for x, y, name in rows))
        files.append({"path": str(tmp_path / f"{scene}.csv"), "scene": scene})
    result = run(tmp_path, write_dates(tmp_path, before_truth, TRUTH), samples=files)
    value_of = np.array([0, *(next(own.value for own in result.legend if own.name == name) for name in names.values())])
    for path, truth in zip(result.maps.values(), (before_truth, TRUTH), strict=True):
        assert (read_band(path) == value_of[truth]).mean() > 0.88


def test_a_flood_over_most_of_the_ground_is_water_and_no_calibration(tmp_path):
    flood = np.broadcast_to(COLUMNS < 110, TRUTH.shape)
    samples = {"path": seasons.write_samples(tmp_path / "samples.tif", TRUTH), "scene": "2001"}
    result = run(tmp_path, write_dates(tmp_path, TRUTH, np.where(flood, WATER, TRUTH).astype("uint8")), samples=samples)
    before, after = map(read_band, result.maps.values())
    assert (after[flood] == WATER).mean() > 0.98 and (before != after)[~flood].mean() < 0.01
    assert result.reports["2002"]["legend_fit"]["gain"] == pytest.approx(np.ones(6), abs=0.2)


def test_dates_are_compared_in_order_of_time_and_across_a_gap(tmp_path):
    images = [visit(TRUTH, seed) for seed in range(3)]
    images[1][:, :60] = 0
    names = ["LT05_1990-05-01", "LE07_2000-05-01", "LC08_2020-05-01"]
    for name, image in zip(names, images, strict=True):
        write_raster(tmp_path / f"in/{name}.tif", image, BANDS, nodata=0)
    result = run(tmp_path, str(tmp_path / "in"), products=["change"])
    rows = list(csv.DictReader((result.output / "changes.csv").open()))
    assert list(dict.fromkeys((row["from_scene"], row["to_scene"]) for row in rows)) == list(result.change_maps)
    assert list(result.change_maps) == [(names[0], names[1]), (names[1], names[2])]
    assert (read_band(result.maps[names[0]]) != read_band(result.maps[names[2]])).mean() < 0.003
    for path in result.change_maps.values():
        assert ((read_band(path) == 0) == (images[1][0] == 0)).all()


def test_a_date_on_another_grid_is_coupled_and_keeps_its_grid(tmp_path):
    first, _ = write_dates(tmp_path, TRUTH, TRUTH)
    coarse = visit(CLEARED, 1).reshape(6, 65, 2, 75, 2).mean((2, 4)).astype("uint16")
    second = write_raster(tmp_path / "2002.tif", coarse, BANDS, transform=UTM["transform"] * Affine.scale(2))
    result = run(tmp_path, [first, str(second)], products=["change"])
    change = read_band(result.change_maps["2001", "2002"])
    assert change.shape == read_band(result.maps["2002"]).shape == (65, 75)
    assert (change[CLEARING[1::2, 1::2]] > 2).mean() > 0.9 and (change[:, 40:] > 2).mean() < 0.02


def test_unrelated_images_of_one_place_are_not_forced_to_agree(tmp_path):
    first, second = write_dates(tmp_path, TRUTH, TRUTH)
    write_raster(second, visit(TRUTH, 1)[:, ::-1, ::-1], BANDS)
    samples = {"path": seasons.write_samples(tmp_path / "samples.tif", TRUTH), "scene": "2001"}
    assert (maps(tmp_path, [first, second], samples=samples)[1] == TRUTH[::-1, ::-1]).mean() > 0.85


def test_the_change_command_writes_a_named_map_its_evidence_areas_and_polygons(tmp_path):
    dates = write_dates(tmp_path, TRUTH, CLEARED)
    samples = seasons.write_samples(tmp_path / "samples.tif", TRUTH)
    arguments = ["change", *dates, "-o", tmp_path / "out", "--set", f"samples={samples}"]
    done = cli(*arguments, "--set", "products=[report, change, polygons]", "--set", "compute.keep_cache=false")
    assert done.returncode == 0, done.stderr
    folder = tmp_path / "out/change/2001--2002"
    change = read_band(folder / "change.tif")
    before, after = (read_band(tmp_path / f"out/{year}/landcover.tif") for year in (2001, 2002))
    with rasterio.open(folder / "evidence.tif") as raster:
        evidence = raster.read(1) * raster.scales[0]
    assert ((change > 2) == (before != after)).all() and ((change > 1) == (evidence > 1.001)).all()
    assert ((change > 1) == CLEARING).mean() > 0.96

    rows = {row["name"]: row for row in csv.DictReader((folder / "change.csv").open())}
    cleared = rows[f"{FOREST} to {TOWN}"]
    assert (
        (change == int(cleared["value"])).sum()
        == int(cleared["pixels"])
        == ((before == FOREST) & (after == TOWN)).sum()
    )
    polygons = geopandas.read_file(folder / "polygons.gpkg").groupby("name").area_ha.sum()
    assert "Unchanged" not in polygons and polygons[cleared["name"]] == pytest.approx(float(cleared["area_ha"]))
    assert "Change maps" in (tmp_path / "out/report.html").read_text("utf-8")

    assert cli("assess", folder / "change.tif", "-o", tmp_path / "assessed").returncode == 0
    assessed = json.loads((tmp_path / "assessed/report.json").read_bytes())["areas"]["classes"]
    assert {row["name"]: row["pixels"] for row in assessed} == {name: int(row["pixels"]) for name, row in rows.items()}


def test_change_is_the_same_for_any_tiles_and_workers_and_on_a_rerun(tmp_path, monkeypatch):
    dates = write_dates(tmp_path, TRUTH, CLEARED)
    whole = run(tmp_path, dates, products=["change"])
    expected = delivered(whole.output)
    monkeypatch.setattr("rsseg.granules.tiles._PLACE_VALUES", 1)
    tiled = run(tmp_path, dates, "tiled", products=["change"], model=str(whole.model), compute={"workers": 1})
    for name in ("change.tif", "evidence.tif"):
        assert (
            read_band(tiled.output / "change/2001--2002" / name) == read_band(whole.output / "change/2001--2002" / name)
        ).all()
    monkeypatch.undo()
    run(tmp_path, dates, products=["change"])
    assert delivered(whole.output) == expected
    run(tmp_path, dates)
    assert not (whole.output / "change").exists()


@pytest.mark.parametrize("share", [0.15, 0.015])
def test_one_band_radar_with_no_crs_shows_even_rare_change_through_speckle_and_hot_pixels(tmp_path, share):
    field = smooth_noise(np.random.default_rng(0), TRUTH.shape, 7)
    flood = (field > np.quantile(field[TRUTH != WATER], 1 - share)) & (TRUTH != WATER)
    dates = []
    for seed, truth in enumerate((TRUTH, np.where(flood, WATER, TRUTH))):
        amplitude = np.sqrt(seasons.radar_power(truth, seed)[0])
        amplitude[5 + seed, 5:60:9] = 1e4
        dates.append(
            str(write_raster(tmp_path / f"{'ab'[seed]}.tif", amplitude, crs=None, transform=Affine.identity()))
        )
    (path,) = run(tmp_path, dates, products=["change"]).change_maps.values()
    changed = read_band(path) > 1
    assert 2 * (changed & flood).sum() / (changed.sum() + flood.sum()) > 0.75


def test_a_damaged_date_fails_alone_and_different_places_have_no_change_map(tmp_path):
    dates = write_dates(tmp_path, TRUTH, TRUTH, TRUTH)
    (tmp_path / "2002.tif").write_bytes((tmp_path / "2002.tif").read_bytes()[:100_000])
    result = run(tmp_path, dates, products=["change"])
    assert list(result.failures) == ["2002"] and list(result.change_maps) == [("2001", "2003")]

    write_raster(dates[2], visit(TRUTH, 2), BANDS, transform=UTM["transform"] * Affine.translation(900, 0))
    with pytest.raises(InputError, match="needs two usable dates of one place"):
        run(tmp_path, dates[::2], "apart", products=["change"])


def test_alteration_ignores_gain_offset_and_mixing_and_its_kernel_matches_numpy():
    before, after = (
        visit(truth, seed).reshape(6, -1)[:, :19_200].astype("float32") for seed, truth in enumerate((TRUTH, CLEARED))
    )
    order = np.random.default_rng(0).permutation(before.shape[1])
    mixed = np.ascontiguousarray(
        (np.diag([1.3, 1.1, 0.9, 0.8, 1, 1.2]) + 0.1 * np.eye(6, k=1)) @ after + 300, "float32"
    )
    plain, fitted = (Alteration.fit(before[:, order], later[:, order]) for later in (after, mixed))
    magnitudes = fitted.magnitudes(before, mixed)
    assert ((magnitudes > 1) == (plain.magnitudes(before, after) > 1)).mean() > 0.99
    clipped = np.array([before, mixed]).clip(*fitted.limits[..., None])
    variates = np.einsum("dbp,dbv->vp", clipped.astype(float), fitted.axes) - fitted.offsets[:, None]
    assert magnitudes == pytest.approx(np.linalg.norm(variates, axis=0), abs=1e-3)


def test_the_chain_of_classes_is_the_best_of_all_and_slow_change_survives():
    rng = np.random.default_rng(0)
    memberships = rng.dirichlet(np.full(3, 0.4), (5, 60)).transpose(0, 2, 1).astype("float32").copy()
    evidence = rng.integers(30, 90, (5, 60)).astype("uint8")
    classes = np.empty((5, 60), "uint8")
    _decide(memberships.copy(), np.ones((5, 60), bool), evidence, _penalties(), classes)
    chains = np.indices((3,) * 5).reshape(5, -1)
    for unit in range(60):
        costs = _penalties()[evidence[1:, unit]] @ (chains[1:] != chains[:-1])
        scores = np.take_along_axis(memberships[:, :, unit], chains, 1).sum(0) - costs
        assert classes[:, unit].tolist() == chains[:, scores.argmax()].tolist()

    regrowth = np.array([np.linspace(1.5, -0.5, 10).clip(0, 1)] * 2, "float32").T[:, :, None].copy()
    regrowth[:, 1] = 1 - regrowth[:, 0]
    classes = np.empty((10, 1), "uint8")
    _decide(regrowth, np.ones((10, 1), bool), np.zeros((10, 1), "uint8"), _penalties(), classes)
    assert classes.ravel().tolist() == [0] * 5 + [1] * 5
