"""Methods and class counts side by side, from one granulation."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from rsseg.cluster.methods.table import METHODS
from rsseg.cluster.settings import unhonoured
from rsseg.config.load import load_config
from rsseg.config.schema import Config
from rsseg.errors import ConfigError, OutputError, RssegError
from rsseg.io.cache import decoding_session
from rsseg.pipeline.folder import Record, claim
from rsseg.pipeline.progress import Progress
from rsseg.pipeline.run import run
from rsseg.products.report.comparison import write_comparison
from rsseg.sources.discover import find_sources, open_scene

Row = dict[str, Any]

_USUAL_METHODS = ("adaptive", "smkcfcm", "it2fcm", "fcm", "kmeans", "gmm")


def compare(
    config: Config, methods: Sequence[str], counts: Sequence[str], progress: Progress, overwrite: bool
) -> tuple[list[Row], dict[str, str], list[Path]]:
    """Each trial is a whole run in `<output>/compare/`. It goes without the settings that its method refuses.

    Returns a row a trial, the causes for scenes that failed, and the files written.
    """
    if config.model:
        raise ConfigError("`rsseg compare` fits each method anew; remove `model` from the config.")
    if config.samples and counts:
        raise ConfigError("The samples decide the classes, so there are no counts to compare; drop --classes.")
    output, cache = Path(config.output), config.cache
    methods = list(dict.fromkeys(methods or (config.clustering.method, *_USUAL_METHODS)))
    trials = [_trial(config, cache, *pair) for pair in product(methods, dict.fromkeys(counts or [None]))]  # type: ignore[list-item]
    sources, rows, errors = find_sources(config, skip=config.non_inputs), [], []
    failures: dict[str, str] = {}
    with decoding_session(), claim(output, cache, overwrite) as folder:
        with progress.stage("Comparing", len(trials)) as advance:
            for trial in trials:
                row: Row = {"method": trial.clustering.method, "classes": trial.clustering.classes, "error": None}
                try:
                    result = run(trial, Progress(), overwrite)
                except OutputError:
                    raise
                except RssegError as error:
                    errors.append(error)
                    row["error"] = str(error)
                else:
                    failures |= result.failures
                    shown = next(iter(result.maps))
                    row |= {key: result.pooled[key] for key in ("difference_rate", "accuracy")}
                    row |= {"classes": len(result.legend), "seconds": result.seconds, "map": result.maps[shown]}
                    row["validity"] = result.fit["validity"]
                rows.append(row)
                advance(1)
        if len(errors) == len(trials):
            raise errors[0]
        with folder.scratch() as staged:
            scene = open_scene(next(source for source in sources if source.name == shown), config)
            files = [output / path.name for path in write_comparison(staged, rows, scene)]
            folder.publish(Record("comparison", "written anew each time"), staged)
    return rows, failures, files


def _trial(config: Config, cache: Path, method: str, count: str | None) -> Config:
    name = method if count is None else f"{method}-{count}"
    changes = [f"clustering.method={method}", *([f"clustering.classes={count}"] if count else ())]
    trial = load_config(config, changes)
    unused = dict.fromkeys(unhonoured(trial.clustering.method, trial.clustering.model_dump()))
    return trial.model_copy(
        update={
            "output": str(Path(config.output, "compare", name)),
            "clustering": trial.clustering.model_copy(update=unused),
            "granules": trial.granules.model_copy(
                update={"size": None} if METHODS[trial.clustering.method].granule_size else {}
            ),
            "compute": trial.compute.model_copy(update={"cache": str(cache), "keep_cache": True}),
            "products": [],
        }
    )
