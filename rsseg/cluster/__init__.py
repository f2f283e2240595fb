"""Clustering: arrays in, rules out, with no files and no config.

`settings.Settings.of` fills in a named method's defaults, and `class_count.fit_counted` fits it to weighted `Points`.
The result holds `Rule`s, which give memberships to any points. docs/methods.md has the equations.
"""
