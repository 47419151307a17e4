"""From a person's labels of black-blood scans to a trained network of each kind."""

from angioflow.black_blood.request import (
    LSA_CHANNELS,
    LSA_COHORT,
    LSA_CROP,
    LSA_MEASUREMENT,
    ChannelsRequest,
    CohortRequest,
    LsaSettings,
    Subject,
)
from angioflow.dataset_builder.definitions import place
from angioflow.dataset_builder.request import DatasetSettings
from angioflow.dataset_builder.splits import TEST
from angioflow.ingest.request import INGEST
from angioflow.pipelines.lsa import LSA_MEASURE, given_labels, measurement
from angioflow.pipelines.run import CohortStep, Run
from angioflow.pipelines.settings import Settings
from angioflow.records.dataset import Dataset, Exclusion, LabelOrigin, TrainingCase
from angioflow.records.errors import BadInputError
from angioflow.records.lsa import LSA, OOF, Crop, LsaResult, Network
from angioflow.records.study import IngestRecord
from angioflow.stage.several import Job, Jobs, several
from angioflow.store import layout
from angioflow.store.workspace import Workspace
from angioflow.trainer.request import (
    PREPROCESSING,
    TRAINER,
    PreprocessingRequest,
    TrainingRequest,
    TrainingSettings,
)

TRUTHS = several("lsa_truths", LSA_MEASUREMENT)
CASES = several("lsa_cases", LSA_CHANNELS)
TRAININGS = several("lsa_trainings", TRAINER)
_SETTINGS_KEY = f"{layout.COHORT}/lsa_settings.json"
_LABEL_THEM = (
    "Give LABELS, or start some with `lsa segment --model oof` and correct them with `review`."
)
_PLACE_THEM = (
    "Subjects keep their place from earlier runs, so give more of them, or move one with a "
    "manifest's column split."
)


def as_last_run(workspace: Workspace, settings: Settings) -> Settings:
    """So that a later comparison takes the same label values, and so the same truth."""
    before = workspace.read(_SETTINGS_KEY, LsaSettings) or LsaSettings()
    lsa = before.model_copy(update=settings.lsa.model_dump(exclude_unset=True))
    return settings.model_copy(update={"lsa": lsa})


def networks_of(run: Run) -> list[Network]:
    return [method for method in run.plan.settings.lsa.methods if method != OOF]


def _truths(run: Run) -> Jobs:
    """Of the run's own scans; on a cluster, of all, since a correction brings no new upload."""
    space, jobs = run.workspace, {}
    failed = {each.study for each in run.failures(LSA_MEASURE.study_steps)}
    for study in sorted({*(run.sources or space.store.children(layout.STUDIES))} - failed):
        subject = layout.study_subject(study)
        crop = space.read(layout.latest_key(subject, LSA_CROP.name), Crop)
        ingest = crop and space.read(layout.latest_key(subject, INGEST.name), IngestRecord)
        if crop and ingest and (given := given_labels(run, ingest)):
            jobs[study] = Job.of_study(study, measurement(run, ingest, crop, given))
    return Jobs(jobs=jobs, stage=LSA_MEASUREMENT)


def _faults(result: LsaResult) -> list[str]:
    """A poor scan is as real as a good one, and stays; labels that are not its LSAs do not."""
    return [f.code for f in result.findings if f.verdict == "fail" and "label" in f.code]


def _cohort(run: Run) -> CohortRequest:
    results, exclusions = [], run.failures(LSA_MEASURE.study_steps)
    for study, result in run.record(TRUTHS).records.items():
        if faults := _faults(result):
            exclusions.append(Exclusion(study=study, reason=f"bad labels ({', '.join(faults)})"))
        else:
            results.append(result)
    splits = place(
        run.workspace,
        {result.ingest.patient for result in results},
        [(result.ingest.patient, result.ingest.split) for result in results],
        DatasetSettings(test_share=run.plan.settings.lsa.test_share),
    )
    training, test = (
        [_subject(each) for each in results if (splits[each.ingest.patient] == TEST) == tested]
        for tested in (False, True)
    )
    if not training or not test:
        raise BadInputError(
            f"It takes a labelled subject to train on and another to test on. There are "
            f"{len(training)} and {len(test)} scans, and {len(exclusions)} were left out. "
            + (_PLACE_THEM if len(splits) > 1 else _LABEL_THEM),
            code="no_studies",
        )
    if not run.plan.settings.promotion.candidate:
        run.workspace.write(_SETTINGS_KEY, run.plan.settings.lsa)
    with_flux = OOF in run.plan.settings.lsa.methods
    return CohortRequest(training=training, test=test, exclusions=exclusions, with_flux=with_flux)


def _subject(result: LsaResult) -> Subject:
    return Subject(
        study=result.ingest.study,
        patient=result.ingest.patient,
        crop=result.crop,
        truth=result.hemispheres,
        origin=LabelOrigin.of(result.tracing.labels),
    )


def _cases(run: Run) -> Jobs:
    cohort = run.record(LSA_COHORT)
    jobs = {
        subject.study: Job.of_study(
            subject.study,
            ChannelsRequest(crop=subject.crop, atlas=cohort.atlas, truth=subject.truth),
        )
        for subject in cohort.training
        if networks_of(run)
    }
    return Jobs(jobs=jobs, stage=LSA_CHANNELS)


def _dataset(run: Run) -> Dataset:
    cohort, made = run.record(LSA_COHORT), run.record(CASES).records
    cases = [
        TrainingCase(
            name=f"{subject.study}_{side}",
            patient=subject.patient,
            study=subject.study,
            frame=0,
            image=image,
            more_channels=more,
            labels=made[subject.study].labels[side],
            origin=subject.origin,
        )
        for subject in cohort.training
        for side, (image, *more) in made[subject.study].sides.items()
    ]
    noises = sorted(subject.crop.noise for subject in cohort.training)
    return Dataset(
        name=LSA.name,
        label_set=LSA,
        channel="T1",
        training=cases,
        held_out=[],
        folds=[],
        exclusions=cohort.exclusions,
        description=cohort.description,
        files=[],
        task="lsa",
        usual_noise=(noises[len(noises) // 4], noises[-1 - len(noises) // 4]),
    )


def _preprocessing(run: Run) -> PreprocessingRequest | None:
    if not networks_of(run):
        return None
    dataset = _dataset(run)
    return PreprocessingRequest(
        cases=dataset.training, description=dataset.description, preset="lsa", base=None
    )


def _trainings(run: Run) -> Jobs:
    settings = run.plan.settings
    jobs = {
        network: Job(
            subject=layout.COHORT,
            request=TrainingRequest(
                data=run.record(PREPROCESSING),
                label_set=LSA,
                validation=[],
                preset=network,
                settings=settings.training,
                base=None,
                model_files=run.record(LSA_COHORT).atlas,
                dataset=_dataset(run),
                compute=settings.compute,
            ),
        )
        for network in networks_of(run)
    }
    return Jobs(jobs=jobs, stage=TRAINER)


def require_lsa_training(settings: TrainingSettings) -> None:
    if settings.preset or settings.fine_tune or settings.fold != "all":
        raise BadInputError(
            "The black-blood networks take no training.preset, fold or fine_tune. Choose them "
            "with lsa.methods."
        )


COHORT_STEPS = (CohortStep(TRUTHS, _truths), CohortStep(LSA_COHORT, _cohort))
TRAINING_STEPS = (
    CohortStep(CASES, _cases),
    CohortStep(PREPROCESSING, _preprocessing),
    CohortStep(TRAININGS, _trainings),
)
