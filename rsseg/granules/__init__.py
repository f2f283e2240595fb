"""Superpixels: weighted granules with a neighbour graph, and their store."""
