"""A new product is one class and one row."""

from typing import get_args

import numpy as np
from running import config, scene
from synthetic import read_band

from rsseg.config import schema
from rsseg.config.load import load_config
from rsseg.pipeline.progress import Progress
from rsseg.pipeline.run import run
from rsseg.products import catalogue
from rsseg.products.base import RasterProduct, RunProduct, SceneProduct


class Doubled(RasterProduct):
    name = "doubled"

    def band_names(self, job):
        return ("twice the value",)

    def values(self, tile, legend):
        return 2 * tile.values


class Size(SceneProduct):
    name = "size"

    def paint(self, job, box, tile):
        pass

    def finish(self, job, workers):
        (job.folder / "size.txt").write_text(str(job.grid.width))


class Names(RunProduct):
    name = "names"
    files = ("names.txt",)

    def write(self, results, folder):
        (folder / "names.txt").write_text(" ".join(results.scenes))


def test_the_config_offers_exactly_the_catalogue():
    assert sorted(get_args(schema.Product)) == sorted(product.name for product in catalogue.PRODUCTS)


def test_a_product_of_each_kind_is_delivered_and_later_withdrawn(tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "PRODUCTS", [*catalogue.PRODUCTS, Doubled(), Size(), Names()])
    scene(tmp_path / "a.tif")
    plain = load_config(config(tmp_path))
    result = run(plain.model_copy(update={"products": ["doubled", "size", "names"]}), Progress())
    files = [result.output / name for name in ("a/doubled.tif", "a/size.txt", "names.txt")]
    np.testing.assert_array_equal(read_band(files[0]), 2 * read_band(result.maps["a"]))
    assert [path.read_text() for path in files[1:]] == ["140", "a"]
    run(plain, Progress())
    assert not any(path.exists() for path in files)
