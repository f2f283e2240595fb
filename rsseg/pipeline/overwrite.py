"""What a run must not replace unless it is told to overwrite, as it could not be made again."""

from rsseg.errors import OutputError
from rsseg.pipeline.batch import Batch
from rsseg.pipeline.folder import ASSESSMENT, OutputFolder
from rsseg.pipeline.outputs import MAP_FILE, MODEL_FILE, Delivery, maps_of

_REMEDY = "Pass --overwrite to replace them, or choose another `output`."


def refuse_other_results(folder: OutputFolder, batch: Batch, model_key: str) -> None:
    if folder.holds(ASSESSMENT):
        raise OutputError(f"{folder.path} holds the results of `rsseg assess`. {_REMEDY}")
    if any(
        folder.holds(group) and record.facts.get("model", model_key) != model_key
        for group, record in folder.records.items()
    ):
        keep = f"To keep its classes, set `model: {folder.path / MODEL_FILE}`."
        if lost := [f"{name}: {cause}" for name, cause in batch.failures.items() if folder.holds(maps_of(name))]:
            raise OutputError(
                "\n".join([f"{folder.path} holds maps of scenes that now fail. Mend them and run again. {keep}", *lost])
            )
        raise OutputError(
            f"{folder.path} holds the results of another fit, with other inputs or settings. {_REMEDY} {keep}"
        )
    for name, surveyed in batch.scenes.items():
        if folder.holds(maps_of(name)) and folder.records[maps_of(name)].facts["input"] != surveyed.key:
            raise OutputError(
                f"{folder.path / name} holds results that are not of {surveyed.scene.source} as it is now. "
                f"If that is another scene, give it a `name` of its own. {_REMEDY}"
            )


def refuse_to_strand(delivery: Delivery) -> None:
    for group in delivery.outdated_groups():
        name = delivery.folder.records[group].facts["scene"]
        if name not in delivery.batch.scenes and delivery.folder.holds(group):
            raise OutputError(
                f"{delivery.folder.path / name} holds a map under another legend, and this run cannot redo it. "
                "Add that scene to `inputs`, pass --overwrite to remove it, or choose another `output`."
            )


def require_room(folder: OutputFolder, batch: Batch) -> None:
    """Publishing checks every name; the likeliest clashes are refused before the work instead of after it."""
    names = ["summary.csv", *(f"{name}/{MAP_FILE}" for name in batch.scenes)]
    names += ["report.html"] if "report" in batch.config.products else []
    for name in names + ([] if batch.config.model else [MODEL_FILE]):
        folder.require_free(name)
