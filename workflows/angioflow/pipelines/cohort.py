"""The cohort chain of any task: select, plan, preprocess, train, predict, score and promote."""

from dataclasses import replace
from functools import partial

from angioflow.engine.plan import AnyCohortStep, CohortStep, Job, MapStep, Pipeline, Run
from angioflow.evaluator.request import EVALUATOR
from angioflow.promotion.request import PROMOTION, PromotionRequest
from angioflow.records.dataset import Dataset, TrainingCase, grouped
from angioflow.records.errors import BadInputError
from angioflow.store import models
from angioflow.tasks.black_blood_training import BLACK_BLOOD
from angioflow.tasks.cta_training import CTA
from angioflow.tasks.task import Task
from angioflow.trainer.request import (
    ENSEMBLE,
    PLANNING,
    PLANNING_STUDIES,
    PREPROCESSING,
    TRAINER,
    EnsembleRequest,
    PlanningRequest,
    Preprocessed,
    PreprocessingRequest,
    TrainingRequest,
    TrainingSettings,
)

TASKS = {task.name: task for task in (CTA, BLACK_BLOOD)}


def dataset_pipeline(task: Task) -> Pipeline:
    return Pipeline("dataset", cohort_steps=task.selection)


def train_pipeline(task: Task) -> Pipeline:
    return Pipeline("train", cohort_steps=task.selection + _training(task))


def judge_pipeline(task: Task) -> Pipeline:
    """Scores the model that the settings name as the candidate."""
    return Pipeline("judge", cohort_steps=task.selection + _judging(task))


def whole_pipeline(task: Task, name: str) -> Pipeline:
    return Pipeline(name, task.labelling, task.selection + _training(task) + _judging(task))


def _training(task: Task) -> tuple[AnyCohortStep, ...]:
    trainer = replace(TRAINER, needs=task.trainer_needs)
    return (
        *task.cases,
        CohortStep(PLANNING, partial(_planning, task)),
        MapStep(PREPROCESSING.name, PREPROCESSING, partial(_preprocessing, task)),
        MapStep(task.trainer_step, trainer, partial(_networks, task), least_batch=1),
        *([CohortStep(ENSEMBLE, partial(_ensemble, task))] if task.has_folds else []),
    )


def _judging(task: Task) -> tuple[AnyCohortStep, ...]:
    promotion = CohortStep(PROMOTION, partial(_promotion, task))
    return *task.prediction, CohortStep(EVALUATOR, task.evaluation), promotion


def _studies(dataset: Dataset) -> list[list[TrainingCase]]:
    """The training cases by study. A patient's imported cases that share one label file count as
    phases of one study."""
    studies = grouped(dataset.training, lambda case: case.study)
    alike = grouped(studies, lambda cases: (cases[0].patient, *(c.labels.sha256 for c in cases)))
    return [[case for cases in group for case in cases] for group in alike]


def _planning(task: Task, run: Run) -> PlanningRequest | None:
    if (plan := task.training(run)) is None:
        return None
    # Ids are digests, so the lowest are a fair sample, and one that new studies seldom change.
    studies = sorted(_studies(plan.dataset), key=lambda cases: cases[0].study)
    return PlanningRequest(
        dataset=plan.dataset.name,
        sample=[] if plan.base else studies[:PLANNING_STUDIES],
        description=plan.dataset.description,
        preset=plan.preprocessing,
        base=plan.base,
        context=run.plan.settings.training.context,
    )


def _preprocessing(task: Task, run: Run) -> dict[str, Job]:
    if (plan := task.training(run)) is None:
        return {}
    request = partial(PreprocessingRequest, planned=run.record(PLANNING), preset=plan.preprocessing)
    return {
        cases[0].study: Job(cases[0].study, request(cases=cases))
        for cases in _studies(plan.dataset)
    }


def _networks(task: Task, run: Run) -> dict[str, Job]:
    if (plan := task.training(run)) is None:
        return {}
    planned, prepared = run.record(PLANNING), run.records(PREPROCESSING.name, PREPROCESSING)
    data = Preprocessed(
        plans=planned.plans,
        description=plan.dataset.description,
        orientation=planned.orientation,
        studies=[study for record in prepared.values() for study in record.studies],
    )
    settings = run.plan.settings.training
    request = partial(
        TrainingRequest,
        data=data,
        label_set=plan.dataset.label_set,
        one_of_several=len(plan.validation) > 1,
        settings=TrainingSettings(**settings.model_dump(exclude={"preset", "fold", "cache_gb"})),
        base=plan.base,
        model_files=plan.model_files,
        dataset=plan.dataset,
        compute=run.plan.settings.compute,
        cache_gb=settings.cache_gb,
    )
    return {
        f"{preset}/{fold}": Job(None, request(preset=preset, fold=fold, validation=cases))
        for preset in plan.presets
        for fold, cases in plan.validation.items()
    }


def _ensemble(task: Task, run: Run) -> EnsembleRequest | None:
    folds = list(run.records(task.trainer_step, TRAINER).values())
    if len(folds) < len(run.plan.settings.training.folds):
        raise BadInputError("A fold's training has no result. Run again.")
    return EnsembleRequest(folds=folds) if len(folds) > 1 else None


def _promotion(task: Task, run: Run) -> PromotionRequest | None:
    if not (candidates := task.candidates(run)):
        return None
    # Counted first, so that any later decision shows as a conflict.
    decisions = len(models.promotion_log(run.workspace, task.name).history())
    evaluation, incumbent = run.record(EVALUATOR), task.incumbent(run)
    # One that was promoted meanwhile has no scores here, and the stage then asks for a rerun.
    scored = incumbent != candidates[0].name and incumbent in evaluation.models
    return PromotionRequest(
        evaluation=evaluation,
        dataset=task.dataset_name or run.plan.settings.dataset.name,
        candidate=candidates[0],
        incumbent=incumbent if scored else None,
        settings=run.plan.settings.promotion,
        decisions=decisions,
        notes=task.test_notes(run),
    )


RUN = whole_pipeline(CTA, "run")
LSA_RUN = whole_pipeline(BLACK_BLOOD, "lsa-run")
