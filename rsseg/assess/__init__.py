"""Judging a map: areas, difference rates, accuracy and validity."""
