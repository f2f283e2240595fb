"""A whole run: survey, granulate, cluster, paint."""

import shutil
from dataclasses import replace
from pathlib import Path

from rsseg.assess.reference import open_reference
from rsseg.config.schema import Config
from rsseg.core.workers import start_workers
from rsseg.granules.store import FOLDER_PREFIX
from rsseg.io.cache import decoding_session
from rsseg.model.format.archive import load_model
from rsseg.model.legend import style
from rsseg.model.model import Model
from rsseg.pipeline import overwrite as overwriting
from rsseg.pipeline.batch import Batch
from rsseg.pipeline.folder import OutputFolder, claim
from rsseg.pipeline.mapper import Plan
from rsseg.pipeline.outputs import CONFIG_FILE, MODEL, MODEL_FILE, Delivery
from rsseg.pipeline.progress import Progress
from rsseg.pipeline.result import RunResult
from rsseg.sources.discover import find_sources


def run(config: Config, progress: Progress, overwrite: bool = False, config_file: Path | None = None) -> RunResult:
    sources = find_sources(config, skip=config.non_inputs)
    plan, reference = Plan.of(config), open_reference(config.reference)
    config, output, cache = plan.config, Path(config.output), config.cache
    with (
        start_workers(config.compute.workers, config.compute.scheduler) as workers,
        decoding_session(config.compute.scheduler),
        claim(output, cache, overwrite) as folder,
    ):
        resolved = output / CONFIG_FILE
        if folder.is_edited(CONFIG_FILE) or (config_file and resolved.exists() and resolved.samefile(config_file)):
            folder.disown(CONFIG_FILE)
        batch = Batch(config, workers, progress)
        batch.survey(batch.open(sources), plan.model)
        reference.check([one.scene.grid for one in batch.scenes.values()], plan.regions)
        plan.prepare(batch, cache)
        key = plan.model_key(batch)
        if not overwrite:
            overwriting.refuse_other_results(folder, key, batch.scenes, batch.failures)
        overwriting.require_room(folder, config, batch.scenes)

        model, seconds = (plan.model, 0.0) if plan.model else _fitted_before(folder, key) or plan.fit(batch, key)
        model = replace(model, legend_entries=tuple(config.legend))
        styling = style(model)
        reference.check_legend(styling.legend)

        delivery = Delivery(
            folder,
            config,
            batch.scenes,
            batch.granulate,
            model,
            styling,
            reference,
            plan.regions,
            plan.samples,
            seconds,
        )
        if not overwrite:
            overwriting.refuse_to_strand(delivery)
        mapped = batch.each("Mapping", list(batch.scenes), delivery.scene)
        with progress.stage("Reporting"):
            delivered = delivery.finish(mapped, batch.failures, batch.notes, workers)
        if not config.compute.cache:
            _drop_unused_granules(cache, batch)

    sample_notes = plan.samples.notes if plan.samples else ()
    return RunResult(
        output=output,
        model=output / MODEL_FILE,
        report=delivered.report,
        legend=styling.legend,
        maps=delivered.maps,
        reports=delivered.reports,
        pooled=delivered.pooled,
        failures=dict(sorted(batch.failures.items())),
        notes=[*sample_notes, *model.diagnostics["notes"], *batch.notes, *delivered.notes, *delivered.pooled["notes"]],
        fit=model.diagnostics,
        seconds=seconds + delivered.seconds,
    )


def _fitted_before(folder: OutputFolder, key: str) -> tuple[Model, float] | None:
    record = folder.current(MODEL, key)
    if record is None or folder.is_edited(MODEL_FILE):
        return None
    return load_model(folder.path / MODEL_FILE), record.facts["seconds"]


def _drop_unused_granules(cache: Path, batch: Batch) -> None:
    """Only in the output's own cache: one that the user named may serve other runs."""
    used = {store.folder for store in batch.stores.values()} if batch.config.compute.keep_cache else set()
    for folder in set(cache.glob(f"{FOLDER_PREFIX}*")) - used:
        shutil.rmtree(folder, ignore_errors=True)
