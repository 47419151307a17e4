"""The paper's head region: one drawn on a CT template, carried to the patient."""

import numpy as np

from angioflow.imaging.resample import resample, resample_labels
from angioflow.imaging.volume import Volume
from angioflow.imaging.zones import Zone
from angioflow.records.errors import BadInputError
from angioflow.registration.ants_engine import ants_matrix


def zones_from_template(zones: Volume, ct: Volume, template: Volume, roi: Volume) -> Volume:
    """The template's region replaces the head region; the cranium inside it stays as found."""
    upright = ct.grid.respaced(zones.grid.spacing_zyx_mm)
    to_template = ants_matrix(resample(ct, upright, fill=-1000), template, "Affine")
    inside = resample_labels(Volume(roi.voxels > 0, roi.grid), upright, to_template).voxels
    found = resample_labels(zones, upright).voxels
    covered = inside[found == Zone.CRANIAL].mean()
    if covered < 0.5:
        raise BadInputError(
            f"The template's region covers only {covered:.0%} of the cranium. Check that "
            "--template is a head CT and that --template-roi is drawn on it.",
            code="template",
        )
    return Volume((inside * np.maximum(found, Zone.DEEP)).astype(np.uint8), upright)
