"""The largest input that rsseg takes.

Each limit is set above real use, so that absurd or damaged input is refused at once, with a message that names the
limit, rather than after memory or time has run out. Every layer checks against these, so they stand together.
"""

MAX_PIXELS = 20_000_000_000
"""In one raster: about 160 Sentinel-2 tiles."""
MAX_SIDE = 1_000_000
"""A raster's height or width, in pixels."""
MAX_BANDS = 1_000
"""Hyperspectral scenes have a few hundred."""
MAX_DATE_BANDS = 4_000
"""Dates times bands in one scene: five years of Sentinel-2."""
MAX_LAYERS = 12
"""Beside a scene's dates, where radar layers with the same bands count as one."""
MAX_BLOCK_BYTES = 4_000_000_000
"""One stored block of a raster, which must be decoded whole."""
MAX_METADATA_BYTES = 20_000_000
"""A product's metadata file or a STAC item, which is read whole."""
MAX_CLASSES = 255
"""A map has one byte a pixel, and 0 is nodata."""
MAX_SCENES = 20_000
"""In one batch, whose reports are all held for the summary."""
MAX_REGIONS = 1_024
"""In one scene; each may be a site."""
MAX_GRANULE_SIZE = 1_024
"""In pixels: a cell of 32 x 32."""
MAX_CONFIG_BYTES = 4_000_000
"""Room to list every scene of the largest batch."""
MAX_CONFIG_VALUES = 200_000
"""After YAML's aliases are expanded, which can make a small file huge."""
MAX_MODEL_BYTES = 1_000_000_000
"""A saved model, unpacked."""
