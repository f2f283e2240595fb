"""Dates of one place: they share their granules, are compared pixel by pixel, and agree wherever nothing happened.

`places.py` finds them, and `granulation.py` draws their granules and stores the evidence that `alteration.py` weighs.
`coupling.py` decides their classes together, and `transitions.py` makes the change map of two finished ones.
"""
