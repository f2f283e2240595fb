"""features.vision on the real DINOv2-small. `make test-vision` runs these; the default run leaves them out."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from running import config, config_file, scene

from rsseg.config.load import load_config
from rsseg.core.workers import start_workers
from rsseg.errors import ConfigError
from rsseg.granules import network
from rsseg.granules.parameters import Vision
from rsseg.pipeline.batch import Batch
from rsseg.pipeline.mapper import Mapper
from rsseg.pipeline.plan import Plan
from rsseg.pipeline.progress import Progress
from rsseg.scenes.array import ArrayScene

pytestmark = pytest.mark.vision


def embedding_of(folder, image, workers=1):
    settings = load_config(config(folder, classes=2, features={"vision": True}, granules={"size": 100}))
    with start_workers(workers) as pool:
        mapper = Mapper(Plan.of(settings), settings.cache, pool, Progress())
        batch, _ = mapper.plan_granules(mapper.survey(Batch({"a": ArrayScene.of(image)})))
        store = mapper.granulate(batch).training[0].store
    return store.windows([store.tiling.cells])[0].embedding


@pytest.fixture(scope="module")
def textures():
    """Stripes above and noise below, of the same two greys."""
    image = np.random.default_rng(0).integers(0, 2, (440, 440))
    image[:220] = np.arange(440) // 6 % 2
    return (100 + 100 * image).astype("uint8")


@pytest.fixture(scope="module")
def embedding(tmp_path_factory, textures):
    return embedding_of(tmp_path_factory.mktemp("vision"), textures)


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(network._folder_of(network.DEFAULT_SOURCE), tmp_path / "copy")


def vision_of(source):
    return Vision(str(source), network.fingerprint_of(str(source)), (0, 1, 2))


def test_it_tells_textures_of_one_brightness_apart(embedding):
    stripes, noise = (part.reshape(64, -1).T for part in (embedding[:, :20], embedding[:, 24:]))
    direction = stripes.mean(0) - noise.mean(0)
    assert np.quantile(stripes @ direction, 0.01) > np.quantile(noise @ direction, 0.99)


def test_windows_leave_no_seam(embedding):
    steps = np.linalg.norm(np.diff(embedding[:, 26:], axis=2), axis=0).mean(0)
    assert steps[19:24].max() < 1.25 * np.median(steps)


def test_workers_change_neither_the_result_nor_torchs_threads(tmp_path, textures, embedding):
    import torch

    threads = torch.get_num_threads()
    np.testing.assert_array_equal(embedding_of(tmp_path, textures, workers=2), embedding)
    assert torch.get_num_threads() == threads


def test_it_is_the_model_that_transformers_loads_by_name():
    import torch
    from transformers import AutoModel

    ours = network.load(vision_of(network.DEFAULT_SOURCE)).model.state_dict()
    theirs = AutoModel.from_pretrained(network.DEFAULT_SOURCE).state_dict()
    assert ours.keys() == theirs.keys() and all(torch.equal(ours[name].cpu(), theirs[name]) for name in theirs)


def test_a_folder_loads_quietly_and_only_its_architecture_counts(copy, capfd):
    settings = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(settings | {"attn_implementation": "unknown", "return_dict": False}))
    vision = vision_of(copy)
    assert replace(vision, source=network.DEFAULT_SOURCE) == vision_of(network.DEFAULT_SOURCE)
    assert network.load(vision).tokens(np.zeros((3, 10, 15), "float32"), (2, 3)).shape == (2, 3, 384)
    assert capfd.readouterr() == ("", "")


def test_truncated_weights_are_explained(copy):
    with (copy / "model.safetensors").open("r+b") as file:
        file.truncate(1_000_000)
    with pytest.raises(ConfigError, match="damaged"):
        network.load(vision_of(copy))


def test_missing_weights_are_not_made_up(copy):
    settings = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(settings | {"num_hidden_layers": 13}))
    with pytest.raises(ConfigError, match="lacks"):
        network.load(vision_of(copy))


def test_a_failed_download_is_explained(tmp_path, monkeypatch):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ConfigError, match="could not be downloaded"):
        network.fingerprint_of(network.DEFAULT_SOURCE)


def test_a_run_without_vision_imports_none_of_it(tmp_path):
    scene(tmp_path / "a.tif")
    script = "import sys, rsseg; rsseg.run(sys.argv[1]); assert not {'torch', 'transformers'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script, config_file(tmp_path)], check=True)
