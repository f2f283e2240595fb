"""The files of a product, whether it lies in a folder, in an archive or behind a URL."""

import re
import tarfile
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath
from urllib.parse import urlsplit
from xml.etree import ElementTree

from rsseg.config.values import is_remote
from rsseg.core import limits
from rsseg.errors import InputError
from rsseg.io import remote
from rsseg.io.datasets import shown

LANDSAT_METADATA = re.compile(r"[^.].*_MTL\.(txt|xml)", re.I)
SENTINEL_METADATA = re.compile(r"MTD_MSIL(1C|2A)\.xml", re.I)
METADATA = re.compile(f"{LANDSAT_METADATA.pattern}|{SENTINEL_METADATA.pattern}", re.I)
ARCHIVE = re.compile(r"(.*?)(\.SAFE)?\.(zip|tar|tar\.gz|tgz)", re.I)
_RASTER = re.compile(r"[^.].*\.(tiff?|jp2|img)", re.I)


@dataclass(frozen=True)
class Package:
    """A product's main file, and the way to the files beside it."""

    origin: str
    main_name: str
    """The metadata file's name; in an archive of a lone raster, that raster's."""
    metadata: bytes
    folder: str
    members: frozenset[str] | None = None
    """In an archive: the paths below `folder`."""

    @classmethod
    def open(cls, location: str) -> "Package":
        """`location` is a metadata file or an archive."""
        name = PurePath(shown(location)).name
        if METADATA.fullmatch(name) and remote.is_http(location):
            return cls(location, name, remote.download(location, limits.MAX_METADATA_BYTES), "")
        if is_remote(location):
            raise InputError(f"{shown(location)}: a product cannot be read from there. Download it first.")
        if METADATA.fullmatch(name):
            with Path(location).open("rb") as file:
                return cls(location, name, file.read(limits.MAX_METADATA_BYTES), str(Path(location).parent))
        try:
            return cls._of_archive(location)
        except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error):
            raise InputError(f"The archive {location} is damaged or cut short. Download it again.") from None

    @classmethod
    def _of_archive(cls, location: str) -> "Package":
        is_zip = location.lower().endswith(".zip")
        with zipfile.ZipFile(location) if is_zip else tarfile.open(location) as archive:
            names = sorted(archive.namelist() if isinstance(archive, zipfile.ZipFile) else archive.getnames())
            found = [name for name in names if METADATA.fullmatch(PurePosixPath(name).name)]
            found = found or [name for name in names if _RASTER.fullmatch(PurePosixPath(name).name)]
            if len({PurePosixPath(name).with_suffix("") for name in found}) != 1:
                raise InputError(
                    f"{location} does not hold exactly one Landsat product, Sentinel-2 product or raster. "
                    "Unpack it, and give the files."
                )
            member = archive.open(found[0]) if isinstance(archive, zipfile.ZipFile) else archive.extractfile(found[0])
            metadata = member.read(limits.MAX_METADATA_BYTES) if member else b""
        main = PurePosixPath(found[0])
        paths = [
            path.relative_to(main.parent) for path in map(PurePosixPath, names) if path.is_relative_to(main.parent)
        ]
        folder = "/".join([f"/vsi{'zip' if is_zip else 'tar'}/{{{location}}}", *main.parent.parts])
        return cls(location, main.name, metadata, folder, frozenset(map(str, paths)))

    def locate(self, relative: str) -> str:
        if not remote.is_http(self.origin):
            return f"{self.folder}/{relative}"
        url = urlsplit(self.origin)
        return url._replace(path=f"{url.path.rpartition('/')[0]}/{relative}").geturl()

    def holds(self, relative: str) -> bool:
        if self.members is not None:
            return relative in self.members
        return remote.is_http(self.origin) or Path(self.folder, relative).is_file()

    def xml(self) -> ElementTree.Element:
        try:
            return ElementTree.fromstring(self.metadata)
        except ElementTree.ParseError as error:
            raise self.damaged(str(error)) from None

    def damaged(self, cause: str) -> InputError:
        return InputError(f"The metadata of {shown(self.origin)} is damaged ({cause}). Download the product again.")
