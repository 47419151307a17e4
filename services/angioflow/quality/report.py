"""The page that a person reads to judge one annotated study."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from angioflow.imaging.volume import Volume
from angioflow.records.study import (
    Finding,
    IngestRecord,
    RegistrationRecord,
    SeparationRecord,
    TracingRecord,
    Verdict,
)
from angioflow.reporting.colours import ARTERY_COLOUR, VEIN_COLOUR, css
from angioflow.reporting.page import Section, banner, figure, table, write_page
from angioflow.reporting.plots import Series, line_plot
from angioflow.reporting.scan_report import branches_of, label_sections
from angioflow.vessels.graph import Forest

_HEADLINES = {
    "pass": "Pass: no check found a fault in these automatic labels.",
    "check": "Check: a person must look at these automatic labels, and accept them, before use.",
    "fail": "Fail: these automatic labels should not be used.",
}
_METHODS = {"time_curves": "each voxel's time curve", "algorithm_1": "two phases (Algorithm 1)"}


def write_study_report(
    path: Path,
    *,
    reference: Volume,
    labels: Volume,
    unsure: Volume | None,
    forests: Mapping[str, Forest],
    ingest: IngestRecord,
    registration: RegistrationRecord,
    separation: SeparationRecord,
    tracing: TracingRecord,
    verdict: Verdict,
    findings: Sequence[Finding],
) -> None:
    """The three volumes lie on the reference frame's grid, in any orientation."""
    label_set = tracing.labels.label_set
    branches = branches_of(forests, label_set)
    projections, slices, measurements = label_sections(
        reference, labels, label_set, branches, unsure=unsure, study=ingest.study
    )
    sections = [
        projections,
        _over_time(ingest, registration, separation),
        slices,
        measurements,
        _facts(ingest, registration, separation, tracing, reference),
    ]
    reasons = [finding.message for finding in sorted(findings, key=lambda f: f.verdict != verdict)]
    top = banner(_HEADLINES[verdict], reasons, tone=verdict)
    write_page(path, f"Study {ingest.study}", sections, top=top)


def _over_time(
    ingest: IngestRecord, registration: RegistrationRecord, separation: SeparationRecord
) -> Section:
    poses, measured = registration.poses, ingest.times_measured
    x = [frame.time_s if measured else index for index, frame in enumerate(ingest.frames)]
    marks = [(x[registration.reference_frame], "reference")]
    marks += [(at, "dropped") for at, pose in zip(x, poses, strict=True) if pose.dropped]
    curves = [
        Series("arteries", css(ARTERY_COLOUR), separation.curves.artery_hu),
        Series("veins", css(VEIN_COLOUR), separation.curves.vein_hu),
    ]
    motion = [
        Series("shift, mm", "#1f8a4c", [pose.shift_mm for pose in poses]),
        Series("turn, degrees", "#8a4fc7", [pose.rotation_deg for pose in poses]),
    ]
    misfit = [Series("at the skull's edges", "#535d6a", [pose.misfit_hu for pose in poses])]
    x_label = "time, s" if measured else "frame (the files gave no times)"
    return Section(
        "Contrast and motion",
        "Both curves should start near zero, and the arteries should peak some seconds before the "
        "veins. Motion between frames is corrected; a frame whose misfit stands out was blurred "
        "by motion within it.",
        [
            figure(line_plot(x, series, x_label=x_label, y_label=y_label, marks=marks), caption)
            for series, y_label, caption in (
                (curves, "enhancement, HU", "Time curves"),
                (motion, "mm or degrees", "Motion from the reference frame"),
                (misfit, "misfit, HU", "What alignment left"),
            )
        ],
    )


def _facts(
    ingest: IngestRecord,
    registration: RegistrationRecord,
    separation: SeparationRecord,
    tracing: TracingRecord,
    reference: Volume,
) -> Section:
    dropped = [str(index) for index, pose in enumerate(registration.poses) if pose.dropped]
    voxel = " x ".join(f"{mm:.2f}" for mm in sorted(reference.grid.spacing_zyx_mm))
    rows = [
        ("patient", ingest.patient),
        ("frames", len(ingest.frames)),
        ("reference frame, which the slices show", registration.reference_frame),
        ("dropped frames", ", ".join(dropped) or "none"),
        ("voxel", f"{voxel} mm"),
        ("arteries told from veins by", _METHODS[separation.method]),
        ("noise in the artery volume", f"{separation.artery_noise_hu:.1f} HU"),
        ("noise in the vein volume", f"{separation.vein_noise_hu:.1f} HU"),
        ("vessel voxels left unsure", f"{tracing.unsure_vessel_share:.1%}"),
    ]
    return Section("Study", "Frames count from 0, in time order.", [table(("fact", "value"), rows)])
