"""A model's card: what it takes and learned from, how it was trained, and how it scores."""

from collections import Counter
from collections.abc import Sequence

from markupsafe import Markup

from angioflow.networks.plans import read_plan
from angioflow.records.models import Epoch, Judgement, TrainedModel, Training
from angioflow.records.scores import measure_name
from angioflow.reporting.headline import METRIC_TITLES, headline
from angioflow.reporting.model_summary import model_summary
from angioflow.reporting.page import Section, banner, figure, table, write_page
from angioflow.reporting.plots import Series, line_plot
from angioflow.store import models
from angioflow.store.workspace import Workspace

_MAX_POINTS = 60
_SCANS = {"all": "all", "arterial": "arterial phase", "venous": "venous phase"}
_CONNECTED = (
    "Beside the denoised image and the regional mask, it took as input the responses of line "
    "filters to the noise-whitened scan. Its output was linked to the parent artery by cheapest "
    "paths, and each vessel was tracked on from its tip with a particle filter. "
)


def publish_card(workspace: Workspace, model: TrainedModel) -> None:
    """Write the card into the workspace, with the model's latest scores."""
    judgement = models.latest_judgement(workspace, model.name)
    sections = [_scores(judgement)] if judgement else []
    if training := model.training:
        # The starter's heads were no studies of any workspace.
        sections += (
            []
            if model.is_starter
            else [
                Section("Methods", methods_paragraph(model, training), []),
                _data(training),
            ]
        )
        sections += [
            Section("Training", _curves_caption(training), loss_plots(training.history)),
        ]
    sections.append(Section("Settings", "", [table(["setting", "value"], _settings(model))]))
    key = models.card_key(model.name)
    summary = model_summary(model, read_plan(workspace, model))
    top = banner("What it takes, and what it learned from", summary) + _promotion_banner(judgement)
    write_page(workspace.store.local_path(key), f"Model {model.name}", sections, top=top)
    workspace.store.upload(key)


def methods_paragraph(model: TrainedModel, training: Training) -> str:
    studies = training.studies
    kinds = " and ".join(sorted({study.labels.kind for study in studies}))
    learned = f"{len(model.label_set.structures)} classes"
    if model.task == "lsa":
        learned = "lenticulostriate arteries, a hemisphere at a time"
    start = f"fine-tuned from the model {training.base}" if training.base else "trained"
    around = _CONNECTED if training.preset == "connected" else ""
    return (
        f"With angioflow {model.versions['angioflow']} and nnunetv2 "
        f"{model.versions['nnunetv2']}, a network was {start} on "
        f"{sum(len(study.frames) for study in studies)} scans of "
        f"{len({study.patient for study in studies})} patients (fold {training.fold}), with "
        f"{kinds} labels of {learned}. Voxels marked unsure or "
        f"outside the scanned volume were ignored. The network was a {training.method}. It was "
        f"trained for {training.steps:,} steps, {'with' if model.mirror_axes else 'without'} "
        f"mirroring. {around}Test set and folds were split by patient."
    )


def loss_plots(history: Sequence[Epoch]) -> list[Markup]:
    if not history:
        return []
    shown = history[:: -(len(history) // _MAX_POINTS + 1)][::-1]
    steps = [epoch.step for epoch in shown]
    losses = [
        Series("training", "#444444", [epoch.loss for epoch in shown]),
        Series("validation", "#1a9850", [epoch.validation_loss for epoch in shown]),
    ]
    dice = [Series("validation", "#1a9850", [epoch.validation_dice for epoch in shown])]
    return [
        figure(
            line_plot(steps, losses, x_label="step", y_label="loss"),
            "Lower is better, and -1 is the best possible.",
        ),
        figure(line_plot(steps, dice, x_label="step", y_label="Dice"), "Mean over the classes."),
    ]


def _promotion_banner(judgement: Judgement | None) -> Markup:
    if judgement is None:
        return banner("Not scored yet")
    against = f" against {judgement.against}" if judgement.against else ""
    outcome = f"{'Passed' if judgement.better else 'Did not pass'} the promotion rule{against}"
    tone = "pass" if judgement.better else "check"
    figures = [
        headline(score, judgement.truth_kinds)
        for score in judgement.scores
        if (score.model, score.scans, score.metric) == (judgement.model, "all", "dice")
    ]
    return banner(outcome, [*figures, *judgement.reasons], tone=tone)


def _scores(judgement: Judgement) -> Section:
    names = [judgement.model, *([judgement.against] if judgement.against else [])]
    cells: dict[tuple[str, str, str], dict[str, str]] = {}
    for score in judgement.scores:
        interval = "" if score.low is None else f" ({score.low:.2f} to {score.high:.2f})"
        row = (score.structure, _SCANS[score.scans], METRIC_TITLES[score.metric])
        cells.setdefault(row, {})[score.model] = f"{score.value:.3f}{interval}"
    rows = [[*row, *map(values.get, names)] for row, values in sorted(cells.items())]
    caption = (
        f"{measure_name(judgement.truth_kinds).capitalize()} against "
        f"{' and '.join(judgement.truth_kinds)} labels of {judgement.patients} test patients "
        f"(dataset {judgement.dataset}, snapshot {judgement.snapshot[:12]}), with 95% intervals."
    )
    if any(score.scans != "all" for score in judgement.scores):
        caption += " A class is hard to see outside its own phase."
    return Section("Scores", caption, [table(["class", "scans", "metric", *names], rows)])


def _data(training: Training) -> Section:
    reasons = Counter(exclusion.reason for exclusion in training.exclusions)
    rows = [
        (s.study, s.patient, ", ".join(map(str, s.frames)), s.labels.kind, s.labels.sha256[:12])
        for s in training.studies
    ]
    columns = ["study", "patient", "frames", "labels", "digest"]
    parts = [table(columns, rows, folded_as=f"The {len(rows)} training studies")]
    if reasons:
        parts.insert(0, table(["left out because", "studies"], reasons.most_common()))
    caption = f"Dataset {training.dataset}; {len(training.exclusions)} studies were left out."
    return Section("Data", caption, parts)


def _curves_caption(training: Training) -> str:
    whose = "training patients" if training.fold == "all" else f"fold {training.fold}"
    return " ".join(
        [f"Validation is on patches of {whose}, and is no test score.", *training.notes]
    )


def _settings(model: TrainedModel) -> list[tuple[str, object]]:
    rows: list[tuple[str, object]] = [
        ("made", f"{model.created:%Y-%m-%d %H:%M} UTC"),
        ("orientation", model.orientation),
        ("weights", ", ".join(model.weights)),
    ]
    if training := model.training:
        rows += [
            ("preset", training.preset),
            ("seed", training.seed),
            ("training time", f"{training.minutes:.1f} minutes ({training.device})"),
        ]
    return [*rows, *model.versions.items()]
