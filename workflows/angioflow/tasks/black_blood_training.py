"""The black-blood task: its subjects, the networks that it trains, and how methods are compared."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from angioflow.black_blood.request import (
    LSA_CHANNELS,
    LSA_COHORT,
    LSA_CROP,
    LSA_MEASUREMENT,
    ChannelsRequest,
    CohortRequest,
    LsaSettings,
    MeasurementRequest,
    Subject,
    ThresholdedFlux,
)
from angioflow.catalog.people import members, refused_before_a_result
from angioflow.catalog.splits import TEST, commit_splits, propose_splits
from angioflow.catalog.standing import standing_of
from angioflow.catalog.studies import current_ingest, latest, study_state
from angioflow.engine.plan import CohortStep, Job, MapStep, Run
from angioflow.evaluator.request import EvaluationRequest, ScoredScan
from angioflow.pipelines.settings import Settings
from angioflow.promotion.rule import fair_cases
from angioflow.records.dataset import Dataset, Exclusion, LabelOrigin, TrainingCase
from angioflow.records.errors import BadInputError
from angioflow.records.lsa import LSA, OOF, Crop, LsaResult, Measures
from angioflow.records.models import TrainedModel
from angioflow.segmenter.request import LSA_ODDS
from angioflow.stage.runner import Needs
from angioflow.store import layout
from angioflow.store.models import model_named
from angioflow.store.workspace import Workspace
from angioflow.tasks.black_blood import LSA_MEASURE, channels_for, given_labels, odds_for, predicted
from angioflow.tasks.task import Task, TrainingPlan
from angioflow.trainer.request import (
    CPU_MINUTES,
    FULL_STEPS,
    Preset,
    TrainingSettings,
    is_undertrained,
)

_SETTINGS_KEY = f"{layout.COHORT}/lsa_settings.json"
# Under a name of its own, so that a comparison does not become a study's result in `review`.
_TEST_RESULT = replace(LSA_MEASUREMENT, name="lsa_test_result")
# About the diagonal of a hemisphere's crop.
_MISSED_MM = 90.0
_LABEL_THEM = (
    "Give LABELS, or start some with `lsa segment --model oof` and correct them with `review`."
)
_PLACE_THEM = (
    "Subjects keep their place from earlier runs, so give more of them, or move one with a "
    "manifest's column split."
)


def as_last_run(workspace: Workspace, settings: Settings) -> Settings:
    """With the last run's settings, so that a later comparison takes the same label values."""
    before = workspace.read(_SETTINGS_KEY, LsaSettings) or LsaSettings()
    lsa = before.model_copy(update=settings.lsa.model_dump(exclude_unset=True))
    return settings.model_copy(update={"lsa": lsa})


def require_lsa_training(settings: TrainingSettings) -> None:
    if settings.preset or settings.fine_tune or settings.fold != "all":
        raise BadInputError(
            "The black-blood networks take no training.preset, fold or fine_tune. Choose them "
            "with lsa.methods."
        )


def training_time(settings: Settings) -> str | None:
    """A sentence on how long `lsa run` will train, to say before it starts."""
    count = sum(method != OOF for method in settings.lsa.methods)
    networks = "the network" if count == 1 else f"each of the {count} networks"
    if minutes := settings.training.minutes:
        return f"Training takes up to {count * minutes:g} minutes: {minutes:g} for {networks}."
    if settings.training.steps or not count:
        return None
    return (
        f"On a CPU, training takes up to {count * CPU_MINUTES} minutes: {CPU_MINUTES} for "
        f"{networks}. On a GPU a network gets its full length. --minutes sets another."
    )


def left_out(run: Run) -> list[Exclusion]:
    """The labelled scans that were neither trained on nor scored."""
    cohort = run.record(LSA_COHORT)
    scored = {subject.study for *_, subject in _comparisons(run)}
    reason = "a test subject whom the promoted model was trained on"
    unfair = (each.study for each in cohort.test if each.study not in scored)
    return [*cohort.exclusions, *(Exclusion(study=study, reason=reason) for study in unfair)]


def _scans(run: Run) -> dict[str, Crop]:
    """The run's own scans. A run that has none, as on a cluster, takes the workspace's."""
    studies = sorted(run.sources or run.workspace.store.children(layout.STUDIES))
    crops = run.workspace.store.each(
        lambda s: latest(run.workspace, s, LSA_CROP.name, Crop), studies
    )
    return {study: crop for study, crop in zip(studies, crops, strict=True) if crop}


