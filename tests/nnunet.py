"""nnU-Net's own folders and predictor, for holding ours against them."""

import json

import numpy as np
import torch
from nnunetv2.utilities.get_network_from_plans import get_network_from_plans

from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.volume import Volume
from angioflow.trainer.planning import compact_plans
from tests.phantoms import TINY, simulate

LABELS = {"background": 0, "artery": 1, "vein": 2}
SIDES = {"background": 0, "R-ICA": 1, "L-ICA": 3}


def description_of(labels=LABELS, **more):
    return {"channel_names": {"0": "CT"}, "labels": labels, "file_ending": ".nii.gz", **more}


def residual_plans(
    *, features=(8, 16, 16), blocks=(1, 2, 2), patch=(16, 24, 16), spacing=(1, 1, 1), **changes
):
    """Laid out as nnU-Net's planner does for ResEnc. `changes` go to the configuration."""
    reader = {"overwrite_image_reader_writer": "SimpleITKIO"}
    plans = compact_plans(description_of(**reader), [spacing])
    plans["foreground_intensity_properties_per_channel"] = {
        "0": {"percentile_00_5": 20, "percentile_99_5": 600, "mean": 200, "std": 120}
    }
    configuration, stages = plans["configurations"]["3d_fullres"], len(features)
    del configuration["angioflow_tile_size"]
    configuration |= {"patch_size": list(patch), "spacing": list(spacing), **changes}
    architecture = configuration["architecture"]
    architecture["network_class_name"] = (
        "dynamic_network_architectures.architectures.unet.ResidualEncoderUNet"
    )
    del architecture["arch_kwargs"]["n_conv_per_stage"]
    architecture["arch_kwargs"] |= {
        "n_stages": stages,
        "features_per_stage": list(features),
        "kernel_sizes": [[3, 3, 3]] * stages,
        "strides": [[1, 1, 1]] + [[2, 2, 2]] * (stages - 1),
        "n_blocks_per_stage": list(blocks),
        "n_conv_per_stage_decoder": [1] * (stages - 1),
        "conv_bias": True,
        "norm_op": "torch.nn.modules.instancenorm.InstanceNorm3d",
        "norm_op_kwargs": {"eps": 1e-5, "affine": True},
    }
    return plans


def write_results(folder, plans, description, *, folds=("all",), file="checkpoint_best.pth"):
    """A results folder with random weights, and checkpoints as nnU-Net's trainer fills them."""
    architecture = plans["configurations"]["3d_fullres"]["architecture"]
    outputs = len(description.get("regions_class_order") or description["labels"])
    for seed, fold in enumerate(folds):
        torch.manual_seed(seed)
        network = get_network_from_plans(*architecture.values(), 1, outputs, deep_supervision=True)
        for name, weights in network.named_parameters():
            if "norm" in name:  # Some start at 0, which would hide a fault in their branch.
                weights.data.uniform_(0.5, 1)
        checkpoint = {
            "network_weights": network.state_dict(),
            "logging": {"losses": [np.float32(0.5)], "lrs": [np.float64(0.01)]},
            "_best_ema": np.float64(0.5),
            "init_args": {"configuration": "3d_fullres", "device": torch.device("cuda")},
            "trainer_name": "nnUNetTrainer",
            "inference_allowed_mirroring_axes": (0, 1, 2),
        }
        (folder / f"fold_{fold}").mkdir(parents=True)
        torch.save(checkpoint, folder / f"fold_{fold}" / file)
    (folder / "plans.json").write_text(json.dumps(plans))
    (folder / "dataset.json").write_text(json.dumps(description))
    return folder


def stock_predictor(folder, *, folds=("all",), file="checkpoint_best.pth", **options):
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    predictor = nnUNetPredictor(device=torch.device("cpu"), allow_tqdm=False, **options)
    predictor.initialize_from_trained_model_folder(str(folder), folds, file)
    return predictor


def stock_labels(predictor, image, output):
    """As `nnUNetv2_predict` reads, predicts and writes; `output` ends in .nii.gz."""
    reader = predictor.plans_manager.image_reader_writer_class()
    voxels, properties = reader.read_images([str(image)])
    reader.write_seg(
        predictor.predict_single_npy_array(voxels, properties), str(output), properties
    )
    return output


def write_raw_dataset(folder, *, cases=3, labels=LABELS):
    """Crops of phantoms, as an nnU-Net raw dataset."""
    box = (slice(8, 56), slice(20, 68), slice(16, 64))
    for part in ("imagesTr", "labelsTr"):
        (folder / part).mkdir(parents=True)
    for seed in range(cases):
        phantom = simulate(**TINY, seed=seed)
        frame = phantom.arterial_frame
        truth = phantom.labels(frame).cropped(box)
        values = np.array(list(labels.values()), np.uint8)[truth.voxels]
        write_nifti(folder / f"imagesTr/Doe_{seed}_0000.nii.gz", phantom.frame(frame).cropped(box))
        write_nifti(folder / f"labelsTr/Doe_{seed}.nii.gz", Volume(values, truth.grid))
    (folder / "dataset.json").write_text(json.dumps(description_of(labels, numTraining=cases)))
    return folder
