"""What a reader must know before using a model: what it takes, and what it learned from."""

from collections import Counter

from angioflow.networks.plans import NetworkPlan
from angioflow.records.models import STARTER_CAUTION, TrainedModel, Training
from angioflow.reporting.headline import counted

_LABEL_ORIGINS = {
    "automatic": "made by angioflow with no edit by a person",
    "corrected": "made by angioflow and corrected by a person",
    "supplied": "supplied with the scans",
}


def model_summary(model: TrainedModel, plan: NetworkPlan) -> list[str]:
    spacing_zyx_mm = [mm for _, mm in sorted(zip(plan.axes, plan.spacing_mm, strict=True))]
    size = " x ".join(f"{mm:.3g}" for mm in spacing_zyx_mm[::-1])
    labels = ", ".join(f"{s.value} {s.name}" for s in model.label_set.structures)
    lines = [
        f"It takes {_modality(model, plan)}, and works on voxels of {size} mm.",
        f"It gives the labels {labels}.",
    ]
    if plan.has_context:
        lines.append(
            "angioflow also tells it where in the head it is, and how bright the large vessels "
            "are. Stock nnU-Net runs it without that, and confuses arteries and veins far more "
            "often."
        )
    if model.is_starter:
        lines.insert(0, STARTER_CAUTION)
    elif training := model.training:
        lines += [_patients(training), _label_origins(training)]
        if training.base:
            lines.append(
                f"It was fine-tuned from the model {training.base}, which has its own card."
            )
    else:
        lines.append("Its patients, their scans and who labelled them are not recorded.")
    if not model.patients_complete:
        lines.append(
            "These weights were trained elsewhere, in whole or in part. Whether they have seen a "
            "test patient cannot be checked."
        )
    return [*lines, f"Licence: {model.licence}"] if model.licence else lines


def _modality(model: TrainedModel, plan: NetworkPlan) -> str:
    if model.task == "lsa":
        return "one T1-weighted black-blood MRI"
    if plan.takes_ct:
        return "one CT angiogram in Hounsfield units"
    names = ", ".join(map(str, plan.description.get("channel_names", {}).values()))
    return f"one image that is not CT (its dataset calls it {names or 'nothing'})"


def _patients(training: Training) -> str:
    patients = {study.patient for study in training.studies}
    simulated = {study.patient for study in training.studies if study.simulated}
    unknown = {study.patient for study in training.studies if study.simulated is None} - simulated
    counts = {
        "simulated": len(simulated),
        "taken as real, since no file marks them as simulated": len(patients - simulated - unknown),
        "not recorded as real or simulated": len(unknown),
    }
    scans = counted(sum(len(study.frames) for study in training.studies), "scan")
    kinds = "; ".join(f"{count} {kind}" for kind, count in counts.items() if count)
    return f"It learned from {scans} of {counted(len(patients), 'patient')}: {kinds}."


def _label_origins(training: Training) -> str:
    counts = Counter(study.labels.kind for study in training.studies)
    origins = (
        f"{_LABEL_ORIGINS.get(kind, kind)} ({count} of {counts.total()} studies)"
        for kind, count in counts.most_common()
    )
    return f"Its training labels were {', and '.join(origins)}."
