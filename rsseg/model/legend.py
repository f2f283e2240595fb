"""A model's own legend, and what the config's `legend` makes of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsseg.config.schema import LegendEntry
from rsseg.core.legend import LandClass, Legend, name_key
from rsseg.core.limits import MAX_CLASSES
from rsseg.errors import ConfigError, InputError
from rsseg.labels.opening import Labels
from rsseg.model.colors import color_of_name, covers_of, natural_colors
from rsseg.model.model import Model


@dataclass(frozen=True)
class Styling:
    legend: Legend
    class_of_cluster: tuple[int, ...]
    """For each class of the model, its place in `legend`."""
    spectra: dict[str, Any]


def own_legend(
    spectra: NDArray, band_names: Sequence[str], samples: Labels | None, present: NDArray | None
) -> tuple[Legend, NDArray]:
    """The legend for (cluster, band) mean spectra, and the cluster that each of its classes is.

    Bare clusters are listed as water, vegetation and open ground, each from dark to bright. With samples, the
    clusters are those of their classes that are `present`.
    """
    covers = covers_of(spectra, band_names)
    brightness = (spectra / np.maximum(np.ptp(spectra, axis=0), 1e-30)).sum(1)
    if samples and present is not None:
        values, names = np.take(sample_values(samples), present).tolist(), [samples.classes[i].name for i in present]
        order = np.argsort(values)
    else:
        order = np.lexsort((brightness, covers))
        values = (np.argsort(order) + 1).tolist()
        names = [f"Cluster {value}" for value in values]
    is_numbered = samples is None or sample_values(samples) == [entry.value for entry in samples.classes]
    colors = natural_colors(names, covers, brightness)
    return tuple(LandClass(values[i], names[i], colors[i], samples is not None, is_numbered) for i in order), order


def sample_values(samples: Labels) -> list[int]:
    """Integer labels become the map's values if they all can; otherwise classes are numbered by name."""
    if not 2 <= len(samples.classes) <= MAX_CLASSES:
        raise InputError(
            f"{samples.source} holds {len(samples.classes)} class(es), and a map needs from 2 to {MAX_CLASSES}. "
            "Check `samples.field`, and label every kind of ground in the scene."
        )
    given = [entry.value or 0 for entry in samples.classes]
    if all(1 <= value <= MAX_CLASSES for value in given):
        return given
    keys = [(entry.value or 0, name_key(entry.name)) for entry in samples.classes]
    return [1 + sorted(keys).index(key) for key in keys]


def style(model: Model, entries: Sequence[LegendEntry]) -> Styling:
    """Classes that no entry mentions stay as they are, and keep their value unless an entry takes it."""
    members = [_members(entry, model.legend) for entry in entries]
    listed = [index for group in members for index in group]
    _require_distinct("the cluster", [model.legend[index].value for index in listed])
    _require_distinct("the value", [entry.value for entry in entries if entry.value])
    rest = [index for index in range(len(model.legend)) if index not in listed]
    classes = [_restyled(model.legend[group[0]], entry) for entry, group in zip(entries, members, strict=True)]
    classes += [model.legend[index] for index in rest]
    members += [[index] for index in rest]
    _require_distinct("the name", [name_key(entry.name) for entry in classes])

    for place, given in enumerate(entries):
        if not given.color and classes[place].color in [other.color for other in classes[:place]]:
            classes[place] = replace(classes[place], color=model.legend[members[place][0]].color)
    chosen = {entry.value for entry in entries}
    free = (value for value in count(1) if value not in {entry.value for entry in classes})
    for place, entry in enumerate(classes):
        if entry.value in chosen and not (place < len(entries) and entries[place].value):
            classes[place] = replace(entry, value=next(free))
    order = np.argsort([entry.value for entry in classes])
    place_of = {index: place for place, position in enumerate(order) for index in members[position]}
    class_of_cluster = tuple(place_of[index] for index in range(len(model.legend)))
    return Styling(
        tuple(classes[position] for position in order), class_of_cluster, _merged_spectra(model, class_of_cluster)
    )


def _members(entry: LegendEntry, legend: Legend) -> list[int]:
    values = [own.value for own in legend]
    if entry.clusters:
        if unknown := set(entry.clusters) - set(values):
            raise ConfigError(f"legend: {entry.name} lists the cluster {min(unknown)}, but the model's are {values}.")
        return [values.index(value) for value in entry.clusters]
    names = [name_key(own.name) for own in legend]
    if name_key(entry.name) in names:
        return [names.index(name_key(entry.name))]
    if entry.value in values and legend[values.index(entry.value)].named:
        return [values.index(entry.value)]
    raise ConfigError(
        f"legend: no class is named {entry.name}; the classes are {', '.join(own.name for own in legend)}. "
        "To name clusters, look at a first map, then set `model` and give each entry its `clusters`."
    )


def _restyled(own: LandClass, entry: LegendEntry) -> LandClass:
    named = own.named or name_key(entry.name) != name_key(own.name)
    color = entry.color or (None if own.named else color_of_name(entry.name)) or own.color
    return LandClass(entry.value or own.value, entry.name, color, named, own.numbered or entry.value is not None)


def _require_distinct(what: str, items: Sequence[Any]) -> None:
    if repeated := [item for place, item in enumerate(items) if item in items[:place]]:
        raise ConfigError(f"legend: {what} {repeated[0]} is used twice. To merge clusters, list them in one entry.")


def _merged_spectra(model: Model, class_of_cluster: Sequence[int]) -> dict[str, Any]:
    shares = np.eye(max(class_of_cluster) + 1)[:, class_of_cluster] * (model.class_shares + 1e-12)
    shares /= shares.sum(1, keepdims=True)
    mean, spread = model.class_spectra
    variance = shares @ (spread**2 + mean**2) - (shares @ mean) ** 2
    return {
        "bands": list(model.band_names),
        "mean": (shares @ mean).tolist(),
        "spread": np.sqrt(variance.clip(0)).tolist(),
    }
