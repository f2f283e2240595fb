"""Gets a batch its model: a saved one, or one fitted to its founding scenes."""

import time
from dataclasses import dataclass
from pathlib import Path

from rsseg.cluster.settings import Settings
from rsseg.config.schema import Config
from rsseg.core.files import key_of
from rsseg.errors import ConfigError, InputError
from rsseg.labels.opening import Labels, open_labels
from rsseg.labels.regions import Regions, open_regions
from rsseg.model.format.archive import load_model
from rsseg.model.legend import sample_values
from rsseg.model.model import FIT_SECTIONS, Model
from rsseg.model.surveyed import Granulated
from rsseg.model.training import fit_model
from rsseg.model.training_scenes import MAX_TRAINING_SCENES, choose_training_scenes
from rsseg.model.training_set import TrainingSet
from rsseg.pipeline.batch import Batch
from rsseg.version import __version__


@dataclass(frozen=True)
class Plan:
    """What a config names besides its scenes, opened and checked before any heavy work."""

    config: Config
    settings: Settings | None
    model: Model | None
    samples: Labels | None
    regions: Regions | None

    @classmethod
    def of(cls, config: Config) -> "Plan":
        model = load_model(Path(config.model)) if config.model else None
        if model:
            _require_agreement(config, model)
            if not config.legend:
                config = config.model_copy(update={"legend": list(model.legend_entries)})
        samples = open_labels(config.samples.path, config.samples.field, config.samples.crs) if config.samples else None
        settings = None if model else Settings.of(**config.clustering.model_dump(exclude={"classes"}))
        return cls(config, settings, model, samples, open_regions(config.sites))

    def prepare(self, batch: Batch, cache: Path) -> None:
        """Check the plan against the surveyed scenes, and choose their granules."""
        grids = [one.scene.grid for one in batch.scenes.values()]
        if self.regions:
            self.regions.require_overlap(grids)
        classes = self.config.clustering.classes
        if self.samples and not self.model:
            self.samples.require_overlap([batch.scenes[name].scene.grid for name in self._labelled(batch)])
            classes = len(sample_values(self.samples))
        distinct = sum(one.distinct for one in batch.scenes.values())
        if not self.model and isinstance(classes, int) and distinct < classes:
            raise InputError(
                f"{next(iter(batch.scenes.values())).scene.source} has too few pixels or distinct values for {classes} "
                f"classes: only {distinct} differ. Ask for fewer classes, "
                "or check that it is imagery and not a class map."
            )
        per_pixel = self.settings is not None and self.settings.method.granule_size == 1
        batch.plan_granules(cache, self.model, expected_classes(self.config, self.samples), per_pixel)
        batch.require_disk(
            cache,
            len(batch.scenes) if self.config.compute.keep_cache else MAX_TRAINING_SCENES + batch.workers.count + 1,
        )

    def model_key(self, batch: Batch) -> str:
        if self.model:
            return self.model.key
        sections = self.config.model_dump(include=set(FIT_SECTIONS))
        scenes = [(one.key, one.scene.band_names) for one in batch.scenes.values()]
        samples = self.samples and (
            self.samples.fingerprint,
            self._labelled(batch) if self.config.samples and self.config.samples.scene else None,
        )
        return key_of(
            __version__, scenes, sections, samples, self.regions and self.regions.fingerprint, self.config.sites.groups
        )

    def fit(self, batch: Batch, key: str) -> tuple[Model, float]:
        """The model, and the seconds that it took once the granules were there."""
        assert self.settings
        labelled = [
            name
            for name in self._labelled(batch)
            if self.samples and self.samples.touches(g := batch.scenes[name].scene.grid, g.box)
        ]
        founders: dict[str, Granulated] = {}
        while not founders:
            founders = batch.each("Granulating", choose_training_scenes(batch.scenes, labelled), batch.granulate)
        others = [name for name in labelled if name in batch.scenes and name not in founders]
        also_labelled = batch.each("Granulating", others, batch.granulate) if others else {}
        with batch.progress.stage("Clustering"):
            started = time.perf_counter()
            training = TrainingSet.of(
                list(founders.values()),
                [one for name, one in (founders | also_labelled).items() if name in labelled],
                self.config,
                self.settings,
                self.regions,
                expected_classes(self.config, self.samples),
                batch.workers,
            )
            model = fit_model(key, training, self.samples, self.config, self.settings, batch.workers)
        return model, time.perf_counter() - started

    def _labelled(self, batch: Batch) -> list[str]:
        named = self.config.samples and self.config.samples.scene
        if named and named not in batch.scenes:
            cause = batch.failures.get(named, f"The scenes are {', '.join(list(batch.scenes)[:10])}.")
            raise ConfigError(f"samples.scene: there is no usable scene named {named}. {cause}")
        return [named] if named else list(batch.scenes)


def expected_classes(config: Config, samples: Labels | None) -> int:
    classes = len(samples.classes) if samples else config.clustering.classes
    return classes if isinstance(classes, int) else 6


def _require_agreement(config: Config, model: Model) -> None:
    """A saved model is not fitted again, so a setting that contradicts it could only be ignored."""
    remedy = "Remove that setting, or remove `model` to fit anew."
    for section in FIT_SECTIONS:
        for name, value in getattr(config, section).model_dump(mode="json", exclude_unset=True).items():
            saved = model.settings[section].get(name)
            if value is not None and saved != getattr(config, section).model_dump(mode="json")[name]:
                raise ConfigError(
                    f"{section}.{name} is {value}, but {config.model} was fitted with {saved or 'the default'}. "
                    f"{remedy}"
                )
    if config.sites.groups and config.sites.groups != model.settings["groups"]:
        raise ConfigError(f"sites.groups differs from the band sites that {config.model} was fitted with. {remedy}")
    if config.samples and not model.clusters[0].named:
        raise ConfigError(f"`samples` cannot guide {config.model}, which was fitted without them. {remedy}")
