"""Refuses, before any heavy work, a run that would replace what could not be made again.

A run calls `refuse_other_results` once it knows its model's key, and `refuse_to_strand` once it knows its legend,
unless it is told to overwrite. It always calls `require_room`: files that are not rsseg's are never replaced.
"""

from collections.abc import Iterable, Mapping

from rsseg.config.schema import Config
from rsseg.errors import OutputError
from rsseg.model.surveyed import Surveyed
from rsseg.pipeline.folder import ASSESSMENT, OutputFolder
from rsseg.pipeline.model_file import MODEL_FILE
from rsseg.pipeline.outputs import SUMMARY_FILE, Delivery, maps_of
from rsseg.products.base import MAP_FILE
from rsseg.products.catalogue import run_products

_REMEDY = "Pass --overwrite to replace them, or choose another `output`."


def refuse_other_results(
    folder: OutputFolder, model_key: str, scenes: Mapping[str, Surveyed], failures: Mapping[str, str]
) -> None:
    """Refuse a folder that holds an assessment, another model's results, or maps of other inputs by these names."""
    if folder.holds(ASSESSMENT):
        raise OutputError(f"{folder.path} holds the results of `rsseg assess`. {_REMEDY}")
    if _holds_another_fit(folder, model_key):
        keep = f"To keep its classes, set `model: {folder.path / MODEL_FILE}`."
        lost = [f"{name}: {cause}" for name, cause in failures.items() if folder.holds(maps_of(name))]
        if lost:
            message = f"{folder.path} holds maps of scenes that now fail. Mend them and run again. {keep}"
            raise OutputError("\n".join([message, *lost]))
        raise OutputError(
            f"{folder.path} holds the results of another fit, with other inputs or settings. {_REMEDY} {keep}"
        )
    for name, surveyed in scenes.items():
        if folder.holds(maps_of(name)) and folder.records[maps_of(name)].facts["input"] != surveyed.key:
            raise OutputError(
                f"{folder.path / name} holds results that are not of {surveyed.scene.source} as it is now. "
                f"If that is another scene, give it a `name` of its own. {_REMEDY}"
            )


def refuse_to_strand(delivery: Delivery) -> None:
    """Refuse a new legend that would remove the map of a scene which this run does not paint again."""
    folder = delivery.folder
    for group in delivery.outdated_groups():
        name = folder.records[group].facts["scene"]
        if name not in delivery.scenes and folder.holds(group):
            raise OutputError(
                f"{folder.path / name} holds a map under another legend, and this run cannot redo it. "
                "Add that scene to `inputs`, pass --overwrite to remove it, or choose another `output`."
            )


def require_room(folder: OutputFolder, config: Config, scene_names: Iterable[str]) -> None:
    """Refuse the likeliest clashes with the user's own files now. Publishing checks every name again."""
    names = [SUMMARY_FILE, *(f"{name}/{MAP_FILE}" for name in scene_names)]
    for product in run_products(config.products):
        names += product.files
    if not config.model:
        names.append(MODEL_FILE)
    for name in names:
        folder.require_free(name)


def _holds_another_fit(folder: OutputFolder, model_key: str) -> bool:
    return any(
        record.facts.get("model", model_key) != model_key and folder.holds(group)
        for group, record in folder.records.items()
    )
