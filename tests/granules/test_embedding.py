"""features.vision, with a stand-in for the network, so that none of it needs torch."""

import pickle
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from affine import Affine
from ruamel.yaml import YAML
from running import config, config_file
from synthetic import BANDS, image_of, patches, write_raster

from rsseg.config.load import load_config
from rsseg.core.grid import Box
from rsseg.core.workers import Workers, start_workers
from rsseg.errors import ConfigError, OutputError
from rsseg.granules import network, tiles
from rsseg.granules.embedding import shown_bands
from rsseg.granules.parameters import Granulation, Vision
from rsseg.granules.store import open_store
from rsseg.granules.tiles import Tiling
from rsseg.model.surveyed import Planned, Surveyed
from rsseg.pipeline.batch import Batch
from rsseg.pipeline.inspect import fitting_config
from rsseg.pipeline.mapper import Mapper
from rsseg.pipeline.plan import Plan
from rsseg.pipeline.progress import Progress
from rsseg.pipeline.run import _drop_unused_granules
from rsseg.scenes.array import ArrayScene
from rsseg.scenes.survey import survey
from rsseg.terminal import TerminalProgress

IMAGE = image_of(patches((243, 262), 4))
WINDOWS = 9
VISION = Vision("stand-in", "weights", (2, 1, 0), token_pixels=5, channels=3)


