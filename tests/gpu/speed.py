"""ResEnc L's steps a second beside stock nnU-Net's trainer, and its time for a whole head."""

import json
import os
import time
from pathlib import Path

import torch
from nnunetv2.preprocessing.preprocessors.default_preprocessor import DefaultPreprocessor
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

from angioflow.imaging.nifti import write_nifti
from angioflow.local.dataset_import import import_dataset
from angioflow.local.train import train
from angioflow.pipelines.settings import load_settings
from angioflow.records.dataset import description_of
from angioflow.records.labels import ARTERY_VEIN
from angioflow.segmenter.model_folder import read_model_folder
from angioflow.segmenter.request import SegmentationSettings
from angioflow.stage.threads import usable_cores
from angioflow.store.models import model_named
from angioflow.store.workspace import Workspace
from angioflow.trainer.environment import DATASET, nnunet_scratch
from tests.phantoms import TINY, simulate

HEAD = {"head_mm": 170, "spacing_mm": 0.468, "slice_mm": 0.5, "shape": (320, 512, 512)}
TOY_BOX = (slice(16, 48), slice(28, 60), slice(24, 56))


def write_head(raw, small):
    """Two cases of one phantom. The planner gives a single case a batch of one."""
    phantom = simulate(**(TINY if small else HEAD))
    box, frame = TOY_BOX if small else (slice(None),) * 3, phantom.arterial_frame
    scan, labels = phantom.frame(frame).cropped(box), phantom.labels(frame).cropped(box)
    for folder, ending, volume in (("imagesTr", "_0000", scan), ("labelsTr", "", labels)):
        (raw / folder).mkdir(parents=True)
        for case in "ab":
            write_nifti(raw / f"{folder}/{case}{ending}.nii.gz", volume)
    (raw / "patients.csv").write_text("case,patient\na,one\nb,one\n")
    (raw / "dataset.json").write_text(json.dumps(description_of(["CT"], ARTERY_VEIN, 2)))
    return scan


def ours(workspace, device, steps):
    training = {"preset": "paper", "steps": steps}
    settings = {"dataset.name": "raw", "training": training, "compute.device": device.type}
    result = train(workspace, load_settings(None, settings))
    return Path(result.folder), model_named(Workspace.open(workspace), result.model).training


def stock_steps_per_s(results, raw, device, steps):
    """With the same plans, on its own file format and with its own count of workers. The time
    covers the first steps too, as ours does."""
    plans, description = (
        json.loads((results / f"{name}.json").read_text()) for name in ("plans", "dataset")
    )
    configuration = plans["configurations"]["3d_fullres"]
    with nnunet_scratch() as scratch:
        os.environ["nnUNet_n_proc_DA"] = str(min(12, usable_cores()))  # noqa: SIM112
        cases = scratch / "preprocessed" / DATASET / configuration["data_identifier"]
        cases.mkdir()
        plans["continue_training"] = False
        trainer = nnUNetTrainer(plans, "3d_fullres", "all", description, device)
        DefaultPreprocessor(verbose=False).run_case_save(
            str(cases / "a"),
            [str(raw / "imagesTr/a_0000.nii.gz")],
            str(raw / "labelsTr/a.nii.gz"),
            trainer.plans_manager,
            trainer.configuration_manager,
            description,
        )
        trainer.initialize()
        loaders = trainer.get_dataloaders()
        start_s = time.perf_counter()
        for _ in range(steps):
            trainer.train_step(next(loaders[0]))
        seconds = time.perf_counter() - start_s
        for loader in loaders:
            loader._finish()
    return steps / seconds


def measure_speed(folder, device, *, small):
    scan = write_head(folder / "raw", small)
    import_dataset(folder / "raw", folder / "workspace")
    steps = 2 if small else 80
    results, training = ours(folder / "workspace", device, steps)
    torch.cuda.empty_cache()
    stock = stock_steps_per_s(results, folder / "raw", device, steps)
    predictor = read_model_folder(results).predictor("default", SegmentationSettings(), device.type)
    heads_s = []
    for _ in range(2):
        start_s = time.perf_counter()
        predictor(scan)
        heads_s.append(time.perf_counter() - start_s)
    return {
        "device": torch.cuda.get_device_name() if device.type == "cuda" else "cpu",
        "torch": torch.__version__,
        "network": training.method.partition(", with")[0],
        "steps a second, ours": steps / (60 * training.minutes),
        "steps a second, stock": stock,
        "ratio; the goal is 2": steps / (60 * training.minutes) / stock,
        "seconds for a head, first and second; the goal is 5 on an H100": heads_s,
    }
