"""Simulate heads, train `compact` on them as any user would, and write the starter model."""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
from scripts.starter.heads import simulate_head
from scripts.starter.sources import read_sources

from angioflow.imaging.nifti import write_nifti
from angioflow.local.dataset_import import import_dataset
from angioflow.local.train import train
from angioflow.networks.plans import DESCRIPTION, PLANS
from angioflow.pipelines.settings import load_settings
from angioflow.records.dataset import description_of
from angioflow.records.labels import ARTERY_VEIN
from angioflow.records.models import STARTER
from angioflow.records.tables import write_table
from angioflow.segmenter.request import STARTER_FOLDER
from angioflow.store.models import EXPORTED_RECORD, model_named
from angioflow.store.workspace import Workspace

HEADS, STEPS = 16, 25_000
LICENCE = (
    "Apache-2.0. Its simulated scans are made from the Visible Human Project's male head (courtesy "
    "of the U.S. National Library of Medicine), the vessel trees of Hodneland et al. 2019 (MIT), "
    "and the artery graphs of Chen et al. 2020 (Apache-2.0)."
)


def write_dataset(data: Path, folder: Path) -> None:
    """An nnU-Net raw dataset. A head's cases have the same labels, so they count as its phases."""
    sources, rows = read_sources(data), []
    for part in ("imagesTr", "labelsTr"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for seed in range(HEADS):
        rng = np.random.default_rng(seed)
        head = simulate_head(sources, rng)
        for number, phase in enumerate(head.phases(rng)):
            case = f"head{seed}_phase{number}"
            write_nifti(folder / f"imagesTr/{case}_0000.nii.gz", phase)
            write_nifti(folder / f"labelsTr/{case}.nii.gz", head.labels)
            rows.append({"case": case, "patient": f"head{seed}", "split": "0"})
    write_table(folder / "patients.csv", ["case", "patient", "split"], rows)
    (folder / DESCRIPTION).write_text(json.dumps(description_of(["CT"], ARTERY_VEIN, len(rows))))


def write_starter(workspace: Path, name: str) -> None:
    """As `models export` would, without the best checkpoint and the ids of that workspace."""
    space = Workspace.open(workspace)
    model = model_named(space, name)
    assert model.training is not None
    shutil.rmtree(STARTER_FOLDER, ignore_errors=True)
    files = {path: model.files[path] for path in (PLANS, DESCRIPTION, *model.weights)}
    for path, file in files.items():
        (STARTER_FOLDER / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(space.fetch(file), STARTER_FOLDER / path)
    training = {"dataset": STARTER, "dataset_key": "", "studies": [], "notes": []}
    starter = {
        "name": STARTER,
        "files": {path: file.model_copy(update={"key": path}) for path, file in files.items()},
        "patients": [],
        "studies": [],
        "training": model.training.model_copy(update=training),
        "licence": LICENCE,
        "is_starter": True,
    }
    (STARTER_FOLDER / EXPORTED_RECORD).write_text(
        model.model_copy(update=starter).model_dump_json()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the open data; docs/starter.md lists its files")
    parser.add_argument("work", type=Path, help="a folder for 10 GB; a rerun goes on from it")
    given = parser.parse_args()
    dataset, workspace = given.work / "heads", given.work / "workspace"
    if not (dataset / DESCRIPTION).exists():
        write_dataset(given.data, dataset)
    import_dataset(dataset, workspace)
    settings = {"dataset.name": "heads", "training": {"preset": "compact", "steps": STEPS}}
    write_starter(workspace, train(workspace, load_settings(None, settings)).model)


if __name__ == "__main__":
    main()
