"""A scene of several dates and layers, made into one image with no gaps, so that all later stages can stay as they are.

A `Stack` holds the layers as they were opened, and `look.py` samples them. A `Layout`, which a model keeps, says which
bands they become. `series.py` completes one source's dates, and a `ComposedScene` reads the result.
"""
