"""The anatomy stage: labels in; named labels, a table of vessels, times and a report out."""

from functools import partial

from angioflow.anatomy.inputs import dynamic_inputs
from angioflow.anatomy.measure import Anatomy, measure
from angioflow.anatomy.report import anatomy_report
from angioflow.anatomy.request import AnatomyRequest, DynamicStudy
from angioflow.anatomy.times import Dynamics
from angioflow.imaging.frames import shown_frames
from angioflow.imaging.stored import keep_volume, reading_ahead, shared_volume, stored_volume
from angioflow.imaging.stored_frames import coarse_ct
from angioflow.imaging.volume import Volume
from angioflow.records.anatomy import AnatomyRecord
from angioflow.records.base import Artifact
from angioflow.records.label_sets import LABEL_SETS, has_names
from angioflow.records.tables import write_table
from angioflow.records.verdict import verdict_of
from angioflow.reporting.page import banner, write_page
from angioflow.reporting.scan_report import label_sections
from angioflow.reporting.stored_sections import write_sections
from angioflow.stage.progress import report_progress
from angioflow.stage.runner import Attempt
from angioflow.stage.threads import in_threads
from angioflow.vessels.graph import forests_of
from angioflow.vessels.tree_files import keep_trees


def run(request: AnatomyRequest, attempt: Attempt) -> AnatomyRecord:
    study, shown = request.dynamic, []
    # A frame without a coarse copy is small, and this stage reads it itself.
    if study and study.frames[-1].coarse and request.labels.kind == "automatic":
        shown = shown_frames(study.frames, request.labels.frame, study.separation.curves)
    # Naming leaves a core idle, and the quality stage comes next.
    with reading_ahead(attempt, shown):
        return _measure_and_store(request, attempt)


def _measure_and_store(request: AnatomyRequest, attempt: Attempt) -> AnatomyRecord:
    version, names = request.labels, request.settings.names
    labels = stored_volume(attempt, version.labels)
    scan = shared_volume(attempt, request.image) if request.image else None
    image, cranium, dynamics = scan, None, None
    if request.dynamic:
        image, cranium, dynamics = _read_dynamic(attempt, request.dynamic, version.frame)
    report_progress("anatomy: naming and measuring")
    anatomy = measure(
        labels,
        version.label_set,
        names=LABEL_SETS[names] if names else None,
        image=image,
        cranium=cranium,
        dynamics=dynamics,
    )
    del image, dynamics

    swc: dict[str, Artifact] = {}
    morphometry = None
    if version.kind != "automatic":
        forests = forests_of(labels, version.label_set)
        if has_names(version.label_set):
            forests = {name: forest for name, forest in forests.items() if len(forest.parent)}
        swc, morphometry = keep_trees(attempt, forests, version.label_set)

    def keep(name: str) -> Artifact | None:
        volume: Volume | None = getattr(anatomy, name)
        return keep_volume(attempt, name, volume) if volume else None

    # The volumes are compressed in other threads while this one draws the report.
    volumes = in_threads(keep, ("named_labels", "peak_time", "confidence"))
    named_labels = next(volumes)
    views = _write_report(request, attempt, anatomy, scan)
    peak_time, confidence = volumes
    assert named_labels is not None
    assert confidence is not None
    write_table(attempt.path("vessels.csv"), anatomy.columns, anatomy.rows)
    return AnatomyRecord(
        labels=version,
        names=names,
        label_set=anatomy.label_set,
        named_labels=named_labels,
        confidence=confidence,
        vessels=attempt.keep("vessels.csv"),
        rows=anatomy.vessels,
        circle_of_willis=anatomy.circle.variant if anatomy.circle else None,
        occlusions=anatomy.occlusions,
        notes=anatomy.notes,
        peak_time=peak_time,
        swc=swc,
        morphometry=morphometry,
        views={view: attempt.keep(f"{view}.png") for view in views},
        sections=attempt.keep("sections.json"),
        report=attempt.keep("report.html"),
    )


def _read_dynamic(
    attempt: Attempt, study: DynamicStudy, labelled_frame: int
) -> tuple[Volume, Volume, Dynamics]:
    """The enhancement, the cranium and the times, all in the pose of the labelled frame."""
    separation, poses = study.separation, study.registration.poses

    files = (separation.time_to_peak, separation.artery, separation.vein, study.registration.zones)
    time_to_peak, artery, vein, zones = in_threads(partial(stored_volume, attempt), files)
    kept = [each for each in zip(study.frames, poses, strict=True) if not each[1].dropped]
    return dynamic_inputs(
        time_to_peak,
        artery,
        vein,
        zones,
        [(f.time_s, partial(coarse_ct, attempt, f), pose.matrix_lps) for f, pose in kept],
        poses[labelled_frame].matrix_lps,
        times_measured=study.times_measured,
        slice_offsets_s=[frame.slice_offsets_s for frame, _ in kept],
    )


def _write_report(
    request: AnatomyRequest, attempt: Attempt, anatomy: Anatomy, scan: Volume | None
) -> list[str]:
    """Returns the names of the pictures that it saved."""
    sections, pictures = anatomy_report(anatomy)
    for name, picture in pictures.items():
        picture.save(attempt.path(f"{name}.png"), compress_level=1)
    write_sections(attempt.path("sections.json"), sections)
    if scan:
        of_labels = label_sections(scan, anatomy.named_labels, anatomy.label_set, [])
        sections += [section for section in of_labels if section.heading != "Measurements"]
    top = None
    if request.findings is not None:
        verdict = verdict_of(request.findings)
        top = banner(f"Verdict: {verdict}", [f.message for f in request.findings], tone=verdict)
    corrected = ", as corrected" * (request.labels.kind == "corrected")
    title = f"Vessels of study {request.study}{corrected}"
    write_page(attempt.path("report.html"), title, sections, top=top)
    return list(pictures)
