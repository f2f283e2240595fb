"""The scenes of a run, from their sources to their granules. A bad scene is set aside, and the others go on."""

from __future__ import annotations

import math
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from rsseg.config.credentials import redact
from rsseg.config.schema import Config
from rsseg.core.workers import Workers
from rsseg.errors import ConfigError, InputError, OutputError
from rsseg.granules.parameters import Granulation, cell_size_for
from rsseg.granules.store import Store, open_store
from rsseg.granules.tiles import Tiling
from rsseg.model.model import Adaptation, Model
from rsseg.model.surveyed import Granulated, Surveyed
from rsseg.pipeline.progress import Progress
from rsseg.scenes.bands import match_bands, shared_band_names
from rsseg.scenes.scene import Scene
from rsseg.sources.discover import Source, open_scene

Result = TypeVar("Result")

DEFAULT_STEP = 5
_LEAST_DEFAULT_STEP = 4
_WANTED_GRANULES = 3000


@dataclass
class Batch:
    config: Config
    workers: Workers
    progress: Progress
    scenes: dict[str, Surveyed] = field(default_factory=dict)
    """Those that have not failed, in input order."""
    failures: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    stores: dict[str, Store] = field(default_factory=dict)

    def each(self, title: str, names: Sequence[str], work: Callable[[str, Workers], Result]) -> dict[str, Result]:
        """Do `work` for the scenes side by side, and return the results of those that it did not fail for."""
        results: dict[str, Result] = {}
        is_alone = len({*names, *self.scenes, *self.failures}) == 1

        def attempt(name: str) -> None:
            try:
                results[name] = work(name, self.workers.reporting(advance))
            except (ConfigError, OutputError, OSError, CancelledError):
                raise
            except Exception as error:
                if is_alone:
                    raise
                self.failures[name] = (
                    str(error) if isinstance(error, InputError) else redact(f"Unexpected fault: {error!r}")
                )
                self.scenes.pop(name, None)

        with self.progress.stage(title, len(names)) as advance:
            self.workers.side_by_side(attempt, names)
        if names and not results and not self.scenes:
            raise InputError("\n".join(["No scene could be used.", *sorted(self.failures.values())[:10]]))
        return {name: results[name] for name in names if name in results}

    def open(self, sources: Sequence[Source]) -> list[Scene]:
        by_name = {source.name: source for source in sources}
        return list(
            self.each(
                "Opening", list(by_name), lambda name, w: _one(w, open_scene, by_name[name], self.config.reading)
            ).values()
        )

    def survey(self, scenes: Sequence[Scene], model: Model | None) -> None:
        names, whose = (model.band_names, "the model") if model else (shared_band_names(scenes), "the batch")
        by_name = {scene.name: scene for scene in scenes}
        granulation = model.granulation if model else Granulation()

        def survey_one(name: str, workers: Workers) -> Surveyed:
            scene = match_bands(by_name[name], names, whose)
            # Threads can share a lone scene's survey; on a cluster, that would send pixels through the client.
            if len(scenes) == 1 and self.workers.local.executor:
                return Surveyed.of(scene, granulation, self.workers)
            return _one(workers, Surveyed.of, scene, granulation)

        self.scenes = self.each("Surveying", list(by_name), survey_one)

    def plan_granules(self, cache: Path, model: Model | None, classes: int, per_pixel: bool) -> None:
        if model:
            granulation = model.granulation
        else:
            step = self._choose_step(classes, per_pixel)
            compactness, cooccurrence = self.config.granules.compactness, self.config.features.texture == "cooccurrence"
            if cooccurrence and step == 1:
                raise ConfigError(
                    "features.texture: co-occurrence is measured within granules, so it needs granules.size above 1."
                )
            granulation = Granulation(step, compactness, cooccurrence=cooccurrence)
        self.stores = {
            name: open_store(
                Tiling(one.scene, one.scaling, granulation),
                cache,
                one.key,
            )
            for name, one in self.scenes.items()
        }

    def granulate(self, name: str, workers: Workers) -> Granulated:
        store = self.stores[name]
        return Granulated(self.scenes[name], store, list(workers.map(store.fill, store.tiling.tiles())))

    def require_disk(self, cache: Path, at_once: int) -> None:
        """Refuse now, not hours later, if the granules of the largest `at_once` scenes cannot fit."""
        needed = sum(sorted(store.missing_bytes() for store in self.stores.values())[-at_once:])
        free = shutil.disk_usage(next(folder for folder in (cache, *cache.parents) if folder.exists())).free
        if needed > free:
            raise OutputError(
                f"The granules need about {needed / 1e9:.1f} GB in {cache}, where {free / 1e9:.1f} GB is free. "
                "Free some, set `compute.cache` to a larger disk, or set `compute.keep_cache: false`."
            )
        if needed > 1e9:
            self.progress.tell(f"The granules will take about {needed / 1e9:.1f} GB in {cache}.")

    def _choose_step(self, classes: int, per_pixel: bool) -> int:
        size, pixels = self.config.granules.size, sum(one.valid_pixels for one in self.scenes.values())
        if per_pixel:
            if size not in (None, 1):
                raise ConfigError(
                    f"granules.size: the method {self.config.clustering.method} clusters pixels; remove it, "
                    "or use smkcfcm."
                )
            return 1
        if size is None:
            step = min(DEFAULT_STEP, max(math.isqrt(pixels // _WANTED_GRANULES), _LEAST_DEFAULT_STEP))
        else:
            step = cell_size_for(size)
        fitting = max(math.isqrt(pixels // (Adaptation.least_granules_a_class * classes)), 1)
        if size is not None and fitting < step:
            self.notes.append(
                f"Granules shrank from {step**2} to {fitting**2} pixels, so that each class has enough of them."
            )
        return min(step, fitting)


def _one(workers: Workers, task: Callable[..., Result], *arguments: Any) -> Result:
    result = workers.call(task, *arguments)
    workers.on_progress(1)
    return result
