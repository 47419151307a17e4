"""Train a network on a preprocessed dataset, and keep it as a model."""

import json
import logging
import math
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime

import numpy as np

from angioflow.catalog.studies import latest
from angioflow.networks.device import prepare_device
from angioflow.networks.plans import CONFIGURATION, NetworkPlan
from angioflow.networks.results import (
    BEST,
    FINAL,
    keep_copy,
    keep_plan,
    keep_weights,
    library_versions,
    read_weights,
)
from angioflow.records.dataset import TrainingCase, grouped, has_sides
from angioflow.records.models import ScanTraits, TrainedModel, Training, TrainingStudy
from angioflow.records.study import IngestRecord
from angioflow.reporting.model_card import loss_plots, publish_card
from angioflow.reporting.page import Section, write_page
from angioflow.stage.runner import Attempt
from angioflow.store import models
from angioflow.store.workspace import Workspace
from angioflow.trainer.cache import RollingCache, by_patient, fitting, rounds_for, size_bytes
from angioflow.trainer.checkpoints import Checkpoints, Progress
from angioflow.trainer.environment import nnunet_scratch
from angioflow.trainer.format_1 import earlier_training
from angioflow.trainer.lsa_plans import NETWORKS, lsa_plan
from angioflow.trainer.patches import PatchSource
from angioflow.trainer.request import (
    CPU_MINUTES,
    FULL_STEPS,
    TrainingRequest,
    model_name,
)

_log = logging.getLogger(__name__)
# Of the cache, where not all patients fit.
_VALIDATION_SHARE = 0.2


def train(request: TrainingRequest, attempt: Attempt) -> TrainedModel:
    workspace, name = attempt.workspace, model_name(request)
    if earlier := earlier_training(workspace, request):
        name, request = earlier[0], request.model_copy(update={"data": earlier[1]})
    prefix = f"{models.CHECKPOINTS}/{name}"
    if request.one_of_several:
        # Its checkpoints go once the folds are joined.
        return _train(request, attempt, name, prefix)
    if (model := models.find_model(workspace, name)) is None:
        results = Attempt(workspace, models.new_results_prefix(name))
        trained = _train(request, results, name, prefix)
        model = models.create_model(workspace, trained, results.prefix)
    publish_card(workspace, model)
    workspace.store.delete(prefix)
    return model


def _train(request: TrainingRequest, attempt: Attempt, name: str, prefix: str) -> TrainedModel:
    """The model's files are kept in `attempt`."""
    # These take seconds to import, which a model that exists has no need of.
    from angioflow.trainer.context_presets import CONTEXT_TRAINERS
    from angioflow.trainer.loop import Budget, describe, reseed, run_loop
    from angioflow.trainer.lsa_presets import LSA_TRAINERS
    from angioflow.trainer.presets import TRAINERS

    workspace, settings, data = attempt.workspace, request.settings, request.data
    device = prepare_device(request.compute.device)
    plan = NetworkPlan(
        *(json.loads(attempt.fetch(f).read_bytes()) for f in (data.plans, data.description))
    )
    if request.preset in NETWORKS:
        plan = lsa_plan(request.preset, plan.description, plan.spacing_mm)
    checkpoints = Checkpoints(workspace, prefix)
    progress, state = checkpoints.resume()
    reseed(settings.seed, progress.step)
    minutes = settings.minutes
    if device.type == "cpu" and request.preset in NETWORKS and not settings.steps:
        minutes = minutes or CPU_MINUTES
    budget = Budget(
        settings.steps or (math.inf if settings.minutes else FULL_STEPS[request.preset]),
        60 * (minutes or math.inf),
    )
    with nnunet_scratch(), ExitStack() as stack:
        caches = _caches(request, workspace, budget.steps, budget.seconds)
        for cache in caches:
            stack.callback(cache.close)
            cache.move_to(budget.spent(progress))
        trainers = CONTEXT_TRAINERS if plan.has_context else TRAINERS | LSA_TRAINERS
        trainer = trainers[request.preset].of(plan, device)
        if has_sides(request.label_set):
            trainer.mirror_axes = ()
        if request.base:
            trainer.initial_lr *= trainer.fine_tuning_rate_share
        trainer.prepare([PatchSource(cache.window, plan) for cache in (caches[0], caches[-1])])
        if state:
            trainer.restore(state)
        elif request.base:
            same_labels = request.base.label_set.structures == request.label_set.structures
            trainer.start_from(next(read_weights(workspace, request.base)), heads=same_labels)

        def save() -> None:
            checkpoints.save(progress, trainer.state())
            key = f"{prefix}/{models.PROGRESS_PAGE}"
            section = Section("Training", describe(progress, budget), loss_plots(progress.history))
            write_page(workspace.store.local_path(key), f"Model {name}", [section])
            workspace.store.upload(key)

        _log.warning(
            "Training %s; checkpoints and curves go to %s", name, workspace.store.locate(prefix)
        )
        with trainer.loading(request.compute.workers):
            run_loop(
                trainer,
                progress,
                budget,
                seed=settings.seed,
                checkpoint_s=60 * request.compute.checkpoint_minutes,
                on_best=lambda: checkpoints.note_best(trainer.weights()),
                save=save,
                before_step=caches[0].move_to,
            )

    final, best = (f"fold_{request.fold}/{file}" for file in (FINAL, BEST))
    files = keep_plan(attempt, plan)
    for file, artifact in request.model_files.items():
        files[file] = keep_copy(attempt, file, attempt.fetch(artifact))
    for file, weights in ((final, trainer.weights()), (best, checkpoints.best_weights())):
        if weights:
            files[file] = keep_weights(attempt, file, weights, plan, trainer.mirror_axes)
    validation = set(request.validation)
    cases = [case for case in request.dataset.training if case.name not in validation]
    base = request.base
    return TrainedModel(
        name=name,
        created=datetime.now(UTC),
        versions=library_versions(),
        label_set=request.label_set,
        configuration=CONFIGURATION,
        orientation=data.orientation,
        mirror_axes=list(trainer.mirror_axes),
        files=files,
        weights=[final],
        patients=sorted({*(case.patient for case in cases), *(base.patients if base else ())}),
        studies=sorted({*(case.study for case in cases), *(base.studies if base else ())}),
        patients_complete=base is None or base.patients_complete,
        training=_training(workspace, request, cases, progress, trainer.method(), device.type),
        task=request.dataset.task,
        usual_noise=request.dataset.usual_noise,
        licence=base.licence if base else None,
        base_simulated=bool(base and base.learned_from_simulations),
    )


