"""Expanding a path, a glob or a folder into the files and products that it means."""

import difflib
import glob
import os
from pathlib import Path

from rsseg.config.schema import Config
from rsseg.errors import InputError
from rsseg.sources.archives import METADATA

_SIDECARS = (
    ".xml", ".aux", ".ovr", ".msk", ".rrd", ".ige", ".hdr", ".prj", ".tfw", ".tifw", ".wld", ".j2w", ".jgw", ".pgw",
    ".qml", ".sta", ".stx", ".txt", ".md", ".csv", ".xlsx", ".pdf", ".html", ".yaml", ".yml", ".rsseg", ".md5", ".log",
    ".shp", ".shx", ".dbf", ".cpg", ".geojson", ".gpkg", ".qgz", "_mtl.json", "thumbs.db", ".properties",
)  # fmt: skip
_OWN_RASTERS = ("landcover.tif", "memberships.tif", "uncertainty.tif", "granules.tif", "mosaic.vrt")


class Expander:
    def __init__(self, config: Config) -> None:
        self._output = Path(config.output).resolve()
        self._cache = config.cache.resolve()
        sections = (config.samples, config.reference, config.aoi, config.sites)
        others = [entry.mask for entry in config.inputs] + [section.path for section in sections if section]
        self._other_roles = {Path(location).resolve() for location in others if location}

    def expand(self, location: str) -> list[Path]:
        path = Path(location)
        try:
            # What exists is taken literally, even with brackets in its name.
            base = next(part for part in (path, *path.parents) if os.path.lexists(part))
            return self._matches(path, base) if glob.has_magic(str(path.relative_to(base))) else self._named(path)
        except OSError as error:
            raise InputError(f"Cannot read {location}: {error.strerror}. Check the path and its permissions.") from None

    def _named(self, path: Path) -> list[Path]:
        require(path)
        if path.name in _OWN_RASTERS and path.resolve().is_relative_to(self._output):
            raise InputError(f"{path} is a result in this run's output folder. Give the imagery, or another `output`.")
        found = self._contents(path, path)
        if not found:
            raise InputError(f"The folder {path} holds no raster or product. Use a glob, such as {path}/**/*.tif.")
        return found

    def _matches(self, pattern: Path, base: Path) -> list[Path]:
        names = glob.glob(str(pattern.relative_to(base)), root_dir=base, recursive=True)  # noqa: PTH207
        matches = [path for name in sorted(names) if self._is_input(path := base / name, base)]
        found = [path for match in matches for path in self._contents(match, base)]
        if not found:
            passed_over = " but results, masks, labels or sidecar files" if names else ""
            raise InputError(f"Nothing matches {pattern}{passed_over}. Check the pattern, and the case of its letters.")
        return found

    def _contents(self, path: Path, base: Path) -> list[Path]:
        """A folder stands for the products whose metadata it holds, else for the files and products in it."""
        if not path.is_dir() or path.suffix == ".zarr" or (path / "hdr.adf").exists():
            return [path]
        children = sorted(child for child in path.iterdir() if self._is_input(child, base))
        if metadata := [child for child in children if METADATA.fullmatch(child.name)]:
            return metadata
        if path.suffix.upper() == ".SAFE" and not any(child.suffix.upper() == ".SAFE" for child in children):
            raise InputError(f"{path} lacks its MTD_MSIL1C.xml or MTD_MSIL2A.xml. Download the whole product.")
        nested = [file for child in children if child.is_dir() for file in sorted(child.glob("*MT[LD]*"))]
        return [child for child in children if not child.is_dir()] + [f for f in nested if METADATA.fullmatch(f.name)]

    def _is_input(self, path: Path, base: Path) -> bool:
        name, real = path.name.lower(), path.resolve()
        if name.startswith(".") or (name.endswith(_SIDECARS) and not METADATA.fullmatch(name)):
            return False
        if name in _OWN_RASTERS and (
            real.is_relative_to(self._output) or any(path.with_name(n).exists() for n in ("areas.csv", "summary.csv"))
        ):
            return False
        # Inputs may lie in the output folder, as with `output: .`, if the pattern starts there.
        return real not in self._other_roles and not any(
            real.is_relative_to(folder) and not base.resolve().is_relative_to(folder)
            for folder in (self._output, self._cache)
        )


def require(path: Path) -> None:
    if os.path.exists(path):  # noqa: PTH110 (Path.exists raises on an overlong name)
        return
    siblings = [child.name for child in path.parent.iterdir()] if os.path.isdir(path.parent) else []  # noqa: PTH112
    if close := difflib.get_close_matches(path.name, siblings, 1, 0.8):
        advice = f"Did you mean {close[0]}?" if close[0] != path.name else "It is a link to nothing."
    elif "\\" in str(path) and os.sep == "/":
        advice = "Separate folders with /, not \\."
    else:
        advice = "Check the path; in a config file it is relative to that file."
    raise InputError(f"{path} does not exist. {advice}")
