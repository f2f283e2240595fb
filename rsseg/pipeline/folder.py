"""The output folder. It knows which files are rsseg's and what they were made from, and touches no others.

Files come in groups, such as one scene's rasters. A group's record loses its key before any of its files changes, and
gains the new key after the last has, so a kill at any moment leaves that group plainly unfinished.
"""

from __future__ import annotations

import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rsseg.core.files import PARTIAL_SUFFIX, key_of, read_json, write_json
from rsseg.errors import OutputError

STATE = ".rsseg"
ASSESSMENT = "assessment"
"""The group of `rsseg assess`, whose names a run uses too."""


@dataclass(frozen=True)
class Record:
    group: str
    key: str | None
    """What the files were made from; None while they are being replaced."""
    facts: dict[str, Any] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    """Relative to the output folder."""
    stamps: dict[str, list[int]] = field(default_factory=dict)
    """Each file's date and checksum as it was written."""


class OutputFolder:
    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path, self._overwrite = path, overwrite
        self._state = path / STATE
        self.records = {record.group: record for record in map(self._read, self._state.glob("records/*.json"))}

    def current(self, group: str, key: str) -> Record | None:
        record = self.records.get(group)
        return record if record and record.key == key and all((self.path / f).exists() for f in record.files) else None

    def holds(self, group: str) -> bool:
        return group in self.records and any((self.path / name).exists() for name in self.records[group].files)

    def is_foreign(self, name: str) -> bool:
        path = self.path / name
        return (path.exists() or path.is_symlink()) and not any(name in r.files for r in list(self.records.values()))

    def require_free(self, name: str) -> None:
        if self.is_foreign(name):
            raise OutputError(
                f"{self.path / name} is in the way, and is not among this output folder's own files. Move it, "
                "or choose another `output`."
            )

    def is_edited(self, name: str) -> bool:
        stamp = next((record.stamps[name] for record in list(self.records.values()) if name in record.stamps), None)
        path = self.path / name
        return (
            stamp is not None and path.exists() and path.stat().st_mtime_ns != stamp[0] and _checksum(path) != stamp[1]
        )

    def require_unedited(self, group: str) -> None:
        for name in self.records[group].files if group in self.records and not self._overwrite else ():
            if self.is_edited(name):
                raise OutputError(
                    f"{self.path / name} has been edited, and this run would replace or remove it. "
                    "Move or rename it, or pass --overwrite."
                )

    def private(self, *parts: str) -> Path:
        """A place for working files that outlast a run."""
        return self._state.joinpath(*parts)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self._state / "scratch", ignore_cleanup_errors=True) as folder:
            Path(folder).chmod(self._state.stat().st_mode)  # Dask workers may run as another user
            yield Path(folder)

    def publish(self, record: Record, staged: Path, into: str = ".") -> None:
        """Replace the group's files by those in the folder `staged`."""
        arrivals = {Path(into, path.name).as_posix(): path for path in sorted(staged.iterdir())}
        for name in arrivals:
            self.require_free(name)
        self.require_unedited(record.group)
        # GIS programs add statistics to a sidecar on their own.
        stamps = {
            name: [path.stat().st_mtime_ns, _checksum(path)]
            for name, path in arrivals.items()
            if not name.endswith(".aux.xml")
        }
        old = self.records[record.group].files if record.group in self.records else []
        self._write(replace(record, key=None, stamps={}, files=sorted({*old, *arrivals})))
        for name in set(old) - set(arrivals):
            (self.path / name).unlink(missing_ok=True)
        (self.path / into).mkdir(exist_ok=True)
        for name, path in arrivals.items():
            path.replace(self.path / name)
        self._write(replace(record, files=list(arrivals), stamps=stamps))

    def withdraw(self, group: str) -> None:
        if record := self.records.get(group):
            self.require_unedited(group)
            self._write(replace(record, key=None))
            for name in record.files:
                (self.path / name).unlink(missing_ok=True)
                with suppress(OSError):  # not yet empty
                    (self.path / name).parent.rmdir()
            self._record_path(group).unlink()
            del self.records[group]

    def disown(self, name: str) -> None:
        """Treat a file as the user's from now on."""
        for record in [record for record in self.records.values() if name in record.files]:
            self._write(
                replace(
                    record,
                    files=[other for other in record.files if other != name],
                    stamps={f: s for f, s in record.stamps.items() if f != name},
                )
            )

    def _record_path(self, group: str) -> Path:
        return self._state / "records" / f"{key_of(group)}.json"

    def _write(self, record: Record) -> None:
        write_json(self._record_path(record.group), asdict(record))
        self.records[record.group] = record

    def _read(self, path: Path) -> Record:
        try:
            record = Record(**read_json(path))
        except (ValueError, TypeError) as error:
            raise OutputError(
                f"{path} is damaged, so the results beside it cannot be trusted. Choose another `output`."
            ) from error
        # A folder may come from someone else, and its records must not name files outside it.
        return replace(
            record, files=[f for f in record.files if not Path(f).is_absolute() and ".." not in Path(f).parts]
        )


def _checksum(path: Path) -> int:
    with path.open("rb") as file:
        return reduce(lambda checksum, part: zlib.crc32(part, checksum), iter(partial(file.read, 2**22), b""), 0)


@contextmanager
def claim(path: Path, cache: Path | None = None, overwrite: bool = False) -> Iterator[OutputFolder]:
    """Hold the folder against other runs. A run that fails before it delivers anything leaves nothing behind."""
    state = path / STATE
    made = [folder for folder in (state, *state.parents) if not folder.exists()]
    own_cache = cache if cache and cache.parent == path else None
    had_cache = own_cache and own_cache.exists()
    try:
        state.mkdir(parents=True, exist_ok=True)
        with FileLock(state / "lock", timeout=0):
            shutil.rmtree(state / "scratch", ignore_errors=True)
            (state / "scratch").mkdir(exist_ok=True)
            for leftover in (
                *state.rglob(f"*{PARTIAL_SUFFIX}"),
                *(own_cache.glob(f"*/*{PARTIAL_SUFFIX}") if own_cache else ()),
            ):
                leftover.unlink()
            folder = OutputFolder(path, overwrite)
            try:
                yield folder
            except ValueError:  # bad input or settings; after any other stop, the granules let the run resume
                if made and not folder.records:
                    shutil.rmtree(state, ignore_errors=True)
                    if own_cache and not had_cache:
                        shutil.rmtree(own_cache, ignore_errors=True)
                    for created in made[1:]:
                        with suppress(OSError):
                            created.rmdir()
                raise
    except Timeout:
        raise OutputError(f"Another rsseg run is writing to {path}. Wait for it, or choose another `output`.") from None
    except OSError as error:
        raise OutputError(
            f"Cannot write {error.filename or path}: {error.strerror or error}. Mend that and run again; "
            "finished work is kept."
        ) from error
