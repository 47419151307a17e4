"""A dataset: cases to train on, cases held out to test on, and what was left out."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Literal, TypeVar

from pydantic import Field

from angioflow.records.base import Artifact, Model
from angioflow.records.labels import LabelSet, LabelVersion

Task = Literal["cta", "lsa"]
"""Vessels in CTA, or lenticulostriate arteries in black-blood MRI."""
ItemT = TypeVar("ItemT")

# As in R-ICA, M1_l, leftMCA and LICA. A false alarm costs only the mirroring.
_SIDE = re.compile(r"(?i:left|right|(?<![a-z])[lr]t?(?![a-z]))|^[LRlr][A-Z]")


class Case(Model):
    """One scan. Its name starts with its study's id, and so does the name of every file of it."""

    name: str
    patient: str
    study: str
    frame: int
    image: Artifact


class LabelOrigin(Model):
    """The label version behind a case. It is no Artifact, since a model outlives the file."""

    kind: str
    key: str
    sha256: str

    @classmethod
    def of(cls, version: LabelVersion) -> "LabelOrigin":
        return cls(kind=version.kind, key=version.labels.key, sha256=version.labels.sha256)


class TrainingCase(Case):
    labels: Artifact
    """The labels on the image's grid, with `ignore_value` wherever nothing is to be learned."""
    origin: LabelOrigin
    more_channels: list[Artifact] = Field(default_factory=list)
    """What the network takes after the image, on its grid."""


class HeldOutCase(Case):
    truth: LabelVersion
    """On the image's grid. Its `unsure` mask includes the voxels that its study's scans lack."""
    labels: Artifact | None = None
    """As a training case's."""


class Exclusion(Model):
    study: str
    reason: str


class Dataset(Model):
    name: str
    label_set: LabelSet
    channel: str
    """nnU-Net's name for the kind of image; it normalises `CT` apart from the rest."""
    training: list[TrainingCase]
    held_out: list[HeldOutCase]
    folds: list[list[str]]
    """The patients that each fold validates on."""
    exclusions: list[Exclusion]
    description: Artifact
    """The dataset.json of an nnU-Net raw dataset."""
    files: list[Artifact]
    """The tables of its cases and folds."""
    task: Task = "cta"
    usual_noise: tuple[float, float] | None = None
    """The lower and the upper quartile of the noise in black-blood scans."""


def grouped(items: Iterable[ItemT], key: Callable[[ItemT], Hashable]) -> list[list[ItemT]]:
    """The items that share a key, such as cases by study, in the order in which they come."""
    groups: dict[Hashable, list[ItemT]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def has_sides(label_set: LabelSet) -> bool:
    """Whether any label names a side. Such labels must not be mirrored in training or
    prediction."""
    return any(_SIDE.search(structure.name) for structure in label_set.structures)


def ignore_value(label_set: LabelSet) -> int:
    """The label for voxels to leave out. nnU-Net wants it above every other label."""
    return max(structure.value for structure in label_set.structures) + 1


def label_names(label_set: LabelSet) -> dict[str, int]:
    """The `labels` of a dataset.json. nnU-Net allows no gaps, and TopCoW's values have some."""
    ignore, names = ignore_value(label_set), {s.value: s.name for s in label_set.structures}
    values = {names.get(value, f"unused_{value}"): value for value in range(1, ignore)}
    return {"background": 0, **values, "ignore": ignore}


def description_of(channels: Sequence[str], label_set: LabelSet, cases: int) -> dict[str, object]:
    """The content of a dataset.json."""
    return {
        "channel_names": {str(index): name for index, name in enumerate(channels)},
        "labels": label_names(label_set),
        "numTraining": cases,
        "file_ending": ".nii.gz",
        # With it, stock nnU-Net too predicts the same for a scan however its axes are stored.
        "overwrite_image_reader_writer": "SimpleITKIOWithReorient",
    }
