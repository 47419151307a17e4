"""A dataset: cases to train on, cases held out to test on, and what was left out."""

from angioflow.records.base import Artifact, Model
from angioflow.records.labels import LabelSet, LabelVersion


class Case(Model):
    """One scan. Its name starts with its study's id, and so does the name of every file of it."""

    name: str
    patient: str
    study: str
    frame: int
    phase: str | None
    """`arterial` or `venous`, by which of the two is brighter; None where that is not known."""
    image: Artifact


class TrainingCase(Case):
    labels: Artifact
    """On the image's grid, with `ignore_value` wherever nothing is to be learned."""
    source: LabelVersion
    """The version that `labels` was made from."""


class HeldOutCase(Case):
    truth: LabelVersion
    """On the image's grid. Its `unsure` mask includes the voxels that this scan lacks."""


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
    """The dataset.json of an nnU-Net raw dataset, whose other files lie beside it."""
    files: list[Artifact]


class Predictions(Model):
    """One model's labels for held-out cases, each on its case's grid."""

    model: str
    label_set: LabelSet
    labels: dict[str, Artifact]
    """By case name."""


def ignore_value(label_set: LabelSet) -> int:
    """nnU-Net wants it above every label."""
    return max(structure.value for structure in label_set.structures) + 1
