"""Plan a network for a dataset, and keep those plans until the cohort has really shifted.

New plans make every study's preprocessing run again, so a few new patients must not change them.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence

import numpy as np

from angioflow.imaging.nifti import read_grid
from angioflow.imaging.stored import stored_volume
from angioflow.imaging.volume import Volume
from angioflow.networks.plans import CONFIGURATION, CONTEXT_KEY, Json, NetworkPlan, read_plan
from angioflow.networks.results import keep_plan
from angioflow.records.dataset import TrainingCase
from angioflow.records.errors import BadInputError
from angioflow.stage.progress import report_progress
from angioflow.stage.runner import Attempt, run_stage
from angioflow.store import layout
from angioflow.trainer import planning
from angioflow.trainer.environment import DATASET
from angioflow.trainer.lsa_plans import lsa_plan
from angioflow.trainer.request import (
    PLANNING,
    SURVEY,
    KeptPlans,
    Planned,
    PlanningRequest,
    Survey,
    SurveyRequest,
)

# How far the cohort's median may move, as a factor, before its plans are made again.
_SPACING_FACTOR, _EXTENT_FACTOR, _BRIGHTNESS_FACTOR = 1.1, 1.25, 1.25
# Plans from a handful of studies are a first guess, and nnU-Net caps its batch by their number.
_GROWTH_FACTOR = 2


def plan_network(request: PlanningRequest, attempt: Attempt) -> Planned:
    description = json.loads(attempt.fetch(request.description).read_bytes())
    # Without the count of cases, the file is the same for as long as the plans are.
    cases = description.pop("numTraining")
    if request.base:
        base = read_plan(attempt.workspace, request.base)
        plans, configuration = base.plans, base.configuration
    else:
        plans = _kept_or_new(request, attempt, description, cases)
        configuration = plans["configurations"][CONFIGURATION]
    is_ct = configuration["normalization_schemes"] == ["CTNormalization"]
    if request.context and not is_ct:
        cause = "Only a network for one CT in Hounsfield units can take the head's context."
        raise BadInputError(f"{cause} Leave --context out.", code="settings")
    if request.context is not None:
        configuration = configuration | {CONTEXT_KEY: request.context}
    elif request.preset == "compact" and is_ct and not request.base:
        configuration = configuration | {CONTEXT_KEY: True}
    own = {"dataset_name": DATASET, "label_manager": "LabelManager"}
    plan = NetworkPlan(
        plans | own | {"configurations": {CONFIGURATION: configuration}}, description
    )
    kept, described = keep_plan(attempt, plan).values()
    orientation = request.base.orientation if request.base else planning.ORIENTATION
    return Planned(plans=kept, description=described, orientation=orientation)


def survey(request: SurveyRequest, attempt: Attempt) -> Survey:
    grid, brightness = read_grid(attempt.fetch(request.image)), 0.0
    if request.labels:
        scan, labels = (stored_volume(attempt, f).voxels for f in (request.image, request.labels))
        vessels = scan[(labels > 0) & (labels != request.ignore)]
        brightness = float(np.percentile(vessels, 95)) if vessels.size else 0.0
    spacing_mm = grid.spacing_zyx_mm
    return Survey(
        spacing_zyx_mm=spacing_mm.tolist(),
        extent_zyx_mm=(spacing_mm * grid.shape).tolist(),
        brightness=brightness,
    )


def has_shifted(before: Sequence[Survey], now: Sequence[Survey]) -> bool:
    """Whether plans that were made for the studies `before` no longer suit those of `now`."""

    def moved(field: str, factor: float) -> bool:
        old, new = (np.abs(np.median([getattr(s, field) for s in c], 0)) for c in (before, now))
        return bool(np.any((new > factor * old) | (old > factor * new)))

    return (
        len(now) >= _GROWTH_FACTOR * len(before)
        or moved("spacing_zyx_mm", _SPACING_FACTOR)
        or moved("extent_zyx_mm", _EXTENT_FACTOR)
        or moved("brightness", _BRIGHTNESS_FACTOR)
    )


def _kept_or_new(request: PlanningRequest, attempt: Attempt, description: Json, cases: int) -> Json:
    workspace, ignore = attempt.workspace, description["labels"]["ignore"]
    surveys = []
    for done, (first, *_) in enumerate(request.sample):
        report_progress("planning", done, len(request.sample))
        # Only nnU-Net's planner takes its intensity window from the data.
        labels = first.labels if request.preset == "paper" else None
        asked = SurveyRequest(image=first.image, labels=labels, ignore=ignore)
        surveys.append(
            run_stage(workspace, SURVEY, layout.study_subject(first.study), asked).record
        )
        workspace.store.release()
    kind = json.dumps([PLANNING.version, request.dataset, request.preset, description]).encode()
    key = layout.plans_key(hashlib.sha256(kind).hexdigest()[:24])
    kept = workspace.read_if_sound(key, KeptPlans)
    if kept is None or has_shifted(kept.surveys, surveys):
        spacings = [np.array(each.spacing_zyx_mm) for each in surveys]
        if request.preset == "compact":
            plans = planning.compact_plans(description, spacings)
        elif request.preset == "lsa":
            plans = lsa_plan("connected", description, np.median(spacings, axis=0).tolist()).plans
        else:
            sample = _in_turn([case for study in request.sample for case in study], attempt)
            fingerprint = planning.dataset_fingerprint(sample, ignore)
            plans = planning.paper_plans(description | {"numTraining": cases}, fingerprint)
        workspace.write(key, kept := KeptPlans(plans=json.dumps(plans), surveys=surveys))
    standing: Json = json.loads(kept.plans)
    return standing


def _in_turn(cases: Sequence[TrainingCase], attempt: Attempt) -> Iterator[tuple[Volume, Volume]]:
    """Each scan and its labels, so that scratch space holds only one at a time."""
    for done, case in enumerate(cases):
        report_progress("planning", done, len(cases))
        yield stored_volume(attempt, case.image), stored_volume(attempt, case.labels)
        attempt.workspace.store.release()
