"""Clustering: arrays in, arrays out, no files."""
