"""What a run delivers: rasters, styles, polygons, tables and the report.

`catalogue` lists the products that a config may ask for, `base` says what a product is, and `rasters.write_maps`
paints a scene and writes its products. The other modules are the formats and algorithms behind them.
"""
