"""The segmenter beside stock nnUNetPredictor, with the same weights and input.

ResEnc L, with random weights, is timed on a crop and on a whole phantom head. A briefly trained
`compact` model shows the agreement.
The first run makes the heads and trains it.
"""

import json
import os
import sys
import tempfile
import time
from contextlib import redirect_stdout
from math import prod
from pathlib import Path

import numpy as np

from angioflow.imaging.files import read_volume
from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.volume import Grid, bounding_box
from angioflow.local.dataset_import import import_dataset
from angioflow.local.train import train
from angioflow.networks.device import prepare_device
from angioflow.networks.weights import read_checkpoint, write_checkpoint
from angioflow.pipelines.settings import load_settings
from angioflow.segmenter.predictor import Predictor
from angioflow.segmenter.request import SegmentationSettings
from angioflow.segmenter.results_folder import read_results_folder
from angioflow.segmenter.sliding_window import tile_starts
from tests.benchmarks.common import ANGIOFLOW, CACHE, measured
from tests.nnunet import description_of, residual_plans, stock_predictor, write_results
from tests.phantoms import dice, simulate

HEAD = {"head_mm": 170, "spacing_mm": 0.468, "slice_mm": 0.5, "shape": (320, 512, 512)}
SPACING_MM = (0.5, 0.468, 0.468)
RESENC_L = {"features": (32, 64, 128, 256, 320, 320), "blocks": (1, 3, 4, 6, 6, 6)}
TIMED_PATCH, WHOLE_HEAD_PATCH = (64, 64, 64), (160, 224, 192)


def timed(work, *arguments):
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    result = work(*arguments)
    return result, np.array([time.perf_counter() - wall_s, time.process_time() - cpu_s])


def show(what, stock_s, ours_s):
    wall, cpu = stock_s / ours_s
    print(f"{what}: stock {stock_s[0]:.1f} s, ours {ours_s[0]:.2f} s: {wall:.1f}x (CPU {cpu:.1f}x)")


def stock(folder, file):
    with redirect_stdout(sys.stderr):
        predictor = stock_predictor(folder, file=file)

    def predict(scan, mirror):
        predictor.use_mirroring = mirror
        properties = {"spacing": scan.grid.spacing_zyx_mm.tolist()}
        return predictor.predict_single_npy_array(scan.voxels[None], properties)

    return predict


def ours(folder, **options):
    """For scans whose axes already run as the model's do, as `stock` takes them."""
    results = read_results_folder(folder)
    return Predictor(
        results.plan,
        results.weights.values(),
        orientation=results.orientation(),
        mirror_axes=results.mirror_axes,
        device=prepare_device("cpu"),
        recipe="default",
        settings=SegmentationSettings(**options),
    )


def write_heads(cache):
    """One to train on, and one to label."""
    for seed, part in enumerate(("Tr", "Ts")):
        phantom = simulate(**HEAD, seed=seed)
        frame = phantom.arterial_frame
        for name, volume in (("images", phantom.frame), ("labels", phantom.labels)):
            (cache / f"heads/{name}{part}").mkdir(parents=True, exist_ok=True)
            ending = "_0000" * (name == "images")
            write_nifti(cache / f"heads/{name}{part}/{part}{ending}.nii.gz", volume(frame))
    (cache / "heads/dataset.json").write_text(json.dumps(description_of()))


def trained_model(cache):
    if not (cache / "heads/dataset.json").exists():
        write_heads(cache)
    import_dataset(cache / "heads", cache / "workspace")
    settings = load_settings(
        None, {"dataset.name": "heads", "training.steps": 1000, "training.context": False}
    )
    print(train(cache / "workspace", settings).folder)


