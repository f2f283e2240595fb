"""A whole run: survey, granulate, cluster, paint."""

import shutil
from pathlib import Path

from rsseg.assess.reference import open_reference
from rsseg.config.schema import Config
from rsseg.errors import OutputError
from rsseg.granules.store import FOLDER_PREFIX
from rsseg.model.naming import style
from rsseg.model.saved import load_model
from rsseg.pipeline.batch import Batch
from rsseg.pipeline.deliver import MAP_FILE, MODEL, MODEL_FILE, Delivery, maps_of, refuse_to_replace
from rsseg.pipeline.fitting import Plan
from rsseg.pipeline.folder import OutputFolder, claim
from rsseg.pipeline.progress import Progress
from rsseg.pipeline.result import RunResult
from rsseg.scenes.discover import find_sources
from rsseg.workers import start_workers

DEFAULT_CACHE = ".cache"


def run(config: Config, progress: Progress, overwrite: bool = False, config_file: Path | None = None) -> RunResult:
    output = Path(config.output)
    cache = Path(config.compute.cache or output / DEFAULT_CACHE)
    sources, plan, reference = find_sources(config), Plan.of(config), open_reference(config.reference)
    with start_workers(config.compute.workers, config.compute.scheduler) as workers, claim(output, cache) as folder:
        batch = Batch(config, workers, progress)
        batch.survey(batch.open(sources), plan.model)
        reference.check([one.scene.grid for one in batch.scenes.values()], plan.regions)
        plan.prepare(batch, cache)
        key = plan.model_key(batch)
        if not overwrite:
            refuse_to_replace(folder, batch, key)
        _require_room(folder, batch)

        if plan.model:
            model, seconds = plan.model, 0.0
        elif record := folder.current(MODEL, key):
            model, seconds = load_model(output / MODEL_FILE), record.facts["seconds"]
        else:
            model, seconds = plan.fit(batch, key)
        styling = style(model, config.legend)
        reference.check_legend(styling.legend)

        delivery = Delivery(batch, folder, model, styling, reference, plan.regions, plan.samples, seconds)
        if not overwrite:
            _refuse_to_strand(delivery)
        batch.each("Mapping", list(batch.scenes), delivery.scene)
        with progress.stage("Reporting"):
            whole = delivery.finish(config_file)
        if not config.compute.cache:
            _drop_unused_granules(cache, batch)

    scene_notes = [f"{name}: {note}" for name, one in batch.scenes.items() for note in one.scene.notes]
    sample_notes = plan.samples.notes if plan.samples else ()
    return RunResult(
        output=output,
        model=output / MODEL_FILE,
        report=output / "report.html" if "report" in config.products else None,
        legend=styling.legend,
        maps={name: output / name / MAP_FILE for name in batch.scenes},
        reports=whole.scenes,
        pooled=whole.pooled,
        failures=dict(sorted(batch.failures.items())),
        notes=[*scene_notes, *sample_notes, *model.record["notes"], *batch.notes, *whole.pooled["notes"]],
        fit=model.record,
        seconds=seconds + sum(folder.records[maps_of(name)].facts["seconds"] for name in batch.scenes),
    )


def _require_room(folder: OutputFolder, batch: Batch) -> None:
    """Publishing checks every name; the likeliest clashes are refused before the work instead of after it."""
    names = ["summary.csv", *(f"{name}/{MAP_FILE}" for name in batch.scenes)]
    names += ["report.html"] if "report" in batch.config.products else []
    for name in names + ([] if batch.config.model else [MODEL_FILE]):
        folder.require_free(name)


def _refuse_to_strand(delivery: Delivery) -> None:
    for group in delivery.outdated_groups():
        name = delivery.folder.records[group].facts["scene"]
        if name not in delivery.batch.scenes and delivery.folder.holds(group):
            raise OutputError(
                f"{delivery.folder.path / name} holds a map under another legend, and this run cannot redo it. "
                "Add that scene to `inputs`, pass --overwrite to remove it, or choose another `output`."
            )


def _drop_unused_granules(cache: Path, batch: Batch) -> None:
    """Only in the output's own cache: one that the user named may serve other runs."""
    used = {store.folder for store in batch.stores.values()} if batch.config.compute.keep_cache else set()
    for folder in set(cache.glob(f"{FOLDER_PREFIX}*")) - used:
        shutil.rmtree(folder, ignore_errors=True)
