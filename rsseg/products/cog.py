"""Writing a Cloud Optimized GeoTIFF, whole or not at all."""

import os
from pathlib import Path

import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from rsseg.core.grid import Grid
from rsseg.errors import OutputError

UNCACHED = {"GDAL_ONE_BIG_READ": "YES", "VRT_NUM_THREADS": "1"}
"""Reads raw tiles past GDAL's cache, which would fill with them. Options hold for this thread, so no other may read."""
_MAX_THREADS = 8
_MANY_BANDS = 16
_pool_owner: list[int] = []
"""The process that started GDAL's thread pool. A forked child inherits the pool without its threads, and would hang."""


def block_size(band_count: int) -> int:
    """A block holds all bands, and each thread holds a few blocks."""
    return 512 if band_count <= _MANY_BANDS else 128


def overview_steps(grid: Grid, block: int) -> tuple[int, ...]:
    """Halvings, until one block holds the whole raster."""
    blocks_across = -(-max(grid.height, grid.width) // block)
    return tuple(2 << level for level in range((blocks_across - 1).bit_length()))


def write_cog(source: Path, target: Path, block: int, threads: int) -> None:
    """Copy `source` with its overviews."""
    _pool_owner[:] = _pool_owner or [os.getpid()]
    try:
        with rasterio.Env(**UNCACHED):
            rasterio.shutil.copy(
                source,
                target,
                driver="COG",
                compress="DEFLATE",
                level=1,
                blocksize=block,
                bigtiff="IF_SAFER",
                num_threads=min(threads, _MAX_THREADS) if _pool_owner[0] == os.getpid() else 1,
            )
            whole = _is_whole(target)
    except SystemError as error:  # rasterio, when GDAL fails without a message
        raise unwritable(target, "it was cut short") from error
    except (CPLE_BaseError, RasterioError) as error:
        raise unwritable(target, error) from error
    if not whole:
        raise unwritable(target, "it was cut short")


def unwritable(path: Path | str, cause: object) -> OutputError:
    return OutputError(f"Could not write {path}: {cause}. Check that its disk has room, then run again.")


def _is_whole(path: Path) -> bool:
    """GDAL does not raise for the blocks that it fails to write as it closes a file. The finest level comes last."""
    size = path.stat().st_size
    with rasterio.open(path) as raster:
        for (row, column), _ in raster.block_windows(1):
            offset, length = (
                int(raster.get_tag_item(f"BLOCK_{item}_{column}_{row}", "TIFF", bidx=1) or 0)
                for item in ("OFFSET", "SIZE")
            )
            if not offset or not length or offset + length > size:
                return False
    return True