def _truths(run: Run) -> dict[str, Job]:
    jobs = {}
    for study, crop in _scans(run).items():
        standing = standing_of(run.workspace, study)
        ingest = current_ingest(run.workspace, study, standing)
        if ingest and not standing.withdrawn_because and (given := given_labels(run, ingest)):
            request = MeasurementRequest(ingest=ingest, crop=crop, source=given, correctable=True)
            jobs[study] = Job(study, request)
    return jobs


def _cohort(run: Run) -> CohortRequest:
    results, settings = run.records(TRUTHS.name, LSA_MEASUREMENT), run.plan.settings.lsa
    own = members(run.workspace, run.sources or _scans(run))
    if not run.sources:
        own += refused_before_a_result(run.workspace, "black-blood", (m.study for m in own))
    reasons = {each.study: each.standing.withdrawn_because for each in own}
    for study, result in results.items():
        # A poor scan is as real as a good one, and stays. Labels that are not its LSAs do not.
        if faults := [f.code for f in result.findings if f.verdict == "fail" and "label" in f.code]:
            reasons[study] = f"bad labels ({', '.join(faults)})"
        elif state := study_state(run.workspace, study):
            reasons[study] = state.withdrawn_because
    usable = {study for study in results if not reasons.get(study)}
    sides = propose_splits(run.workspace, own, usable, test_share=settings.test_share, folds=5)
    usable -= {each.study for each in sides.left_out}
    exclusions = [Exclusion(study=study, reason=why) for study, why in reasons.items() if why]
    exclusions += sides.left_out
    subjects = [_subject(result) for study, result in results.items() if study in usable]
    training = [each for each in subjects if sides.splits[each.patient] != TEST]
    test = [each for each in subjects if sides.splits[each.patient] == TEST]
    if not training or not test:
        raise BadInputError(
            f"It takes a labelled subject to train on and another to test on. There are "
            f"{len(training)} and {len(test)} scans, and {len(exclusions)} were left out. "
            + (_PLACE_THEM if len(sides.splits) > 1 else _LABEL_THEM),
            code="no_studies",
        )
    with_flux = OOF in settings.methods
    return CohortRequest(
        training=training, test=test, exclusions=exclusions, with_flux=with_flux, proposal=sides
    )


def _commit_cohort(run: Run, request: CohortRequest) -> None:
    if request.proposal:
        commit_splits(run.workspace, request.proposal)
    if not run.plan.settings.promotion.candidate:
        run.workspace.write(_SETTINGS_KEY, run.plan.settings.lsa)


def _subject(result: LsaResult) -> Subject:
    return Subject(
        study=result.ingest.study,
        patient=result.ingest.patient,
        crop=result.crop,
        truth=result.hemispheres,
        origin=LabelOrigin.of(result.tracing.labels),
    )


def _networks(run: Run) -> list[Preset]:
    return [method for method in run.plan.settings.lsa.methods if method != OOF]


def _cases(run: Run) -> dict[str, Job]:
    cohort = run.record(LSA_COHORT)
    return {
        each.study: Job(
            each.study, ChannelsRequest(crop=each.crop, atlas=cohort.atlas, truth=each.truth)
        )
        for each in (cohort.training if _networks(run) else ())
    }


def _training(run: Run) -> TrainingPlan | None:
    if not _networks(run):
        return None
    cohort, made = run.record(LSA_COHORT), run.records(_CASES.name, LSA_CHANNELS)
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
    dataset = Dataset(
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
        usual_noise=_usual_noise(cohort),
    )
    return TrainingPlan(dataset, "lsa", _networks(run), model_files=cohort.atlas)


