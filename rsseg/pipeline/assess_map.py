"""`rsseg assess`: areas, difference rates and accuracy of any class raster, whoever made it.

`assess_class_raster` is the entry point. The legend comes from the raster's own values, names and colour table. The
output folder cannot be a run's, whose files have the same names.
"""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from rsseg.assess.assessment import assess_map
from rsseg.assess.counts import ClassMap
from rsseg.assess.reference import OpenReference, open_reference
from rsseg.assess.results import SceneReport
from rsseg.config.schema import Reference
from rsseg.core import limits
from rsseg.core.files import write_json
from rsseg.core.legend import LandClass, Legend
from rsseg.core.workers import start_workers
from rsseg.errors import ConfigError, InputError, OutputError
from rsseg.io.cache import decoding_session
from rsseg.io.crs import crs_name
from rsseg.io.datasets import FilePath, use_raster
from rsseg.labels.raster import RasterLabels, open_raster_labels
from rsseg.model.colors import distinct_color
from rsseg.pipeline.folder import ASSESSMENT, Record, claim
from rsseg.products.catalogue import REPORT_FILE
from rsseg.products.report.page import SceneEntry, write_report
from rsseg.products.report.pictures import draw_scene
from rsseg.products.styles import hex_color
from rsseg.products.tables import write_tables
from rsseg.version import __version__

_BARE_CLUSTER = re.compile(r"Cluster \d+")
"""The name that rsseg gives a class of unknown meaning."""


def assess_class_raster(
    map_path: FilePath,
    output: FilePath,
    *,
    reference: FilePath | None = None,
    field: str | None = None,
    areas: FilePath | None = None,
    crs: str | None = None,
    stratified: bool = False,
    workers: int | None = None,
) -> SceneReport:
    """Write the tables, report.json and report.html into `output`, and return report.json's content."""
    if reference is None and (field or crs or stratified):
        raise ConfigError("The field, CRS and stratification describe a reference; give one with --reference.")
    settings = {"path": reference, "field": field, "areas": areas, "crs": crs, "stratified": stratified}
    opened = open_reference(Reference.model_validate(settings) if reference or areas else None)
    zero_is_class = any(0 in part.code_of_value for part in opened.parts)
    classes = open_raster_labels(map_path, zero_is_class=zero_is_class)
    legend = _legend_of(classes)
    opened.check([classes.raster.grid])
    opened.check_legend(legend)

    with decoding_session(), claim(Path(output)) as folder:
        if set(folder.records) - {ASSESSMENT}:
            raise OutputError(f"{output} holds the results of a run, which would be mixed up; choose another folder.")
        report = _report(classes, legend, opened, workers)
        with folder.scratch() as staged, folder.scratch() as pictures:
            write_tables(staged, report)
            write_json(staged / "report.json", report)
            # Several values may share a class, and each needs its colour.
            of_each_value = tuple(
                replace(legend[code - 1], value=value) for value, code in classes.code_of_value.items()
            )
            draw_scene(None, Path(os.fspath(map_path)), of_each_value, pictures)
            write_report(staged / REPORT_FILE, [SceneEntry(report["scene"]["name"], report, pictures)])
            folder.publish(Record(ASSESSMENT, classes.fingerprint), staged)
    return report


def _report(classes: RasterLabels, legend: Legend, reference: OpenReference, worker_count: int | None) -> SceneReport:
    grid = classes.raster.grid
    with start_workers(worker_count) as workers:
        class_map = ClassMap(classes.raster, classes.code_of_value)
        assessment = assess_map(class_map, legend, reference=reference, workers=workers)
    if reference.labels and assessment["accuracy"] is None:
        raise InputError(
            f"No pixel that {classes.source} maps has a class in {reference.labels.source}; "
            "check that the two cover the same ground."
        )
    return {
        "scene": {
            "name": Path(classes.source).stem,
            "source": classes.source,
            "width": grid.width,
            "height": grid.height,
            "crs": crs_name(grid.crs) if grid.crs else None,
            "bands": [],
            "notes": list(classes.notes),
            "cloud_pct": None,
            "date": None,
            "sources": [],
        },
        **assessment,
        "legend_fit": None,
        "validity": None,
        "convergence": None,
        "class_count": None,
        "versions": {"rsseg": __version__},
    }


def _legend_of(classes: RasterLabels) -> Legend:
    if len(classes.code_of_value) > limits.MAX_CLASSES:
        raise InputError(
            f"{classes.source} holds {len(classes.code_of_value)} different values, over the limit of "
            f"{limits.MAX_CLASSES} classes; give a class raster, not an image."
        )
    colors = use_raster(classes.raster.path, _color_table)
    return tuple(
        LandClass(value, name, colors.get(value) or distinct_color(code), named=not _BARE_CLUSTER.fullmatch(name))
        for code, value, name in classes.classes
        if value is not None
    )


def _color_table(dataset: DatasetReader) -> dict[int, str]:
    if dataset.colorinterp[0] != ColorInterp.palette:
        return {}
    return {value: hex_color(rgba) for value, rgba in dataset.colormap(1).items()}
