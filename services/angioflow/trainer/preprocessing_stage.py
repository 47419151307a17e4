"""Store one study as the trainer reads it: on the network's grid, and cropped to the head."""

import json
from collections.abc import Sequence

import numpy as np
import torch

from angioflow.imaging.head_region import head_box, head_region
from angioflow.imaging.head_summary import HeadSummary, summarise_head
from angioflow.imaging.stored import stored_volume
from angioflow.imaging.volume import Array, Box, Volume, bounding_box
from angioflow.networks.context import head_context
from angioflow.networks.device import prepare_device
from angioflow.networks.plans import NetworkPlan
from angioflow.networks.preprocess import as_trained, network_input, network_target, nonzero_box
from angioflow.records.base import Artifact
from angioflow.records.dataset import TrainingCase, grouped
from angioflow.records.models import ScanTraits
from angioflow.stage.runner import Attempt
from angioflow.trainer.patches import patch_centres
from angioflow.trainer.request import PreparedStudies, PreparedStudy, PreprocessingRequest


def preprocess(request: PreprocessingRequest, attempt: Attempt) -> PreparedStudies:
    prepare_device("cpu")
    files = request.planned.plans, request.planned.description
    plan = NetworkPlan(*(json.loads(attempt.fetch(file).read_bytes()) for file in files))
    by_labels = grouped(request.cases, lambda case: case.labels.sha256)
    return PreparedStudies(studies=[_prepare(each, plan, request, attempt) for each in by_labels])


def _prepare(
    cases: Sequence[TrainingCase],
    plan: NetworkPlan,
    request: PreprocessingRequest,
    attempt: Attempt,
) -> PreparedStudy:
    """`cases` are phases that share one label file, and so one grid."""

    def read(file: Artifact) -> Volume:
        return as_trained(stored_volume(attempt, file), request.planned.orientation, plan)

    def keep(name: str, array: Array) -> Artifact:
        np.save(attempt.path(name), np.ascontiguousarray(array))
        return attempt.keep(name)

    ignore, scans = plan.description["labels"]["ignore"], [read(case.image) for case in cases]
    # The part of the scans that the network's grid spans; all of them, unless they are masked.
    box = _union([nonzero_box(scan) for scan in scans])
    target = network_target(scans[0], read(cases[0].labels), plan, box)
    crop = tuple(slice(0, size) for size in target.shape)
    heads: list[HeadSummary | None] = [None] * len(scans)
    if request.preset != "lsa" and plan.takes_ct:
        heads = [summarise_head(scan) for scan in scans]
        crop = _head_crop(scans[0], box, (target > 0) & (target != ignore))
    target = np.ascontiguousarray(target[crop])

    phases, brightest = {}, None
    for case, scan in zip(cases, scans, strict=True):
        whole = network_input([scan, *map(read, case.more_channels)], plan, box=box)
        image = whole.image[(slice(None), *crop)]
        phases[case.name] = keep(f"{case.name}.npy", image.half().numpy())
        brightest = image[0].clone() if brightest is None else torch.maximum(brightest, image[0])
    centres = patch_centres(
        target,
        ignore,
        patch=None if request.preset == "paper" and not plan.has_context else plan.patch,
        ct=np.ascontiguousarray(brightest) if request.preset == "compact" else None,
    )
    name = cases[0].name
    np.savez_compressed(attempt.path(f"{name}_centres.npz"), centres=centres)
    contexts = None
    if plan.has_context:
        cells = [head_context(head, whole.grid.cropped(crop)) for head in heads]
        contexts = keep(f"{name}_contexts.npy", np.array(cells, np.float16))
    return PreparedStudy(
        patient=cases[0].patient,
        phases=phases,
        target=keep(f"{name}_target.npy", target),
        centres=attempt.keep(f"{name}_centres.npz"),
        contexts=contexts,
        traits=[ScanTraits(noise_hu=h.noise_hu, contrast_hu=h.contrast_hu) for h in heads if h],
    )


def _head_crop(scan: Volume, box: Box, vessels: Array) -> Box:
    """The box around the head and every labelled voxel, on the network's grid.

    That grid is the one of the mask `vessels`, and it spans `box` of the scan.
    """
    head, crop = head_box(head_region(scan), scan), []
    for part, whole, size in zip(head, box, vessels.shape, strict=True):
        ends = np.subtract((part.start, part.stop), whole.start) * size / (whole.stop - whole.start)
        crop.append(slice(max(0, int(np.floor(ends[0]))), min(size, int(np.ceil(ends[1])))))
    return _union([tuple(crop), bounding_box(vessels)]) if vessels.any() else tuple(crop)


def _union(boxes: Sequence[Box]) -> Box:
    return tuple(
        slice(min(part.start for part in axis), max(part.stop for part in axis))
        for axis in zip(*boxes, strict=True)
    )
