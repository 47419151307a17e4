"""Refuse a scan that a model cannot label, and warn of one that is far from what it learned."""

import numpy as np

from angioflow.imaging.contrast import has_contrast
from angioflow.imaging.head_summary import HeadSummary
from angioflow.imaging.hounsfield import is_hounsfield, require_hounsfield
from angioflow.imaging.volume import Volume
from angioflow.networks.plans import NetworkPlan
from angioflow.records.errors import BadInputError
from angioflow.records.models import TrainedModel
from angioflow.records.segmentation import UNRELIABLE
from angioflow.records.study import Finding

_THICK_FACTOR = 2.0
_BRAIN_HU, _BONE_HU = (5, 70), 900
# Training adds noise and weakens contrast by about this much.
_NOISE_FACTOR, _CONTRAST_FACTOR = 1.6, 0.7
_MIN_CONTRAST_TO_NOISE = 5.0


def scan_warnings(scan: Volume, plan: NetworkPlan, widest_gap_mm: float | None = None) -> list[str]:
    """Raises if a CT model is given anything but a CT in HU with contrast.

    `widest_gap_mm` is the source's, where the scan may have been resampled since.
    """
    warnings, trained_mm = [], max(plan.spacing_mm)
    thickest_mm = max(*scan.grid.spacing_zyx_mm, widest_gap_mm or 0)
    if thickest_mm > _THICK_FACTOR * trained_mm:
        warnings.append(
            f"The slices are up to {thickest_mm:.2g} mm apart, and the model learned at "
            f"{trained_mm:.2g} mm. Thin vessels will be missed; use the thinnest reconstruction."
        )
    if not plan.takes_ct:
        return warnings
    if not is_hounsfield(scan.voxels):
        if not _may_be_brain_alone(scan):
            require_hounsfield(scan.voxels, "")
        warnings.append(
            "The scan shows no air or fat, so it is not certain that its values are Hounsfield "
            f"units (HU). {UNRELIABLE}; give the whole CT as the scanner wrote it."
        )
    if (contrast := has_contrast(scan)) is None:
        warnings.append(
            f"The scan shows too little brain to tell whether it has contrast. {UNRELIABLE}. "
            "Is this a head?"
        )
    elif not contrast:
        cause = "The brain shows no contrast in its vessels. Give the CTA, not the unenhanced scan."
        raise BadInputError(cause, code="no_contrast")
    return warnings


def _may_be_brain_alone(scan: Volume) -> bool:
    """Whether most voxels lie close together where brain does in HU, as in a tight crop."""
    low, middle, high = np.percentile(scan.voxels[::2, ::2, ::2], [16, 50, 90])
    # With an offset of 1,024, air looks like brain, but then the whole head looks like bone.
    return bool(_BRAIN_HU[0] <= low <= middle <= _BRAIN_HU[1] and high < _BONE_HU)


def distance_findings(
    head: HeadSummary | None, plan: NetworkPlan, model: TrainedModel | None, *, simulated: bool
) -> list[Finding]:
    """How the scan differs from those that the model learned on."""
    training, reasons = model.training if model else None, {}
    hardest = training.hardest if training else None
    # The starter says so of every scan.
    if model and model.learned_from_simulations and not (simulated or model.is_starter):
        reasons["simulated_model"] = "The model has learned little or nothing from real scans."
    if head is None:
        if plan.has_context and hardest:
            reasons["part_of_head"] = (
                "The scan shows only part of the brain, and the model learned on whole heads. It "
                "may take arteries for veins; give the whole scan."
            )
    elif hardest and head.noise_hu > _NOISE_FACTOR * hardest.noise_hu:
        reasons["noise"] = (
            f"The noise is {head.noise_hu:.0f} HU, and the model learned on scans with up to "
            f"{hardest.noise_hu:.0f}. Use a softer reconstruction, if there is one."
        )
    elif head.contrast_hu < max(
        _MIN_CONTRAST_TO_NOISE * head.noise_hu,
        _CONTRAST_FACTOR * hardest.contrast_hu if hardest else 0,
    ):
        reasons["weak_contrast"] = (
            f"The large vessels are only {head.contrast_hu:.0f} HU brighter than the brain, in "
            f"noise of {head.noise_hu:.0f} HU. Thin vessels will be missed."
        )
    return [Finding(code=code, verdict="check", message=text) for code, text in reasons.items()]