class StandIn:
    """Gives each token its mean colour, or with `sees_window` that of its whole window."""

    device = "cpu"
    sees_window = False

    def __init__(self):
        self.images = []

    def tokens(self, image, shape):
        self.images.append(image)
        colours = image.reshape(3, shape[0], -1, shape[1], image.shape[2] // shape[1]).mean((2, 4)).transpose(1, 2, 0)
        if self.sees_window:
            colours[:] = colours.mean((0, 1))
        return colours.repeat(128, axis=2)


class Recorder(Progress):
    def __init__(self):
        self.amounts = []
        self.messages = []

    @contextmanager
    def stage(self, title, total=1):
        yield lambda amount: self.amounts.append((title, amount))

    def tell(self, message):
        self.messages.append(message)


@pytest.fixture
def stand_in(monkeypatch):
    model = StandIn()
    monkeypatch.setattr(network, "load", lambda vision: model)
    monkeypatch.setattr(network, "is_installed", lambda: True)
    return model


@pytest.fixture
def weights(tmp_path):
    folder = tmp_path / "weights"
    folder.mkdir()
    (folder / "config.json").write_text('{"model_type": "dinov2"}')
    (folder / "model.safetensors").write_bytes(b"first")
    return folder


def planned(folder, cell_size=5, image=IMAGE, mask=None, vision=VISION):
    granulation = Granulation(cell_size, vision=vision)
    scene = ArrayScene.of(image, mask=mask, nodata="none")
    surveyed = Surveyed.of(scene, survey(scene), granulation)
    tiling = Tiling(surveyed.scene, surveyed.scaling, granulation)
    return Planned(surveyed, open_store(tiling, folder, surveyed.identity, surveyed.stretch))


def embedded(*arguments, workers=None, **options):
    store = planned(*arguments, **options).granulate(workers or Workers()).store
    return store, store.windows([store.tiling.cells])[0].embedding


def plan_with(folder, vision, progress=None):
    settings = load_config(config(folder, features={"vision": vision}))
    mapper = Mapper(Plan.of(settings), settings.cache, Workers(), progress or Progress())
    surveyed = mapper.survey(Batch({"a": ArrayScene.of(IMAGE, band_names=BANDS)}))
    return mapper, mapper.plan_granules(surveyed).batch


@pytest.mark.parametrize("cell_size", [1, 3, 5, 8])
def test_cells_take_the_value_at_their_centres(tmp_path, stand_in, cell_size):
    rows, columns = np.indices((243, 262), dtype="float32")
    store, embedding = embedded(tmp_path, cell_size, np.array([rows, columns, rows + columns]))
    centres = (np.indices(embedding.shape[1:]) + 0.5) * cell_size - 0.5
    black, white = store.stretch[:, :2, None, None]
    is_inner = ((centres > 10) & (centres < 230)).all(0)
    expected = (centres - black) / (white - black)
    assert embedding.dtype == np.float32
    np.testing.assert_allclose(embedding[[2, 1]][:, is_inner], expected[:, is_inner], atol=1e-3)


def test_windows_that_disagree_fade_into_each_other(tmp_path, stand_in):
    stand_in.sees_window = True
    ramp = np.tile(np.arange(220, dtype="float32"), (3, 50, 1))
    row = embedded(tmp_path, image=ramp)[1][0, 0]
    assert len(stand_in.images) == 2
    assert np.abs(np.diff(row)).max() == pytest.approx(np.ptp(row) / (VISION.overlap_tokens + 1), rel=0.01)


@pytest.mark.parametrize("cell_size", [1, 4, 5])
def test_boxes_tiles_and_workers_change_nothing(tmp_path, stand_in, monkeypatch, cell_size):
    whole = embedded(tmp_path / "one", cell_size)[1]
    monkeypatch.setattr(tiles, "_TILE_CELLS", (24, 24))
    with start_workers(2) as workers:
        store, _ = embedded(tmp_path / "two", cell_size, workers=workers)
    padded = np.pad(whole, [(0, 0), (40, 40), (40, 40)])
    boxes = [Box(-12, -12, 24, 24), Box(19, 21, 55, 57), Box(40, 3, 76, 4)]
    for box, table in zip(boxes, pickle.loads(pickle.dumps(store)).windows(boxes), strict=True):
        np.testing.assert_array_equal(table.embedding, padded[:, *box.within(store.tiling.cells.grown(40))])


def test_nodata_is_grey_and_empty_windows_are_skipped(tmp_path, stand_in):
    mask = np.zeros(IMAGE.shape[1:], bool)
    mask[:60, :60] = True
    store, embedding = embedded(tmp_path, image=np.where(mask, IMAGE, np.nan), mask=mask)
    (image,) = stand_in.images
    assert (image[:, 60:] == 0.5).all() and store.missing_bytes() == 0
    np.testing.assert_array_equal(embedding.any(0), store.windows([store.tiling.cells])[0].weight > 0)


@pytest.mark.parametrize("shape", [(3, 4), (7, 131)])
def test_a_scene_smaller_than_a_window_with_one_band(tmp_path, stand_in, shape):
    image = np.random.default_rng(0).random(shape)
    embedding = embedded(tmp_path, 1, image, vision=replace(VISION, bands=(0, 0, 0)))[1]
    assert embedding.shape == (3, *shape) and (embedding > 0).all()


def test_granules_and_windows_are_cached_apart(tmp_path, stand_in):
    plain, no_planes = embedded(tmp_path, vision=None)
    needed = planned(tmp_path).store.missing_bytes()
    store, _ = embedded(tmp_path)
    embedded(tmp_path, cell_size=3)
    assert len(no_planes) == 0 and store.folder == plain.folder and len(stand_in.images) == WINDOWS
    assert needed == sum(path.stat().st_size for path in store.embedding.folder.iterdir())
    embedded(tmp_path, vision=replace(VISION, fingerprint="other"))
    assert len(stand_in.images) == 2 * WINDOWS


def test_a_damaged_window_is_refused_and_remade(tmp_path, stand_in):
    store, before = embedded(tmp_path)
    next(store.embedding.folder.iterdir()).write_bytes(b"")
    with pytest.raises(OutputError, match="run again"):
        store.windows([store.tiling.cells])
    np.testing.assert_array_equal(embedded(tmp_path)[1], before)
    assert len(stand_in.images) == WINDOWS + 1


def test_the_cost_is_told_once_and_the_bar_advances(tmp_path, stand_in, weights):
    progress = Recorder()
    mapper, batch = plan_with(tmp_path, str(weights), progress)
    (message,) = progress.messages
    assert "4 window(s)" in message and "CPU" in message
    mapper.granulate(batch)
    amounts = [amount for title, amount in progress.amounts if title == "Embedding"]
    assert sum(amounts) == pytest.approx(1) and max(amounts) < 0.5


def test_a_bar_can_open_within_another():
    progress = TerminalProgress()
    with progress.stage("Mapping") as outer, progress.stage("Embedding") as inner:
        inner(0.5)
        outer(0.25)
        assert [task.completed for task in progress._bars.tasks] == [0.25, 0.5]


def test_other_weights_change_the_key_and_are_refused(tmp_path, stand_in, weights):
    mapper, batch = plan_with(tmp_path, str(weights))
    (weights / "model.safetensors").write_bytes(b"second")
    changed, _ = mapper.plan_granules(Batch({"a": batch.scenes["a"].surveyed}))
    assert mapper.model_key(changed) != mapper.model_key(batch)
    with pytest.raises(ConfigError, match="other weights"):
        network.require_weights(batch.scenes["a"].store.embedding.vision)


@pytest.mark.parametrize(("keep_cache", "folders"), [(True, 2), (False, 0)])
def test_clean_up_covers_the_windows(tmp_path, stand_in, weights, keep_cache, folders):
    mapper, batch = plan_with(tmp_path, str(weights))
    mapper.granulate(batch)
    embedded(mapper.cache)
    _drop_unused_granules(load_config(config(tmp_path, compute={"keep_cache": keep_cache})), batch)
    assert len(list(mapper.cache.iterdir())) == folders


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(network, "_PACKAGES", ("no_such_package",))
    with pytest.raises(ConfigError, match=r"rsseg\[vision\]"):
        plan_with(tmp_path, True)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: folder.rename(folder.with_name("moved")), "no folder"),
        (lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"), "no model.safetensors"),
        (lambda folder: (folder / "config.json").write_text("{"), "JSON"),
        (lambda folder: (folder / "config.json").write_text('{"model_type": "bert"}'), "model_type"),
    ],
)
def test_a_bad_folder_is_explained(tmp_path, stand_in, weights, damage, message):
    damage(weights)
    with pytest.raises(ConfigError, match=message):
        plan_with(tmp_path, str(weights))


