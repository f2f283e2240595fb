"""rsseg leaves no filters and no decoded chunks behind in its caller's process."""

import logging
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import rasterio
from rasterio.errors import NotGeoreferencedWarning
from running import cli, config, scene
from scene_inputs import noise, scene_of, whole
from synthetic import write_raster

import rsseg
from rsseg.io.cache import CACHE, decoding_session


def filters():
    own = [entry for entry in warnings.filters if entry[2] is NotGeoreferencedWarning]
    return own, list(logging.getLogger("rasterio._env").filters)


def test_importing_installs_no_filters():
    script = """
import logging, warnings
import rsseg.pipeline.assess_map, rsseg.pipeline.compare, rsseg.pipeline.inspect
assert not [entry for entry in warnings.filters if entry[2].__module__.startswith("rasterio")]
assert not [name for name in list(logging.root.manager.loggerDict) if logging.getLogger(name).filters]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_run_leaves_no_chunks_or_filters_even_if_it_fails(tmp_path):
    before = filters()
    scene(tmp_path / "a.tif")
    rsseg.run(config(tmp_path, clustering={"method": "fcm"}))
    assert (CACHE.size, filters()) == (0, before)
    write_raster(tmp_path / "constant.tif", noise(2, 9, 9) * 0 + 7)
    with pytest.raises(rsseg.InputError, match="is constant"):
        rsseg.run(config(tmp_path, "constant.tif", output="other"))
    assert (CACHE.size, filters()) == (0, before)


def test_overlapping_sessions_last_until_the_last_ends_and_keep_the_callers_filters(tmp_path):
    first = decoding_session()
    second = decoding_session()
    with ThreadPoolExecutor(1) as other_thread:
        first.__enter__()
        other_thread.submit(second.__enter__).result()
        whole(scene_of(write_raster(tmp_path / "a.tif", noise(2, 9, 9))))
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        first.__exit__(None, None, None)
        assert CACHE.size and logging.getLogger("rasterio._env").filters
        other_thread.submit(second.__exit__, None, None, None).result()
    own, log_filters = filters()
    assert not CACHE.size and not log_filters
    assert own and all(message is None for _, message, *_ in own)


def test_reading_outside_a_session_is_quiet_but_the_callers_own_files_still_warn(tmp_path):
    path = write_raster(tmp_path / "a.png", noise(3, 9, 9, dtype="uint8"), driver="PNG", crs=None, transform=None)
    warnings.simplefilter("error", NotGeoreferencedWarning)
    whole(scene_of(path))
    with pytest.raises(NotGeoreferencedWarning):
        rasterio.open(path)


def test_the_command_line_prints_no_warning_for_a_bare_image(tmp_path):
    write_raster(tmp_path / "a.tif", noise(3, 40, 40), crs=None, transform=None)
    mapped = cli("map", "a.tif", "-k", 2, "-o", "out", "--set", "products=[report, uncertainty]", cwd=tmp_path)
    assessed = cli("assess", "out/a/landcover.tif", "-o", "assessed", cwd=tmp_path)
    for done in (mapped, assessed):
        assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr


def test_dask_workers_hold_chunks_and_filters_only_during_the_session(tmp_path):
    from distributed import Client, LocalCluster

    def state():
        import logging

        from rsseg.io import cache

        return cache.CACHE.size > 0, bool(logging.getLogger("rasterio._env").filters)

    opened = scene_of(write_raster(tmp_path / "a.tif", noise(2, 9, 9)))
    cluster = LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=50
    )
    with cluster, Client(cluster) as client:
        with decoding_session(cluster.scheduler_address):
            client.submit(opened.read, opened.grid.box).result()
            assert list(client.run(state).values()) == [(True, True)]
        assert list(client.run(state).values()) == [(False, False)]
