"""Label one scan, and say how far the labels can be trusted."""

from dataclasses import dataclass

from angioflow.imaging.head_summary import summarise_head
from angioflow.imaging.volume import Volume
from angioflow.records.labels import LabelSet
from angioflow.records.models import TrainedModel
from angioflow.records.study import Finding
from angioflow.segmenter.label_checks import label_findings
from angioflow.segmenter.predictor import Predictor
from angioflow.segmenter.scan_checks import distance_findings, scan_warnings


@dataclass(frozen=True)
class Segmented:
    labels: Volume
    warnings: list[str]
    findings: list[Finding]
    """Apart from the warnings."""


def segment(
    scan: Volume,
    predictor: Predictor,
    label_set: LabelSet,
    model: TrainedModel | None,
    *,
    widest_gap_mm: float | None,
    simulated: bool,
) -> Segmented:
    """`model` is the record of the predictor's weights, where they have one."""
    warnings = scan_warnings(scan, predictor.plan, widest_gap_mm)
    head = summarise_head(scan) if predictor.plan.takes_ct else None
    labelling = predictor.label(scan, head)
    findings = [
        *(model.findings if model else ()),
        *distance_findings(head, predictor.plan, model, simulated=simulated),
        *label_findings(labelling, label_set),
    ]
    return Segmented(labelling.labels, warnings, findings)
