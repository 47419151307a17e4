"""How each stored file is opened. A file that nothing here knows fails the test."""

import csv
import importlib.util
import json
import pkgutil
import re
from functools import cache

import numpy as np
import SimpleITK as sitk
from pydantic import RootModel

import angioflow
from angioflow.black_blood.request import LsaSettings
from angioflow.catalog.splits import Placement
from angioflow.dataset_builder.request import DatasetSettings, ImportedDataset
from angioflow.engine.plan import Plan
from angioflow.imaging.files import read_volume
from angioflow.local.executor import Summary
from angioflow.local.identity import KeyCheck, TableRow, _Pointer
from angioflow.networks.weights import read_checkpoint
from angioflow.pipelines.cluster import WORKFLOWS
from angioflow.records import runs
from angioflow.records.models import Judgement, Promotion, TrainedModel
from angioflow.records.review import Decision
from angioflow.records.scans import Found
from angioflow.stage.runner import Stage
from angioflow.store import layout
from angioflow.store.events import Event
from angioflow.store.workspace import Marker
from angioflow.trainer.format_1 import PreprocessedDataset
from angioflow.trainer.request import KeptPlans
from angioflow.vessels.swc import read_swc

# By key, with * for one name. Stages' records need no line: each `Stage` names its type.
RECORDS = {
    "workspace.json": Marker,
    "identity.json": KeyCheck,
    "studies/*/events/review/*": Event[Decision],
    "cohort/events/splits/*": Event[Placement],
    "cohort/events/*promotion*/*": Event[Promotion],
    "cohort/lsa_settings.json": LsaSettings,
    "cohort/plans/*": KeptPlans,
    "datasets/*/settings.json": DatasetSettings,
    "datasets/*/import.json": ImportedDataset,
    "models/*/model.json": TrainedModel,
    "models/*/scores.json": Judgement,
    "runs/*/plan.json": Plan,
    "runs/*/summary.json": Summary,
    "runs/*/start.json": runs.Start,
    "runs/*/heartbeat.json": runs.Heartbeat,
    "runs/*/need.json": runs.Need,
    "runs/*/ending.json": runs.Ending,
    "runs/*/uploads/*/*": runs.Receipt,
    "runs/*/*/*": runs.Outcome,
    "uploads/*/*": runs.Receipt,
}
TABLE_RECORDS = {"studies/*": TableRow, "ids/*": _Pointer, "ids/*/*": _Pointer, "searches/*": Found}
FILES = {
    ".nii.gz": lambda path: read_volume(path).voxels.size,
    ".tfm": lambda path: sitk.ReadTransform(str(path)).GetParameters(),
    ".swc": lambda path: [read_swc(path)],
    ".csv": lambda path: list(csv.reader(path.read_text("utf-8").splitlines(), strict=True)),
    ".html": lambda path: path.read_text("utf-8").rstrip().endswith("</html>"),
    ".json": lambda path: json.loads(path.read_bytes()),
    ".npy": lambda path: np.load(path).size,
    ".npz": lambda path: dict(np.load(path)),
    ".pth": lambda path: read_checkpoint(path)["network_weights"],
}


class AnyJson(RootModel[dict]):
    """For steps whose records format 1 holds, and that nothing reads any more."""


RETIRED = ("held_out", "lsa_truths", "lsa_cases", "lsa_trainings", "lsa_test_channels")
RETIRED += ("lsa_test_odds", "lsa_test_results")


@cache
def stage_records():
    """Of every `Stage` in a service's request.py or in a pipeline."""
    names = [
        f"{each.name}.request" for each in pkgutil.iter_modules(angioflow.__path__, "angioflow.")
    ]
    modules = map(importlib.import_module, filter(importlib.util.find_spec, names))
    stages = [
        each for module in modules for each in vars(module).values() if isinstance(each, Stage)
    ]
    stages += [stage for offer in WORKFLOWS.values() for stage in offer.pipeline.stages()]
    kinds = dict.fromkeys(RETIRED, AnyJson) | {stage.name: stage.record_type for stage in stages}
    known = {f"{top}/{name}/*": kinds[name] for name in kinds for top in ("studies/*", "cohort")}
    return known | {"cohort/preprocessing/*": PreprocessedDataset}


def record_type(key, known):
    for pattern, kind in known.items():
        if re.fullmatch(re.escape(pattern).replace(r"\*", "[^/]*"), layout.first_copy(key)):
            return kind
    return None


def open_file(path):
    """Something true for a sound file."""
    reader = next((read for ending, read in FILES.items() if path.name.endswith(ending)), None)
    assert reader, f"Nothing in {__name__} knows how to open {path}."
    return reader(path)
