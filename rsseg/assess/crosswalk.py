"""Deciding which of a reference's classes each of a map's classes stands for."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from rsseg.core.legend import LandClass, Legend, name_key
from rsseg.io.tables import whole_number
from rsseg.labels.opening import LabelClass

_PLACEHOLDER = re.compile(r"(?:class )?(-?\d+)")


class Classed(Protocol):
    """A spatial reference or a table of areas."""

    @property
    def source(self) -> str: ...
    @property
    def classes(self) -> tuple[LabelClass, ...]: ...
    @property
    def code_of_value(self) -> dict[int, int]: ...


@dataclass(frozen=True)
class Crosswalk:
    """What the user said: `reference.classes` and `reference.ignore`."""

    classes: Mapping[str, Sequence[int | str]] = field(default_factory=dict)
    ignore: Sequence[int | str] = ()


@dataclass
class JointClass:
    """A class of the map, some classes of the reference, or both."""

    name: str
    mapped: LandClass | None = None
    members: list[LabelClass] = field(default_factory=list)
    matched_to: str | None = None
    """For a bare cluster: the name of the class that suits it best."""

    def heading(self) -> dict[str, Any]:
        """The keys that start this class's row in a report."""
        target = self.matched_to
        target = f"reference {target}" if target and whole_number(target) is not None else target
        return {
            "name": f"{self.name} ({target})" if target else self.name,
            "value": self.mapped.value if self.mapped else None,
            "reference_classes": [member.name for member in self.members],
        }


@dataclass(frozen=True)
class Join:
    classes: list[JointClass]
    """The legend's classes in order, then those that only the reference has."""
    notes: list[str]

    @property
    def is_best_case(self) -> bool:
        return any(joint.matched_to for joint in self.classes)

    @property
    def is_empty(self) -> bool:
        return not any(joint.mapped and joint.members for joint in self.classes)

    def of_map(self, amounts: NDArray) -> NDArray:
        """Amounts along the first axis, from the legend's classes to the joint ones."""
        return np.concatenate(
            [amounts, np.zeros((len(self.classes) - len(amounts), *amounts.shape[1:]), amounts.dtype)]
        )

    def of_reference(self, amounts: NDArray) -> NDArray:
        """Amounts along the last axis, from the reference's classes to the joint ones."""
        columns = [[member.code - 1 for member in joint.members] for joint in self.classes]
        return np.stack([amounts[..., positions].sum(axis=-1) for positions in columns], axis=-1)


def find_classes(reference: Classed, entry: int | str) -> list[LabelClass]:
    """The reference's class that a value or a name in the config means, if there is one."""
    value = whole_number(str(entry))
    code = None if value is None else reference.code_of_value.get(value)
    return [known for known in reference.classes if known.code == code or name_key(known.name) == name_key(str(entry))]


def join_classes(legend: Legend, reference: Classed, crosswalk: Crosswalk) -> Join:
    """Join by the crosswalk, then by name, then by value. Bare clusters join only where the crosswalk names them."""
    joints = [JointClass(entry.name, entry) for entry in legend]
    ignored = {known for entry in crosswalk.ignore for known in find_classes(reference, entry)}
    free = [known for known in reference.classes if known not in ignored]
    for name, entries in crosswalk.classes.items():
        joint = _joint_named(joints, name)
        listed = {known for entry in entries for known in find_classes(reference, entry)}
        joint.members += [known for known in free if known in listed]
        free = [known for known in free if known not in listed]

    by_name = {name_key(joint.name): joint for joint in joints if joint.mapped is None or joint.mapped.named}
    for known in free.copy():
        if name_key(known.name) in by_name:
            by_name[name_key(known.name)].members.append(known)
            free.remove(known)

    notes = _join_by_value(joints, free, reference)
    joints += [JointClass(known.name, None, [known]) for known in free]
    return Join([joint for joint in joints if joint.mapped or joint.members], notes)


def match_clusters(join: Join, overlaps: NDArray[np.int64]) -> Join:
    """Pair bare clusters one-to-one with the classes left over, for the most agreement in (class, reference class)."""
    clusters = [
        at for at, joint in enumerate(join.classes) if joint.mapped and not (joint.mapped.named or joint.members)
    ]
    targets = [at for at, joint in enumerate(join.classes) if joint.mapped is None]
    if not clusters or not targets:
        return join
    from scipy.optimize import linear_sum_assignment

    agreement = join.of_reference(overlaps)[np.ix_(clusters, targets)]
    pairs = zip(*linear_sum_assignment(agreement, maximize=True), strict=True)
    return _merged(join, {clusters[row]: targets[column] for row, column in pairs if agreement[row, column]})


def carry_matches(join: Join, spatial: Join) -> Join:
    """Give bare clusters, in a join with a table, the classes that they matched in the spatial reference."""
    targets: dict[int, int] = {}
    for at, matched in enumerate(spatial.classes):
        if matched.matched_to is None:
            continue
        for target, joint in enumerate(join.classes):
            is_free = joint.mapped is None and target not in targets.values()
            if is_free and at not in targets and _are_alike(matched, joint):
                targets[at] = target
    return _merged(join, targets)


def _are_alike(matched: JointClass, joint: JointClass) -> bool:
    if name_key(matched.matched_to or "") == name_key(joint.name):
        return True
    values = {member.value for member in matched.members} & {member.value for member in joint.members}
    return bool(values - {None}) and (_is_placeholder(matched.matched_to or "") or _is_placeholder(joint.name))


def _merged(join: Join, target_of_cluster: Mapping[int, int]) -> Join:
    classes = list(join.classes)
    for at, target in target_of_cluster.items():
        classes[at] = JointClass(classes[at].name, classes[at].mapped, classes[target].members, classes[target].name)
    return Join([joint for at, joint in enumerate(classes) if at not in target_of_cluster.values()], join.notes)


def _joint_named(joints: list[JointClass], name: str) -> JointClass:
    """The map's class of that name or value, else a new class that only the reference has."""
    named = [joint for joint in joints if name_key(joint.name) == name_key(name)]
    valued = [joint for joint in joints if joint.mapped and joint.mapped.value == whole_number(name)]
    if not (named or valued):
        joints.append(JointClass(name))
    return (named or valued or joints[-1:])[0]


def _join_by_value(joints: Sequence[JointClass], free: list[LabelClass], reference: Classed) -> list[str]:
    """Two different names are two classes, unless no name at all is shared, as between two languages."""
    names_are_shared = any(joint.mapped and joint.members for joint in joints)
    guesses = []
    for joint in joints:
        if joint.mapped is None or not joint.mapped.named or joint.members:
            continue
        # A sample label of 0 or 300 cannot be a pixel value, and lives on only in the name.
        numbered = _PLACEHOLDER.fullmatch(name_key(joint.name))
        if not (numbered or joint.mapped.numbered):
            continue
        code = reference.code_of_value.get(int(numbered[1]) if numbered else joint.mapped.value)
        for known in [known for known in free if known.code == code]:
            if names_are_shared and not (_is_placeholder(known.name) or _is_placeholder(joint.name)):
                continue
            joint.members.append(known)
            free.remove(known)
            if not _is_placeholder(joint.name):
                guesses.append(f"{joint.name} = {known.name}")
    if not guesses:
        return []
    return [
        f"Classes are joined to {reference.source} by value ({', '.join(guesses)}); "
        "if it numbers them otherwise, set `reference.classes`."
    ]


def _is_placeholder(name: str) -> bool:
    return _PLACEHOLDER.fullmatch(name_key(name)) is not None
