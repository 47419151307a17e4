"""What a kind of scan must supply for the cohort chain to train, score and promote its models."""

from collections.abc import Callable
from dataclasses import dataclass, field

from angioflow.engine.plan import AnyCohortStep, Pipeline, Run, StudyStep
from angioflow.evaluator.request import EvaluationRequest
from angioflow.ingest.request import INGEST
from angioflow.records.base import Artifact
from angioflow.records.dataset import Dataset
from angioflow.records.dataset import Task as TaskName
from angioflow.records.models import Fold, TrainedModel
from angioflow.stage.runner import Needs
from angioflow.store import models
from angioflow.trainer.request import ENSEMBLE, TRAINER, PreprocessingName, Preset

INGEST_STEP = StudyStep(INGEST, lambda run, study: run.sources[study])
INGEST_ONLY = Pipeline("ingest", (INGEST_STEP,))


@dataclass(frozen=True)
class TrainingPlan:
    """What one run trains."""

    dataset: Dataset
    preprocessing: PreprocessingName
    presets: list[Preset]
    """A network is trained for each. The first is the candidate for promotion."""
    validation: dict[Fold, list[str]] = field(default_factory=lambda: {"all": []})
    """For each fold that is trained, the cases that it leaves out."""
    base: TrainedModel | None = None
    model_files: dict[str, Artifact] = field(default_factory=dict)


@dataclass(frozen=True)
class Task:
    name: TaskName
    labelling: tuple[StudyStep, ...]
    """From a study's source to labels that can be trained on."""
    selection: tuple[AnyCohortStep, ...]
    """Choose the usable studies, and divide them into a training and a test set."""
    training: Callable[[Run], TrainingPlan | None]
    prediction: tuple[AnyCohortStep, ...]
    """Label the test set with each of the `compared_models`."""
    evaluation: Callable[[Run], EvaluationRequest]
    cases: tuple[AnyCohortStep, ...] = ()
    """Make the training cases, where `selection` has not."""
    dataset_name: str | None = None
    """By default the one in the settings."""
    trainer_step: str = TRAINER.name
    trainer_needs: Needs = TRAINER.needs
    test_notes: Callable[[Run], list[str]] = lambda _: []
    """What a judgement must say about its test set."""
    has_folds: bool = False
    """Whether it can train several folds, and join them."""

    def trained(self, run: Run) -> list[TrainedModel]:
        joined = run.result(ENSEMBLE)
        return [joined] if joined else list(run.records(self.trainer_step, TRAINER).values())

    def candidates(self, run: Run) -> list[TrainedModel]:
        """The model that the settings name, else those that this run trained."""
        if name := run.plan.settings.promotion.candidate:
            return [models.model_named(run.workspace, name, self.name)]
        return self.trained(run)

    def incumbent(self, run: Run) -> str | None:
        """The model that a candidate has to beat."""
        return run.plan.settings.promotion.against or models.promoted_name(run.workspace, self.name)

    def compared_models(self, run: Run) -> list[TrainedModel]:
        """The candidate for promotion comes first."""
        scored, incumbent = self.candidates(run), self.incumbent(run)
        if scored and incumbent and incumbent not in (model.name for model in scored):
            scored.append(models.model_named(run.workspace, incumbent, self.name))
        return scored
