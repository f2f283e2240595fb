"""Opening any raster through GDAL, with failures turned into messages."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.errors import CRSError, NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.vrt import WarpedVRT

from rsseg.config.credentials import redact
from rsseg.core.grid import Grid
from rsseg.errors import InputError
from rsseg.io import remote

Result = TypeVar("Result")

_OPTIONS = {
    "GDAL_NUM_THREADS": "1",  # the tiles fill the cores already
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",  # else a cut-off JPEG reads as grey
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",  # else a cut-off PNG reads without an error
    "CPL_VSIL_GZIP_WRITE_PROPERTIES": "NO",  # leave no files beside the inputs
}
_WARP_TOLERANCE_PX = 0.01

# A scene's notes say so once; rasterio would on every open.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


class Handle:
    """A raster that opens on first use, for one thread. With `warped_to`, it is seen on that grid, 0 beyond it."""

    def __init__(self, location: str, warped_to: Grid | None = None) -> None:
        self._location, self._warped_to = location, warped_to
        self._stack = ExitStack()
        self._dataset: DatasetReader | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._dataset = None
        self._stack.close()

    def use(self, action: Callable[[DatasetReader], Result], afresh: bool = False) -> Result:
        """Apply `action` to the open dataset, again after a failure if that may be the network's."""
        on_network = remote.is_on_network(self._location)
        for is_last in remote.attempts():
            try:
                if self._dataset is None:
                    self._dataset = self._stack.enter_context(self._opened(on_network, afresh))
                return action(self._dataset)
            except (RasterioError, CPLE_BaseError, CRSError) as error:
                message = self._explain(error)
                self.close()
                if is_last or not on_network:
                    break
                afresh = True
        # Raised out here, since the cause may quote credentials.
        raise InputError(message)

    @contextmanager
    def _opened(self, on_network: bool, afresh: bool) -> Iterator[DatasetReader]:
        location = self._location
        options: dict[str, Any] = _OPTIONS | (remote.gdal_options(location, afresh) if on_network else {})
        if location.lower().endswith(".jp2"):  # one block takes most of a second, and other tiles are waiting for it
            options["GDAL_NUM_THREADS"] = "ALL_CPUS"
        path = f"/vsicurl/{remote.escaped(location)}" if remote.is_http(location) else location
        with rasterio.Env(**options), rasterio.open(path) as dataset:
            if (grid := self._warped_to) is None:
                yield dataset
                return
            # GDAL warps nothing without a CRS; where one side has none, both are taken to share one.
            source_crs = dataset.crs or grid.crs or "EPSG:3857"
            target = grid.profile() | {"crs": grid.crs or source_crs}
            with WarpedVRT(
                dataset, src_crs=source_crs, src_nodata=None, nodata=None, tolerance=_WARP_TOLERANCE_PX, **target
            ) as warped:
                yield warped

    def _explain(self, error: BaseException) -> str:
        while error.__cause__ is not None:
            error = error.__cause__
        reason = str(error).rstrip(". \n")
        if remote.is_on_network(self._location):
            remedy = "Check the URL and the connection, or download the file"
        elif "not recognized as" in reason:
            reason, remedy = "it is not a raster that GDAL knows", "Give a GeoTIFF or another raster, or a product"
        elif "No such file" in reason or "Permission denied" in reason:
            remedy = "Check the path"
        else:
            remedy = "The file is damaged or cut short; copy or download it again"
        return redact(f"Cannot read {shown(self._location)}: {reason}. {remedy}.")


def shown(location: str) -> str:
    """A location as users know it."""
    return redact(re.sub(r"^/vsi(?:zip|tar)/\{(.*)\}", r"\1", location))


def file_on_disk(location: str) -> Path | None:
    """The local file that holds a location: itself, or the archive around it."""
    if remote.is_on_network(location):
        return None
    if archive := re.match(r"/vsi(?:zip|tar|gzip)/(?:\{(.*)\}|(.*?\.(?:zip|tar|tgz|gz))(?=/|$))", location, re.I):
        location = archive[1] or archive[2]
    return Path(location) if Path(location).exists() else None
