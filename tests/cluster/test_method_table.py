"""The records of the methods, and what follows from them in a run."""

import ast
import pickle
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from running import agreement, config, scene
from synthetic import read_band, write_raster

import rsseg
from rsseg.cluster.kernels import Kernel, Views
from rsseg.cluster.methods.base import fit_clusters
from rsseg.cluster.methods.table import METHODS
from rsseg.cluster.points import Points
from rsseg.cluster.settings import Settings
from rsseg.config import schema

PACKAGE = Path(rsseg.__file__).parent
TEXTURE = {"kind": "gaussian", "view": "texture"}


def test_the_table_has_the_schema_s_names():
    assert set(METHODS) == set(get_args(schema.MethodName))


def test_no_code_tests_a_method_s_name():
    for path in PACKAGE.rglob("*.py"):
        tests = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Compare | ast.pattern)]
        constants = {node.value for test in tests for node in ast.walk(test) if isinstance(node, ast.Constant)}
        assert not constants & set(METHODS), path


@pytest.mark.parametrize("method", METHODS)
def test_without_context_the_config_gives_the_method_as_published(method):
    settings = Settings.of(**schema.Clustering(method=method, context=False).model_dump(exclude={"classes"}))
    assert settings.kernels == METHODS[method].kernels
    assert settings.fuzzifier == METHODS[method].fuzzifier
    assert settings.views == METHODS[method].views
    assert pickle.loads(pickle.dumps(settings.method)) == METHODS[method]


def test_kernels_are_given_as_mappings_or_tuples_with_the_schema_s_defaults():
    settings = Settings.of("smkcfcm", kernels=[{"kind": "linear"}, ("gaussian", "texture", 0.5)])
    assert settings.kernels == (Kernel("linear"), Kernel("gaussian", "texture", 0.5))
    assert Kernel("linear")._asdict() == schema.Kernel(kind="linear").model_dump()


def test_kernels_add_views_to_the_method_s_own():
    views = Settings.of("adaptive", kernels=[("linear", "composition")], context=True).views
    assert views == {"spectrum", "texture", "object", "composition"}
    assert Settings.of("rsekfcm", kernels=[TEXTURE]).views == {"spectrum", "texture"}


def test_only_the_views_of_the_named_kernels_enter_the_distance():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(4, 300))
    views = Views({"spectrum": range(2), "texture": range(2, 3), "neighbours": range(3, 4)})
    rule = fit_clusters([Points.of(values)], [views], 3, Settings.of("smkcfcm", kernels=[("gaussian",)])).shared
    other_views_changed = np.vstack([values[:2], rng.normal(size=(2, 300))])
    np.testing.assert_array_equal(rule.memberships(Points.of(other_views_changed)), rule.memberships(Points.of(values)))


@pytest.mark.parametrize(("features", "low", "high"), [({}, 0.9, 1), ({"texture": False}, 0, 0.8)])
def test_custom_kernels_leave_texture_on_unless_it_is_switched_off(tmp_path, features, low, high):
    rows, columns = np.indices((120, 140))
    is_rough = columns >= 70
    noise = np.random.default_rng(0).normal(size=(3, 120, 140)) * np.where(is_rough, 100, 5)
    write_raster(tmp_path / "a.tif", (2000 + rows + noise).astype("uint16"))  # the spectra alone part north from south
    settings = config(tmp_path, classes=2, clustering={"kernels": [{"kind": "gaussian"}]}, features=features)
    settings["granules"] = {"compactness": 100}
    (path,) = rsseg.run(settings).maps.values()
    assert low < agreement([read_band(path)], [is_rough]) <= high


def test_a_texture_kernel_is_refused_where_texture_is_switched_off(tmp_path):
    scene(tmp_path / "a.tif")
    with pytest.raises(rsseg.ConfigError, match="no texture view"):
        rsseg.run(config(tmp_path, clustering={"kernels": [TEXTURE]}, features={"texture": False}))


@pytest.mark.parametrize("method", ["adaptive", "smkcfcm"])
def test_a_neighbours_kernel_works_with_samples_and_in_the_saved_model(tmp_path, method):
    truth = scene(tmp_path / "a.tif")
    is_labelled = np.random.default_rng(0).random(truth.shape) < 0.01
    samples = write_raster(tmp_path / "samples.tif", ((1 + truth) * is_labelled).astype("uint8")[None], nodata=0)
    kernels = [{"kind": "linear"}, {"kind": "gaussian", "view": "neighbours"}]
    fitted = rsseg.run(
        config(tmp_path, classes=None, samples=str(samples), clustering={"method": method, "kernels": kernels})
    )
    applied = rsseg.run(config(tmp_path, classes=None, output="applied", model=str(fitted.model)))
    assert agreement([read_band(fitted.maps["a"])], [truth]) > 0.95
    np.testing.assert_array_equal(read_band(applied.maps["a"]), read_band(fitted.maps["a"]))
