"""Paints each scene and publishes its files, then those of the whole run. Files that are current stay as they are."""

from __future__ import annotations

import shutil
import time
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

import numba
import numpy
import rasterio

from rsseg.assess.batch import BatchAssessment, MappedScene, assess_batch
from rsseg.assess.reference import OpenReference
from rsseg.assess.scene import assess_map
from rsseg.config.load import dump_config
from rsseg.core.files import Json, key_of, read_json, write_json
from rsseg.core.workers import Workers
from rsseg.io.crs import crs_name
from rsseg.labels.opening import Labels
from rsseg.labels.regions import Regions
from rsseg.model.adapt import adapt_to_scene
from rsseg.model.format.archive import save_model
from rsseg.model.legend import Styling
from rsseg.model.model import Model
from rsseg.model.predict import ScenePainter
from rsseg.pipeline import notes
from rsseg.pipeline.batch import Batch
from rsseg.pipeline.folder import ASSESSMENT, OutputFolder, Record
from rsseg.products.rasters import write_maps
from rsseg.products.tables import write_changes, write_summary, write_tables
from rsseg.scenes.bands import listing
from rsseg.version import __version__

MODEL_FILE, MAP_FILE, CONFIG_FILE = "model.rsseg", "landcover.tif", "config.yaml"
MODEL, RUN = "model", "run"
VERSIONS = {
    "rsseg": __version__,
    "gdal": rasterio.__gdal_version__,
    "numpy": numpy.__version__,
    "numba": numba.__version__,
}


def maps_of(scene: str) -> str:
    return f"maps/{scene}"


def tables_of(scene: str) -> str:
    return f"tables/{scene}"


