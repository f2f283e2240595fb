"""What a run delivers: rasters, styles, polygons, tables and the report."""