def _usual_noise(cohort: CohortRequest) -> tuple[float, float]:
    """The quartiles of the training scans' noise."""
    noises = sorted(subject.crop.noise for subject in cohort.training)
    return noises[len(noises) // 4], noises[-1 - len(noises) // 4]


def _test_channels(run: Run) -> dict[str, Job]:
    """Each model brings its own regional mask. The names, METHOD/STUDY, fix what is compared."""
    cohort, scored = run.record(LSA_COHORT), BLACK_BLOOD.compared_models(run)
    subjects = fair_cases(run.workspace, scored, cohort.test)
    jobs = {
        f"{model.name}/{each.study}": Job(each.study, channels_for(model, each.crop))
        for model in scored
        for each in subjects
    }
    if cohort.flux_threshold and not run.plan.settings.promotion.candidate:
        # The request is then the one of this run's networks, and their channels serve OOF too.
        noise = _usual_noise(cohort)
        for each in subjects:
            request = ChannelsRequest(crop=each.crop, atlas=cohort.atlas, usual_noise=noise)
            jobs[f"{OOF}/{each.study}"] = Job(each.study, request)
    return jobs


def _comparisons(run: Run) -> Iterator[tuple[str, TrainedModel | None, Subject]]:
    """Each test job's name, model and subject. OOF has no model."""
    subjects = {subject.study: subject for subject in run.record(LSA_COHORT).test}
    for job in run.records(_TEST_CHANNELS.name, LSA_CHANNELS):
        name, _, study = job.partition("/")
        yield job, None if name == OOF else model_named(run.workspace, name), subjects[study]


def _test_odds(run: Run) -> dict[str, Job]:
    channels = run.records(_TEST_CHANNELS.name, LSA_CHANNELS)
    return {
        job: Job(subject.study, odds_for(run, model, channels[job]))
        for job, model, subject in _comparisons(run)
        if model
    }


def _test_results(run: Run) -> dict[str, Job]:
    channels = run.records(_TEST_CHANNELS.name, LSA_CHANNELS)
    odds, truths = run.records(_TEST_ODDS.name, LSA_ODDS), run.records(TRUTHS.name, LSA_MEASUREMENT)
    threshold, jobs = run.record(LSA_COHORT).flux_threshold or 0, {}
    for job, model, subject in _comparisons(run):
        source = (
            predicted(model, channels[job], odds[job], trained_on=False)
            if model
            else ThresholdedFlux(threshold=threshold, channels=channels[job])
        )
        request = MeasurementRequest(
            ingest=truths[subject.study].ingest, crop=subject.crop, source=source, correctable=False
        )
        jobs[job] = Job(subject.study, request)
    return jobs


def _evaluation(run: Run) -> EvaluationRequest:
    results, comparisons = run.records(_TEST_RESULTS.name, _TEST_RESULT), list(_comparisons(run))
    scored = {model.name if model else OOF: model for _, model, _ in comparisons}
    scans = []
    for subject in {subject.study: subject for *_, subject in comparisons}.values():
        for side, truth in subject.truth.items():
            found = {name: results[f"{name}/{subject.study}"].hemispheres[side] for name in scored}
            scan = ScoredScan(
                case=f"{subject.study}_{side}",
                patient=subject.patient,
                truth=truth.labels,
                predictions={name: each.labels.labels for name, each in found.items()},
                true_measures=_defined(truth.measures),
                measures={name: _defined(each.measures) for name, each in found.items()},
            )
            scans.append(scan)
    settings = run.plan.settings.evaluation
    notes = [_how_made(run, model) for model in scored.values()]
    if reasons := Counter(each.reason for each in left_out(run)):
        notes.append(f"Scans left out: {'; '.join(f'{n}, {why}' for why, n in reasons.items())}.")
    changes = {"unit": "both", "missed_mm": settings.missed_mm or _MISSED_MM}
    return EvaluationRequest(
        scans=scans,
        prediction_labels=dict.fromkeys(scored, LSA),
        settings=settings.model_copy(update=changes),
        whole_truth=True,
        notes=notes,
        undertrained=[name for name, model in scored.items() if model and is_undertrained(model)],
    )


def _defined(measures: Measures) -> dict[str, float]:
    return measures.model_dump(exclude_none=True, exclude={"fragments"})


def _how_made(run: Run, model: TrainedModel | None) -> str:
    if model is None:
        subjects = len(run.record(LSA_COHORT).training)
        return (
            f"{OOF} is optimally oriented flux within the regional mask, cut where it gave the "
            f"highest mean Dice on the {subjects} training scans."
        )
    if (training := model.training) is None:
        return f"{model.name} was trained elsewhere."
    return (
        f"{model.name} had {training.steps:,} steps of a full {FULL_STEPS[training.preset]:,}, "
        f"on {len(training.studies)} scans."
    )


TRUTHS = MapStep("lsa_truths", LSA_MEASUREMENT, _truths)
_CASES = MapStep("lsa_cases", LSA_CHANNELS, _cases)
_TEST_CHANNELS = MapStep("lsa_test_channels", LSA_CHANNELS, _test_channels)
_TEST_ODDS = MapStep("lsa_test_odds", LSA_ODDS, _test_odds)
_TEST_RESULTS = MapStep("lsa_test_results", _TEST_RESULT, _test_results)
BLACK_BLOOD: Task = Task(
    name="lsa",
    labelling=LSA_MEASURE.study_steps,
    selection=(TRUTHS, CohortStep(LSA_COHORT, _cohort, _commit_cohort)),
    cases=(_CASES,),
    training=_training,
    prediction=(_TEST_CHANNELS, _TEST_ODDS, _TEST_RESULTS),
    evaluation=_evaluation,
    dataset_name=LSA.name,
    trainer_step="lsa_trainings",
    trainer_needs=Needs("trainer", "8Gi", "24Gi", "4", gpu=True),
)