def resenc(folder, head):
    plans = residual_plans(**RESENC_L, patch=TIMED_PATCH, spacing=SPACING_MM)
    write_results(folder, plans, description_of())
    crop = head.cropped((slice(130, 194), slice(220, 284), slice(196, 316)))
    # Stock runs first: our settings for malloc would speed it up too.
    predict = stock(folder, "checkpoint_best.pth")
    (_, defaults_s), (_, equal_s) = (timed(predict, crop, mirror) for mirror in (True, False))
    equal, default = ours(folder, overlap=0.5, skip_air=False), ours(folder)
    equal(crop)  # Stock, too, has had its warm-up.
    default(crop)
    (_, ours_equal_s), (_, ours_s) = timed(equal, crop), timed(default, crop)
    show("ResEnc L, 64 x 64 x 120, equal settings", equal_s, ours_equal_s)
    show("ResEnc L, 64 x 64 x 120, each at its defaults", defaults_s, ours_s)

    def tiles(shape, patch, overlap):
        return prod(len(tile_starts(n, p, overlap)) for n, p in zip(shape, patch, strict=True))

    # Stock would take hours on the head, so its time is scaled up by the voxels of its tiles.
    stock_voxels = tiles(head.grid.shape, WHOLE_HEAD_PATCH, 0.5) * prod(WHOLE_HEAD_PATCH)
    return (
        defaults_s[0]
        * stock_voxels
        / (tiles(crop.grid.shape, TIMED_PATCH, 0.5) * prod(TIMED_PATCH))
    )


def whole_head(folder, image):
    """The whole command, with random weights that are made to label nothing."""
    plans = residual_plans(**RESENC_L, patch=WHOLE_HEAD_PATCH, spacing=SPACING_MM)
    file = write_results(folder / "model", plans, description_of()) / "fold_all/checkpoint_best.pth"
    checkpoint = read_checkpoint(file)
    checkpoint["network_weights"]["decoder.seg_layers.4.bias"][0] = 1000
    write_checkpoint(file, checkpoint)
    workspace = folder / "workspace"
    measured([ANGIOFLOW, "models", "import", folder / "model", "--name", "timed", "-o", workspace])
    return measured([ANGIOFLOW, "segment", image, "--model", "timed", "-o", workspace])


def agreement(folder, head, truth):
    centre = [(part.start + part.stop) // 2 for part in bounding_box(truth.voxels == 1)]
    box = tuple(slice(at - 48, at + 48) for at in centre)
    turned = ours(folder, overlap=0.5, mirror=True, skip_air=False)
    ras = Grid.axial((1, 1, 1), (1, -1, -1))
    crop, truth = (volume.cropped(box).oriented_like(ras) for volume in (head, truth))
    theirs = stock(folder, "checkpoint_final.pth")(crop, True)
    equal, default = turned(crop).voxels, ours(folder)(crop).voxels

    def mean_dice(a, b):
        return np.mean([dice(a == value, b == value) for value in (1, 2) if (b == value).any()])

    print(
        f"compact, 96-voxel crop, equal settings: {np.mean(equal == theirs):.3%} of voxels equal, "
        f"Dice against stock {mean_dice(equal, theirs):.4f}\n"
        f"compact, Dice against the truth, each at its defaults: stock "
        f"{mean_dice(theirs, truth.voxels):.3f}, ours {mean_dice(default, truth.voxels):.3f}"
    )


def main():
    with tempfile.TemporaryDirectory() as scratch:
        cache = CACHE / "segmentation"
        os.environ["ANGIOFLOW_HOME"] = str(cache / "home")
        model = Path(measured([sys.executable, "-m", __spec__.name, cache]).output.strip())
        image = cache / "heads/imagesTs/Ts_0000.nii.gz"
        run, head = whole_head(Path(scratch, "whole"), image), read_volume(image)
        stock_s = resenc(Path(scratch, "resenc"), head)
        print(
            f"ResEnc L, whole head, the whole command: {run.wall_s:.0f} s and {run.peak_gb:.1f} GB;"
            f" stock, projected: {stock_s:.0f} s, {stock_s / run.wall_s:.0f} times as long"
        )
        agreement(model, head, read_volume(cache / "heads/labelsTs/Ts.nii.gz"))


if __name__ == "__main__":
    trained_model(Path(sys.argv[1])) if sys.argv[1:] else main()
