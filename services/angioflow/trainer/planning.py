"""nnU-Net plans for each preset."""

import json
from collections.abc import Iterable, Sequence

import numpy as np

from angioflow.imaging.volume import Floats, Volume, bounding_box
from angioflow.networks.plans import CONFIGURATION, TILE_KEY, Json
from angioflow.records.errors import BadInputError
from angioflow.trainer.environment import DATASET, nnunet_scratch

ORIENTATION = "RAS"
"""What the dataset's reader, SimpleITKIOWithReorient, turns every image to."""
_SAMPLES_PER_CASE = 200_000
_FEW_LABELS = 8
_COMPACT_FINEST_MM = 0.45
# Wide enough to tell contrast from dense bone, which nnU-Net's window around the labelled voxels
# clips to one value. Zero stays at 0 HU, so that scaling the input acts like a stronger bolus.
_COMPACT_WINDOW_HU = {"percentile_00_5": -200, "percentile_99_5": 1500, "mean": 0, "std": 300}


def dataset_fingerprint(cases: Iterable[tuple[Volume, Volume]], ignore: int) -> Json:
    """As nnU-Net's, from (scan, labels) pairs, but for one fault: nnU-Net counts the ignore label
    as foreground, so that the padding of a scan would widen the CT window down to air."""
    random = np.random.default_rng(0)
    spacings, shapes, shares, samples = [], [], [], []
    for scan, labels in cases:
        cropped = scan.cropped(bounding_box(scan.voxels))
        spacings.append(scan.grid.spacing_zyx_mm.tolist())
        shapes.append(cropped.grid.shape)
        shares.append(cropped.voxels.size / scan.voxels.size)
        vessels = scan.voxels[(labels.voxels > 0) & (labels.voxels != ignore)]
        if vessels.size:
            samples.append(random.choice(vessels, _SAMPLES_PER_CASE))
    if not samples:
        raise BadInputError("No training case has a labelled voxel.", code="labels")
    values = np.concatenate(samples).astype(float)
    names = ("min", "percentile_00_5", "median", "percentile_99_5", "max")
    statistics = dict(zip(names, np.percentile(values, (0, 0.5, 50, 99.5, 100)), strict=True))
    statistics |= {"mean": values.mean(), "std": values.std()}
    return {
        "spacings": spacings,
        "shapes_after_crop": shapes,
        "foreground_intensity_properties_per_channel": {"0": statistics},
        "median_relative_size_after_cropping": np.median(shares),
    }


def paper_plans(description: Json, fingerprint: Json) -> Json:
    """Whatever nnU-Net's planner chooses for ResEnc L."""
    from nnunetv2.experiment_planning.experiment_planners.residual_unets import (
        residual_encoder_unet_planners,
    )

    # The planner looks at the name of one image, to choose a reader; the fingerprint has the rest.
    listed = {"case": {"images": ["case.nii.gz"], "label": "case.nii.gz"}}
    with nnunet_scratch() as folder:
        raw, preprocessed = folder / "raw" / DATASET, folder / "preprocessed" / DATASET
        (raw / "dataset.json").write_text(json.dumps(description | {"dataset": listed}))
        (preprocessed / "dataset_fingerprint.json").write_text(json.dumps(fingerprint))
        plans: Json = residual_encoder_unet_planners.nnUNetPlannerResEncL(DATASET).plan_experiment()
    if CONFIGURATION not in plans["configurations"]:
        raise BadInputError("The training images are single slices, not volumes.", code="geometry")
    return plans


def compact_plans(description: Json, spacings_zyx_mm: Sequence[Floats]) -> Json:
    """A U-Net that a CPU trains in minutes and runs over a head in seconds."""
    is_ct = description["channel_names"]["0"].casefold() == "ct"
    return own_plans(
        "compact",
        description,
        plain_unet(
            [8 if len(description["labels"]) <= _FEW_LABELS else 16, 16, 32, 64],
            # At full resolution it only windows and mixes: that learns as fast, and predicts in
            # half the time. The next stage's strided kernel still sees every voxel.
            kernel_sizes=[[1, 1, 1], *[[3, 3, 3]] * 3],
            n_conv_per_stage=[1, 2, 2, 2],
            n_conv_per_stage_decoder=[1, 1, 1],
        ),
        patch=[32, 32, 32],
        spacing_mm=np.median(spacings_zyx_mm, axis=0).clip(_COMPACT_FINEST_MM).tolist(),
        windows=[_COMPACT_WINDOW_HU],
        scheme="CTNormalization" if is_ct else "ZScoreNormalization",
    )


def plain_unet(features: Sequence[int], **changes: object) -> Json:
    """The `architecture` of plans: two convolutions a stage, unless `changes` say otherwise."""
    stages = len(features)
    arguments = {
        "n_stages": stages,
        "features_per_stage": list(features),
        "kernel_sizes": [[3, 3, 3]] * stages,
        "strides": [[1, 1, 1], *[[2, 2, 2]] * (stages - 1)],
        "n_conv_per_stage": [2] * stages,
        "n_conv_per_stage_decoder": [2] * (stages - 1),
        "conv_op": "torch.nn.modules.conv.Conv3d",
        "conv_bias": False,
        # Batch norm folds into the convolutions, and does not depend on the tile it sees.
        "norm_op": "torch.nn.modules.batchnorm.BatchNorm3d",
        "norm_op_kwargs": {"eps": 1e-5, "affine": True, "momentum": 0.04},
        "dropout_op": None,
        "dropout_op_kwargs": None,
        "nonlin": "torch.nn.LeakyReLU",
        "nonlin_kwargs": {"inplace": True},
    }
    return {
        "network_class_name": "dynamic_network_architectures.architectures.unet.PlainConvUNet",
        "arch_kwargs": arguments | changes,
        "_kw_requires_import": ["conv_op", "norm_op", "dropout_op", "nonlin"],
    }


def own_plans(
    name: str,
    description: Json,
    architecture: Json,
    *,
    patch: Sequence[int],
    spacing_mm: Sequence[float],
    windows: Sequence[Json],
    scheme: str,
    batch: int = 4,
) -> Json:
    """For a network with batch norm. `windows` are nnU-Net's statistics of each channel."""
    configuration: Json = {
        "data_identifier": f"{name}_{CONFIGURATION}",
        "preprocessor_name": "DefaultPreprocessor",
        "batch_size": batch,
        "patch_size": list(patch),
        TILE_KEY: [128, 128, 128],
        "spacing": list(spacing_mm),
        "normalization_schemes": [scheme] * len(windows),
        "use_mask_for_norm": [False] * len(windows),
        "architecture": architecture,
        "batch_dice": True,
    }
    for what, order in (("data", 3), ("seg", 1), ("probabilities", 1)):
        options = {"is_seg": what == "seg", "order": order, "order_z": 0, "force_separate_z": None}
        configuration[f"resampling_fn_{what}"] = "resample_data_or_seg_to_shape"
        configuration[f"resampling_fn_{what}_kwargs"] = options
    return {
        "dataset_name": DATASET,
        "plans_name": name,
        "image_reader_writer": description["overwrite_image_reader_writer"],
        "transpose_forward": [0, 1, 2],
        "transpose_backward": [0, 1, 2],
        "label_manager": "LabelManager",
        "foreground_intensity_properties_per_channel": {
            str(channel): window for channel, window in enumerate(windows)
        },
        "configurations": {CONFIGURATION: configuration},
    }
