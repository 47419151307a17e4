"""`api.segment`."""

from dataclasses import dataclass

import SimpleITK as sitk

from angioflow.anatomy.measure import measure
from angioflow.api.arguments import AnySettings, StrPath, as_settings
from angioflow.api.images import Image, as_automatic_labels, single_scan
from angioflow.api.measurement import Measurements, measured_fields, name_set
from angioflow.api.models import load_model
from angioflow.records.anatomy import Names
from angioflow.records.segmentation import findings_of_warnings
from angioflow.records.study import Verdict
from angioflow.records.verdict import verdict_of
from angioflow.stage.runner import translate_errors


@dataclass(frozen=True)
class Segmentation(Measurements):
    labels: sitk.Image
    """The model's own labels, on the scan's grid."""
    verdict: Verdict
    reasons: list[str]


@translate_errors()
def segment(
    image: Image,
    model: StrPath,
    *,
    names: Names | None = None,
    orientation: str | None = None,
    settings: AnySettings = None,
) -> Segmentation:
    """Label one ordinary CTA scan with a trained model, and name and measure its vessels.

    `model` is an nnU-Net v2 results folder, such as `angioflow models export` writes, or "starter".
    A model from elsewhere that tells left from right needs `orientation`: where the x, y and z axes
    of its training images point, such as "LPS".
    """
    chosen = as_settings(settings, {"anatomy.names": names})
    loaded = load_model(model, "cta", orientation)
    from angioflow.segmenter.segment import segment as segment_volume

    scan = single_scan(image, "single")
    predictor = loaded.predictor(chosen.recipe, chosen.segmentation, chosen.compute.device)
    result = segment_volume(
        scan.volume,
        predictor,
        loaded.label_set,
        loaded.exported,
        widest_gap_mm=scan.widest_gap_mm,
        simulated=False,
    )
    labels, findings = result.labels, [*findings_of_warnings(result.warnings), *result.findings]
    found = measure(
        labels, loaded.label_set, names=name_set(chosen.anatomy.names), image=scan.volume
    )
    return Segmentation(
        **measured_fields(found),
        labels=as_automatic_labels(labels),
        verdict=verdict_of(findings),
        reasons=[finding.message for finding in findings],
    )
