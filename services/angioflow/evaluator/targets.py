"""What is compared with what in each setting, given the two label sets."""

from dataclasses import dataclass

from angioflow.records.label_sets import without_side
from angioflow.records.labels import LabelSet
from angioflow.records.scores import Setting

CLASSES = ("artery", "vein")
_CLASS_NAMES = {*CLASSES, "arteries", "veins"}


@dataclass(frozen=True)
class Target:
    """A structure of the truth."""

    setting: Setting
    name: str
    values: frozenset[int]
    vessel: str | None = None


def targets_of(truth: LabelSet, merge_sides: bool) -> list[Target]:
    targets = [Target("binary", "vessel", _all_values(truth))]
    for vessel in CLASSES:
        if values := _class_values(truth, vessel):
            targets.append(Target("artery_vein", vessel, values, vessel))
    if len(truth.structures) > 1 and {s.name.casefold() for s in truth.structures} - _CLASS_NAMES:
        named = _named_values(truth, merge_sides)
        vessels = {structure.value: structure.vessel for structure in truth.structures}
        targets += [Target("named", n, v, vessels[min(v)]) for n, v in named.items()]
    return targets


def answer_to(
    target: Target, prediction: LabelSet, merge_sides: bool
) -> tuple[frozenset[int], bool]:
    """The predicted values that stand for a target, and whether they stand for more than it.

    The paper's rule: a model that does not name a vessel answers with its class, and one that
    has no classes answers with all its vessels.
    """
    if target.setting == "binary":
        return _all_values(prediction), False
    if target.setting == "named":
        for name, values in _named_values(prediction, merge_sides).items():
            if name.casefold() == target.name.casefold():
                return values, False
    if target.vessel and any(structure.vessel for structure in prediction.structures):
        return _class_values(prediction, target.vessel), target.setting == "named"
    return _all_values(prediction), True


def _all_values(labels: LabelSet) -> frozenset[int]:
    return frozenset(structure.value for structure in labels.structures)


def _class_values(labels: LabelSet, vessel: str) -> frozenset[int]:
    return frozenset(s.value for s in labels.structures if s.vessel == vessel)


def _named_values(labels: LabelSet, merge_sides: bool) -> dict[str, frozenset[int]]:
    named: dict[str, frozenset[int]] = {}
    for structure in labels.structures:
        name = without_side(structure.name) if merge_sides else structure.name
        named[name] = named.get(name, frozenset()) | {structure.value}
    return named
