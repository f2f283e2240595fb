"""model.rsseg: a zip of one JSON document and plain NumPy arrays. docs/batches.md gives the format."""

import dataclasses
import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from rsseg.cluster.engine import Prototypes
from rsseg.cluster.gaussians import Gaussians
from rsseg.cluster.guided import KernelScores, Surroundings
from rsseg.cluster.kernels import Embedded, Embedding, FeatureMap
from rsseg.cluster.mixture import Mixture
from rsseg.cluster.rules import Blend, Merged
from rsseg.core.files import replacing
from rsseg.core.legend import LandClass
from rsseg.core.limits import MAX_MODEL_BYTES
from rsseg.errors import InputError
from rsseg.model.band_group import BandGroup
from rsseg.model.calibration import Calibration, Yardstick
from rsseg.model.features import FeatureSpace
from rsseg.model.model import Model, SceneFit
from rsseg.model.shared_ground import Marks
from rsseg.model.smoothing import Smoothing
from rsseg.version import __version__

FORMAT_VERSION = 1
_DOCUMENT = "model.json"
_TYPES = {
    kind.__name__: kind
    for kind in (
        *(Model, SceneFit, LandClass, FeatureSpace, BandGroup, Smoothing, Calibration, Marks, Yardstick, Surroundings),
        *(Prototypes, Gaussians, Mixture, KernelScores, Embedded, Embedding, FeatureMap, Blend, Merged),
    )
}


def save_model(model: Model, path: Path) -> None:
    numbers: dict[bytes, int] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            buffer = io.BytesIO()
            np.save(buffer, value, allow_pickle=False)
            return {"array": f"{numbers.setdefault(buffer.getvalue(), len(numbers))}.npy"}
        if dataclasses.is_dataclass(value):
            return {
                "type": type(value).__name__,
                **{f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value)},
            }
        if isinstance(value, dict):
            return {"json": value}
        if isinstance(value, tuple):
            return [plain(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    document = json.dumps(
        {"format": "rsseg model", "version": FORMAT_VERSION, "written_by": __version__, "model": plain(model)}
    )
    members = {_DOCUMENT: document.encode(), **{f"{number}.npy": content for content, number in numbers.items()}}
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)


def load_model(path: Path) -> Model:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_MODEL_BYTES:
                raise InputError(
                    f"{path} unpacks to more than the limit of {MAX_MODEL_BYTES:,} bytes for a model; fit it again."
                )
            document = json.loads(archive.read(_DOCUMENT))
            if document["version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} is a model of format version {document['version']}, and this rsseg reads up to "
                    f"version {FORMAT_VERSION}. Upgrade rsseg."
                )
            model = _rebuilt(document["model"], archive)
            model.check()
            return model
    except InputError:
        raise
    except OSError as error:
        raise InputError(
            f"Cannot read the model {path}: {error.strerror}. `model` names the model.rsseg of an earlier run."
        ) from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RuntimeError,
        MemoryError,
    ) as error:
        raise InputError(
            f"{path} is damaged, or is not an rsseg model ({error}). Restore it from a copy, or fit it again."
        ) from error


def _rebuilt(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return tuple(_rebuilt(item, archive) for item in value)
    if not isinstance(value, dict):
        return value
    if "json" in value:
        return value["json"]
    if "array" in value:
        return np.load(io.BytesIO(archive.read(value["array"])), allow_pickle=False)
    return _TYPES[value["type"]](**{name: _rebuilt(item, archive) for name, item in value.items() if name != "type"})