@dataclass
class Delivery:
    batch: Batch
    folder: OutputFolder
    model: Model
    styling: Styling
    reference: OpenReference
    regions: Regions | None
    samples: Labels | None
    fit_seconds: float
    _begun: bool = False
    _beginning: Lock = field(default_factory=Lock)

    @cached_property
    def legend_key(self) -> str:
        return key_of(self.model.key, self.styling.legend, self.styling.class_of_cluster)

    def outdated_groups(self) -> list[str]:
        """Those that would otherwise stand beside the new results under another legend, or for a changed scene."""
        outdated = []
        for group, record in self.folder.records.items():
            if "legend" in record.facts:
                surveyed = self.batch.scenes.get(record.facts["scene"])
                is_changed = surveyed and surveyed.key != record.facts["input"]
                outdated += [group] if is_changed or record.facts["legend"] != self.legend_key else []
        return outdated

    def scene(self, name: str, workers: Workers) -> None:
        config, scene_key = self.batch.config, self.batch.scenes[name].key
        products: list[str] = sorted(set(config.products) - {"mosaic"})
        regions_key = self.regions and self.regions.fingerprint
        key = key_of(__version__, self.legend_key, scene_key, products, config.min_area_ha, regions_key)
        tables_key = key_of(key, self.reference.fingerprint, self.samples and self.samples.fingerprint)
        facts = {"model": self.model.key, "legend": self.legend_key, "scene": name, "input": scene_key}
        maps, quiet = self.folder.current(maps_of(name), key), workers.quiet
        if maps and self.folder.current(tables_of(name), tables_key):
            return workers.on_progress(1)
        with self.folder.scratch() as staged, self.folder.scratch() as scratch:
            classes = self.folder.path / name / MAP_FILE
            if not maps:
                self.folder.require_unedited(maps_of(name))
                classes, findings = self._paint(name, products, staged, scratch, workers)
                maps = Record(maps_of(name), key, facts | findings)
            assessment = assess_map(
                classes,
                self.styling.legend,
                reference=self.reference,
                regions=self.regions,
                samples=self.samples,
                workers=quiet,
            )
            self._begin()
            if any(staged.iterdir()):
                self.folder.withdraw(tables_of(name))
                self.folder.publish(maps, staged, name)
        self._publish_tables(Record(tables_of(name), tables_key, facts), self._report(name, assessment, maps.facts))

    def finish(self) -> BatchAssessment:
        self._begin()
        names, legend, config = list(self.batch.scenes), self.styling.legend, self.batch.config
        reports = {name: read_json(self.folder.path / name / "report.json") for name in names}
        mapped = [MappedScene(name, self.folder.path / name / MAP_FILE, report) for name, report in reports.items()]
        whole = assess_batch(
            mapped,
            legend,
            reference=self.reference,
            regions=self.regions,
            samples=self.samples,
            workers=self.batch.workers,
        )
        for name, assessment in whole.scenes.items():
            if reports[name] != (revised := reports[name] | assessment):
                self._publish_tables(self.folder.records[tables_of(name)], revised)
            whole.scenes[name] = revised
        self.batch.notes += [note for report in whole.scenes.values() for note in notes.of_scene(report)]
        self.batch.notes += notes.of_classes(whole.pooled)
        if earlier := self._earlier_reports():
            self.batch.notes.append(
                f"The maps of {listing(list(earlier))} are from an earlier run under this legend, and are unchanged. "
                "summary.csv lists them; the report and the totals do not."
            )

        with self.folder.scratch() as staged:
            # A relative `output` lets the folder be moved.
            settings = dump_config(config.model_copy(update={"output": "."}))
            (staged / ("config.resolved.yaml" if self.folder.is_foreign(CONFIG_FILE) else CONFIG_FILE)).write_text(
                settings, "utf-8"
            )
            write_summary(staged / "summary.csv", earlier | whole.scenes, self.batch.failures)
            if len(names) > 1:
                write_tables(staged, whole.pooled)
            if whole.changes:
                write_changes(staged / "changes.csv", whole.changes)
            if "report" in config.products:
                self._write_page(staged / "report.html", whole, settings)
            self.folder.publish(Record(RUN, self.legend_key, {"model": self.model.key}), staged)
        self.folder.withdraw("mosaic")
        if "mosaic" in config.products:
            self._publish_mosaic([scene.map_path for scene in mapped])
        return whole

    def _earlier_reports(self) -> dict[str, Json]:
        names = sorted(
            name
            for record in self.folder.records.values()
            if record.group == tables_of(name := record.facts.get("scene", ""))
            and name not in self.batch.scenes
            and record.key
            and self.folder.current(record.group, record.key)
        )
        return {name: read_json(self.folder.path / name / "report.json") for name in names}

    def _begin(self) -> None:
        """Clear what is outdated only now that there is something to put in its place."""
        with self._beginning:
            if self._begun:
                return
            self.folder.withdraw(ASSESSMENT)
            if outdated := self.outdated_groups():
                groups = [RUN, "mosaic", *sorted(outdated, reverse=True)]
                for group in groups:
                    self.folder.require_unedited(group)
                for group in groups:
                    self.folder.withdraw(group)
            given, own = self.batch.config.model, self.folder.path / MODEL_FILE
            is_saved = (
                self.folder.current(MODEL, self.model.key)
                and not self.batch.config.legend
                and not self.folder.is_edited(MODEL_FILE)
            )
            if not is_saved and not (given and not self.batch.config.legend and own.exists() and own.samefile(given)):
                with self.folder.scratch() as staged:
                    save_model(self.model, staged / MODEL_FILE)
                    self.folder.publish(
                        Record(MODEL, self.model.key, {"model": self.model.key, "seconds": self.fit_seconds}), staged
                    )
            self._begun = True

    def _paint(
        self, name: str, products: list[str], staged: Path, scratch: Path, workers: Workers
    ) -> tuple[Path, Json]:
        config, legend = self.batch.config, self.styling.legend
        granulated = self.batch.granulate(name, workers.quiet)
        started = time.perf_counter()
        adapted = workers.call(adapt_to_scene, self.model, granulated, self.regions)
        findings: Json = {"legend_fit": adapted.legend_fit, "validity": adapted.validity}
        painter = ScenePainter.of(self.model, adapted, granulated.store, self.styling)
        classes = write_maps(
            painter, granulated.scene.grid, legend, products, config.min_area_ha, staged, scratch, workers
        )
        findings["seconds"] = time.perf_counter() - started
        if "report" in products:
            from rsseg.products.report.pictures import draw_scene

            self._begin()
            draw_scene(granulated.scene, classes, legend, self._pictures(name), scratch, workers.quiet)
        if not config.compute.keep_cache:
            shutil.rmtree(granulated.store.folder, ignore_errors=True)
        return classes, findings

    def _pictures(self, name: str) -> Path:
        return self.folder.private("pictures", name)

    def _report(self, name: str, assessment: Json, findings: Json) -> Json:
        surveyed = self.batch.scenes[name]
        scene, grid = surveyed.scene, surveyed.scene.grid
        about = {
            "name": name,
            "source": scene.source,
            "width": grid.width,
            "height": grid.height,
            "crs": crs_name(grid.crs) if grid.crs else None,
            "bands": list(scene.band_names),
            "notes": list(scene.notes),
            "cloud_pct": None if surveyed.cloud_share is None else 100 * surveyed.cloud_share,
        }
        fit = {key: findings[key] for key in ("legend_fit", "validity")}
        of_model = {key: self.model.diagnostics.get(key) for key in ("convergence", "class_count")}
        return {"scene": about, **assessment, **fit, **of_model, "versions": VERSIONS}

    def _publish_tables(self, record: Record, report: Json) -> None:
        with self.folder.scratch() as staged:
            write_tables(staged, report)
            write_json(staged / "report.json", report)
            self.folder.publish(record, staged, record.facts["scene"])

    def _write_page(self, path: Path, whole: BatchAssessment, settings: str) -> None:
        from rsseg.products.report.page import SceneEntry, write_report

        entries = [SceneEntry(name, report, self._pictures(name)) for name, report in whole.scenes.items()]
        entries += [SceneEntry(name, error=cause) for name, cause in sorted(self.batch.failures.items())]
        fit = self.model.diagnostics | {
            "spectra": self.styling.spectra,
            "notes": self.model.diagnostics["notes"] + self.batch.notes,
        }
        write_report(path, entries, fit=fit, settings=settings, pooled=whole.pooled, changes=whole.changes)

    def _publish_mosaic(self, maps: list[Any]) -> None:
        from rsseg.products.mosaic import write_mosaic

        with self.folder.scratch() as staged:
            write_mosaic(staged / "mosaic.vrt", maps, self.styling.legend, self.folder.path)
            self.folder.publish(Record("mosaic", self.legend_key, {"model": self.model.key}), staged)
