"""Reading files of any kind, local or remote: rasters, vectors and tables."""
