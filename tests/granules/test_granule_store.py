import numpy as np
import pytest
from skimage.feature import graycomatrix, graycoprops
from synthetic import image_of, patches

from rsseg.core.workers import Workers
from rsseg.granules import tiles
from rsseg.granules.graph import Graph
from rsseg.granules.measure import cells_of
from rsseg.granules.parameters import Granulation
from rsseg.granules.sample import draw_sample
from rsseg.granules.scaling import Scaling
from rsseg.granules.store import open_store
from rsseg.granules.tiles import Tiling
from rsseg.scenes.array import ArrayScene

IMAGE = image_of(patches((131, 153), 4))
VALID = patches((131, 153), 6, seed=1, smoothness=3) > 1


def filled(folder, cell_size, image=IMAGE):
    scene = ArrayScene.of(image, mask=VALID)
    granulation = Granulation(cell_size, cooccurrence=cell_size > 1)
    store = open_store(Tiling(scene, Scaling.of(image[:, VALID].astype(float), granulation), granulation), folder)
    occupancy = [store.fill(tile) for tile in store.tiling.tiles()]
    cells = np.zeros(store.tiling.cells.scaled(cell_size).shape, int)
    for tile in store.tiling.tiles():
        cells[tile.scaled(cell_size).within(store.tiling.cells)] = cells_of(
            store.pixels(tile)[0], cell_size, tile, store.tiling.cells
        )
    return store, occupancy, store.windows([store.tiling.cells])[0], cells[:131, :153] - 1


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "_TILE_CELLS", (24, 24))


@pytest.mark.parametrize("cell_size", [1, 3, 5])
def test_tables_and_borders_are_those_of_the_labels(tmp_path, cell_size):
    _, _, table, cells = filled(tmp_path, cell_size)
    np.testing.assert_array_equal(cells >= 0, VALID)
    np.testing.assert_array_equal(np.bincount(cells[VALID], minlength=table.weight.size), table.weight.ravel())
    for cell in np.unique(cells[VALID])[::37]:
        np.testing.assert_allclose(table.mean.reshape(6, -1)[:, cell], IMAGE[:, cells == cell].mean(1), rtol=1e-5)
        if cell_size > 1:
            np.testing.assert_allclose(table.spread.reshape(6, -1)[:, cell], IMAGE[:, cells == cell].std(1), atol=1)

    sides = np.sort(
        np.hstack([[cells[1:].ravel(), cells[:-1].ravel()], [cells[:, 1:].ravel(), cells[:, :-1].ravel()]]), 0
    )
    pairs, lengths = np.unique(sides[:, (sides[0] >= 0) & (sides[0] != sides[1])], axis=1, return_counts=True)
    is_near = np.abs(np.diff(np.divmod(pairs, table.weight.shape[1]), axis=1)).max((0, 1)) <= 1
    firsts, seconds, strengths = Graph.of(table).pairs()
    assert set(zip(firsts, seconds, strengths, strict=True)) == set(
        zip(*pairs[:, is_near], lengths[is_near], strict=True)
    )
    assert lengths[is_near].sum() > 0.97 * lengths.sum()


def test_graph_steps_are_products_with_the_adjacency_matrix(tmp_path):
    table = filled(tmp_path, 5)[2]
    graph, values = Graph.of(table), np.random.default_rng(0).random((3, table.weight.size), "float32")
    firsts, seconds, strengths = graph.pairs()
    links = np.zeros((table.weight.size,) * 2)
    links[firsts, seconds] = links[seconds, firsts] = strengths * np.exp(
        -((values[:, firsts] - values[:, seconds]) ** 2).sum(0) / 0.5
    )
    averaged = diffused = values
    for _ in range(3):
        averaged, diffused = (
            (2 * own + now @ links) / (2 + links.sum(0)) for own, now in ((averaged, averaged), (values, diffused))
        )
    np.testing.assert_allclose(graph.by_similarity(values, 0.5).average(values, 3, 2), averaged, rtol=1e-4)
    np.testing.assert_allclose(graph.by_similarity(values, 0.5).diffuse(values, 3, 2), diffused, rtol=1e-4)


def test_cooccurrence_is_scikit_image_s(tmp_path):
    store, _, table, cells = filled(tmp_path, 5, IMAGE[3:4])
    scaling = store.tiling.scaling
    grey = np.floor((IMAGE[3] - scaling.centre) / scaling.spread * 8).astype(int) + 40
    for cell in np.flatnonzero(table.weight > 15)[::60]:
        counts = graycomatrix(np.where(cells == cell, grey, 0), [1], [0, np.pi / 2], 80, symmetric=True)[1:, 1:].sum(
            3, keepdims=True
        )
        expected = [graycoprops(counts, name)[0, 0] for name in ("contrast", "correlation", "homogeneity")]
        np.testing.assert_allclose(table.cooccurrence.reshape(3, -1)[:, cell], expected, atol=1e-4)


@pytest.mark.parametrize(("budget", "context"), [(400, 2), (10**6, 2), (400, 0)])
def test_a_sample_holds_distinct_real_granules_that_stand_for_the_scene(tmp_path, budget, context):
    store, occupancy, table, _ = filled(tmp_path, 3)
    sample = draw_sample(store, occupancy, budget, Workers(), context)
    assert np.unique(sample.cells, axis=1).shape[1] == len(sample.chosen)
    assert len(sample.chosen) == pytest.approx(min(budget, np.count_nonzero(table.weight)), rel=0.35)
    np.testing.assert_array_equal(sample.pick(sample.granules.mean), table.mean[:, *sample.cells])
    assert sample.weights.sum() == pytest.approx(VALID.sum(), rel=1e-4)


@pytest.mark.parametrize(("cell_size", "context"), [(1, 1), (3, 5)])
def test_a_sample_s_context_serves_features_of_that_reach(tmp_path, cell_size, context):
    store, occupancy, table, _ = filled(tmp_path, cell_size)
    sample = draw_sample(store, occupancy, 400, Workers(), context)

    def averaged(granules):
        return Graph.of(granules).average(granules.mean.reshape(6, -1), steps=context)

    expected = averaged(table).reshape(table.mean.shape)[:, *sample.cells]
    np.testing.assert_array_equal(sample.pick(averaged(sample.granules)), expected)
    corners = sample.cells // tiles.PATCH
    assert np.unique([*corners, sample.patches], axis=1).shape[1] == np.unique(corners, axis=1).shape[1]


def test_granules_of_one_pixel_take_no_disk(tmp_path):
    store = filled(tmp_path, 1)[0]
    assert store.missing_bytes() == 0
    assert not list(tmp_path.iterdir())


def test_a_damaged_tile_is_made_again_and_the_disk_estimate_holds(tmp_path):
    store, occupancy, _, _ = filled(tmp_path, 5)
    files = sorted(store.folder.iterdir())
    whole, used = files[0].read_bytes(), sum(file.stat().st_size for file in files)
    files[0].write_bytes(whole[:500])
    assert store.fill(store.tiling.tiles()[0]) == occupancy[0]
    assert files[0].read_bytes() == whole
    assert open_store(store.tiling, tmp_path / "empty").missing_bytes() == pytest.approx(used, rel=0.25)
