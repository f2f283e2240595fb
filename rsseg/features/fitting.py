"""Chooses the groups of bands that a scene is seen by, and fits their views. The entry point is `fit_features`.

An image is one group, or one for each of its band sites. A scene of dates and layers has a group for each source.
"""

from dataclasses import replace
from typing import NamedTuple

from numpy.typing import NDArray

from rsseg.cluster.kernels import Views, ViewSource
from rsseg.cluster.settings import Settings
from rsseg.config.schema import MapSettings
from rsseg.errors import ConfigError
from rsseg.features.band_group import COMPONENTS, BandGroup
from rsseg.features.views import FeatureSpace
from rsseg.granules.sample import GranuleSample
from rsseg.scenes.bands import band_index
from rsseg.scenes.indices import bands_of_index
from rsseg.scenes.scene import BandSet, Scene

_VIEWS_OF_KIND = {
    "season": {"spectrum", "near", "neighbours", "object"},
    "terrain": {"spectrum"},
    "other": {"spectrum", "neighbours", "object"},
}
"""Images have all views. The others have no texture to speak of, and each view costs time."""
_COMPONENTS_OF_KIND = {"season": 2 * COMPONENTS, "other": 2 * COMPONENTS}
_SEASON_WEIGHT = 2.0
_LAYER_WEIGHT = 0.3
"""Where a classifier starts to learn their views' weights, beside 1 for those of the scene's composite."""


class FittedFeatures(NamedTuple):
    space: FeatureSpace
    views: list[Views]
    """Of the groups that methods see."""


def fit_features(
    sample: GranuleSample, scene: Scene, limits: NDArray, varies: NDArray, settings: MapSettings, clustering: Settings
) -> FittedFeatures:
    """`limits` are each band's range without its tails, and `varies` tells those that hold more than one value."""
    sets, groups = _groups(scene, varies, settings)
    names_by_group = [
        clustering.views & (_VIEWS_OF_KIND.get(own.kind, clustering.views) if own.is_view else set()) for own in sets
    ]
    fitted = []
    for own, bands, indices in zip(sets, groups, _indices_by_group(scene, groups, settings), strict=True):
        wants_texture = (
            "texture" in clustering.views if settings.features.texture is None else settings.features.texture
        )
        has_texture = bool(wants_texture) and own.is_view and own.kind not in _VIEWS_OF_KIND
        # A random projection takes the components' place.
        components = None if clustering.method.projected else _COMPONENTS_OF_KIND.get(own.kind, COMPONENTS)
        seen = _where_seen(sample, own)
        group = BandGroup.fit(seen, bands, indices, limits, components, has_texture, own.kind)
        # Neighbours differ in season where they are different fields, which is no noise.
        is_whitened = clustering.context and components and own.kind != "season"
        fitted.append(group.against_noise(seen) if is_whitened else group)

    if len(scene.band_sets) == 1:
        space = FeatureSpace.fit(sample, fitted, names_by_group)
        return FittedFeatures(space, space.views)
    space = FeatureSpace.fit(sample, fitted, names_by_group, guide_groups=sum(own.is_guide for own in sets) or 1)
    presences = [own.presence for own in sets if own.presence is not None]
    space = replace(space, presence_bands=tuple(dict.fromkeys(presences)))
    views = []
    for own, rows in zip(sets, space.views, strict=True):
        presence = None if own.presence is None else space.presence_row(own.presence)
        weight = _classifier_weight(own) if clustering.is_classifier(settings.samples is not None) else own.variance
        source = ViewSource(own.name, weight, presence, own.series == 0, own.is_site)
        if own.is_view:
            views.append(rows._replace(source=source))
    return FittedFeatures(space, views)


def _classifier_weight(own: BandSet) -> float:
    return (_SEASON_WEIGHT if own.kind == "season" else 1) * (_LAYER_WEIGHT if own.series else 1)


def _groups(scene: Scene, varies: NDArray, settings: MapSettings) -> tuple[list[BandSet], list[list[int]]]:
    """Each group's set and its varying bands. A source that holds one value only has no group."""
    if settings.sites.groups:
        chosen = [dict.fromkeys(band_index(scene, band) for band in group) for group in settings.sites.groups]
        groups = [[band for band in group if varies[band]] for group in chosen]
        if not all(groups):
            raise ConfigError(f"sites.groups: group {groups.index([]) + 1} holds only constant bands; remove it.")
        return [scene.band_sets[0]] * len(groups), groups
    sets = [own for own in scene.band_sets if varies[own.bands].any()]
    return sets, [[band for band in own.bands if varies[band]] for own in sets]


def _indices_by_group(scene: Scene, groups: list[list[int]], settings: MapSettings) -> list[list[list[int]]]:
    """An index goes with the first group that holds its first band."""
    indices_by_group: list[list[list[int]]] = [[] for _ in groups]
    for index in dict.fromkeys(settings.features.indices):
        pair = bands_of_index(index, scene.image_names)
        home = next((number for number, bands in enumerate(groups) if pair[0] in bands), 0)
        indices_by_group[home].append(pair)
    return indices_by_group


def _where_seen(sample: GranuleSample, own: BandSet) -> GranuleSample:
    """Filled values are smoother than the ground, and would set its scale too fine."""
    if own.presence is None:
        return sample
    is_seen = sample.pick(sample.granules.mean[[own.presence]])[0] > 0.5
    return sample.among(is_seen) if is_seen.sum() > len(own.bands) + 1 else sample
