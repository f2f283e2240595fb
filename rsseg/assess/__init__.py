"""Areas, difference rates and accuracy of class rasters.

`counts.count_map` reads a map once. `assessment.assess_counts` turns counts into the figures that `results` lays out,
and `batch.assess_batch` does so for several maps under one legend. `reference` opens what they are compared with.
"""