def test_the_folder_is_relative_to_the_config(tmp_path):
    path = config_file(tmp_path, features={"vision": "weights"})
    assert Path(load_config(path).features.vision) == tmp_path / "weights"


@pytest.mark.parametrize("change", [{"bands": (0, 1)}, {"overlap_tokens": 24}, {"window_tokens": 999}, {"tail": 0.5}])
def test_impossible_parameters_are_refused(change):
    with pytest.raises(ValueError, match="embedding"):
        Granulation(vision=replace(VISION, **change)).check()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (BANDS, (2, 1, 0)),
        (("green", "red", "nir"), (2, 1, 0)),
        ("a", (0, 0, 0)),
        ("abcd", (0, 1, 2)),
        ("abcdef", (5, 3, 1)),
    ],
)
def test_the_bands_shown(names, expected):
    assert shown_bands(names) == expected


@pytest.mark.parametrize(("metres", "is_installed"), [(0.5, True), (0.5, False), (3, True)])
def test_init_proposes_vision_for_fine_pixels(tmp_path, monkeypatch, metres, is_installed):
    monkeypatch.setattr(network, "is_installed", lambda: is_installed)
    write_raster(tmp_path / "a.tif", IMAGE, BANDS, transform=Affine(metres, 0, 500_000, 0, -metres, 2_300_000))
    text = fitting_config([str(tmp_path / "a.tif")])
    assert ("vision: true" in text) == (metres < 3)
    assert load_config(YAML(typ="safe").load(text)).features.vision == (metres < 3 and is_installed)
