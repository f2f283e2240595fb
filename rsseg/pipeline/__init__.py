"""The stages of a run, in order, and the output folder that they fill."""
