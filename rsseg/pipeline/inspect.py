"""Looking at images without mapping them."""

import os
from collections.abc import Iterator, Sequence

from rsseg.config.load import load_config
from rsseg.config.schema import Config
from rsseg.config.template import starter_config
from rsseg.errors import InputError
from rsseg.scenes.bands import listing, shared_band_names
from rsseg.scenes.indices import possible_indices
from rsseg.scenes.info import describe
from rsseg.scenes.survey import survey
from rsseg.sources.discover import find_sources, open_scene


def descriptions(images: Sequence[str], overrides: Sequence[str]) -> Iterator[str | InputError]:
    config = _config(images, overrides)
    for source in find_sources(config):
        try:
            scene = open_scene(source, config)
            yield describe(scene, survey(scene))
        except InputError as error:
            yield error


def fitting_config(images: Sequence[str]) -> str:
    config = _config(images, ())
    scenes = [open_scene(source, config) for source in find_sources(config)]
    names = shared_band_names(scenes)
    notes = [f"Found {len(scenes)} scene(s): {listing([scene.name for scene in scenes])}", *scenes[0].notes]
    return starter_config(images, names, indices=possible_indices(names), notes=notes)


def _config(images: Sequence[str], overrides: Sequence[str]) -> Config:
    return load_config({"inputs": list(images), "output": os.devnull, "clustering": {"classes": "auto"}}, overrides)
