"""Whether a model's labels look like a head's vessels."""

from dataclasses import dataclass

import numpy as np

from angioflow.imaging.sparse import nonzero_voxels
from angioflow.imaging.volume import Volume
from angioflow.records.labels import LabelSet
from angioflow.records.study import Finding
from angioflow.segmenter.predictor import Labelling
from angioflow.vessels.components import component_numbers

# The arteries of the circle of Willis alone hold more than the first, and a head's whole blood
# volume is less than the second.
_VESSEL_LIMITS_ML = (0.3, 400)
_SMALL_PIECE_ML = 0.02
_MIN_CONFIDENCE = 0.885
_MAX_LOOSE_SHARE = 0.3
_MAX_CONTACT_SHARE = 0.02


@dataclass(frozen=True)
class Shape:
    loose_share: float
    """Of the volume, in pieces under 0.02 ml. A head's vessels are a few large trees."""
    contact_share: float
    """Of the voxels, those of an artery that touch a vein, or the reverse. There are many where
    vessels change their label midway."""

    @classmethod
    def of(cls, labels: Volume, label_set: LabelSet) -> "Shape":
        voxels, values = nonzero_voxels(labels)
        voxel_ml = labels.grid.voxel_mm3 / 1000
        pieces_ml = np.bincount(component_numbers(voxels)) * voxel_ml
        artery, vein = (
            np.isin(values, [s.value for s in label_set.structures if s.vessel == kind])
            for kind in ("artery", "vein")
        )
        pairs = voxels.pairs
        touching = np.unique(pairs[:, artery[pairs].any(axis=0) & vein[pairs].any(axis=0)])
        return cls(
            loose_share=float(pieces_ml[pieces_ml < _SMALL_PIECE_ML].sum() / pieces_ml.sum()),
            contact_share=len(touching) / len(voxels),
        )


def label_findings(labelling: Labelling, label_set: LabelSet) -> list[Finding]:
    labels, confidence = labelling.labels, labelling.confidence
    volume_ml = np.count_nonzero(labels.voxels) * labels.grid.voxel_mm3 / 1000
    if not _VESSEL_LIMITS_ML[0] <= volume_ml <= _VESSEL_LIMITS_ML[1]:
        message = (
            f"The model labelled {volume_ml:.1f} ml, which cannot be a head's vessels. Check "
            "the scan, or use a better trained model."
        )
        return [Finding(code="vessel_volume", verdict="fail", message=message)]
    shape, reasons = Shape.of(labels, label_set), {}
    if confidence is not None and confidence < _MIN_CONFIDENCE:
        reasons["unsure"] = (
            f"The model is unsure: on average it gave its own labels a probability of "
            f"{confidence:.2f}. Look for missed vessels, and for arteries taken for veins."
        )
    if shape.loose_share > _MAX_LOOSE_SHARE:
        reasons["loose_pieces"] = (
            f"{shape.loose_share:.0%} of the labels are small, loose pieces. They may be noise, "
            "bone, or vessels that were found only in part."
        )
    if shape.contact_share > _MAX_CONTACT_SHARE:
        reasons["mixed_labels"] = (
            f"Arteries and veins meet in {shape.contact_share:.1%} of the labelled voxels. Look "
            "for vessels that change their label midway."
        )
    return [Finding(code=code, verdict="check", message=text) for code, text in reasons.items()]