def _caches(
    request: TrainingRequest, workspace: Workspace, steps: float, seconds: float
) -> list[RollingCache]:
    """For training and, but with the fold `all`, for validation. Validation keeps to the same
    patients throughout, so that its Dice can be compared."""
    held_back, seed = set(request.validation), request.settings.seed
    training, validation = (
        by_patient(
            [s for s in request.data.studies if held_back.isdisjoint(s.phases) == side], seed
        )
        for side in (True, False)
    )
    # The other half is for checkpoints, and for whatever else shares the disk.
    room_bytes = min(request.cache_gb * 1e9, workspace.store.free_scratch_bytes() / 2)
    if validation and size_bytes([*training, *validation]) > room_bytes:
        validation = validation[: fitting(validation, _VALIDATION_SHARE * room_bytes)]
    rounds = rounds_for(len(training), steps, seconds)
    caches = [RollingCache(workspace, training, room_bytes - size_bytes(validation), rounds)]
    return [*caches, RollingCache(workspace, validation, math.inf)] if validation else caches


def _training(
    workspace: Workspace,
    request: TrainingRequest,
    cases: Sequence[TrainingCase],
    progress: Progress,
    method: str,
    device: str,
) -> Training:
    by_study = grouped(cases, lambda case: case.study)

    def is_simulated(group: list[TrainingCase]) -> bool | None:
        ingest = latest(workspace, group[0].study, "ingest", IngestRecord)
        return ingest.simulated if ingest else None

    simulated = workspace.store.each(is_simulated, by_study)
    return Training(
        dataset=request.dataset.name,
        dataset_key=request.dataset.description.key,
        studies=[
            TrainingStudy(
                study=group[0].study,
                patient=group[0].patient,
                frames=sorted({case.frame for case in group}),
                labels=group[0].origin,
                simulated=flag,
            )
            for group, flag in zip(by_study, simulated, strict=True)
        ],
        exclusions=request.dataset.exclusions,
        preset=request.preset,
        fold=request.fold,
        seed=request.settings.seed,
        base=request.base.name if request.base else None,
        method=method,
        steps=progress.step,
        minutes=progress.seconds / 60,
        device=device,
        history=progress.history,
        notes=progress.notes,
        hardest=_hardest([traits for study in request.data.studies for traits in study.traits]),
    )


def _hardest(scans: Sequence[ScanTraits]) -> ScanTraits | None:
    if not scans:
        return None
    return ScanTraits(
        noise_hu=float(np.percentile([scan.noise_hu for scan in scans], 95)),
        contrast_hu=float(np.percentile([scan.contrast_hu for scan in scans], 5)),
    )
