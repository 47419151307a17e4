"""Train, kill, resume and segment on a GPU, and time ResEnc L beside stock nnU-Net.

`make test-gpu` runs this from a checkout, with whatever Python it finds. It installs nothing, and
needs neither pytest nor outside data. `--device cpu --small` tries the check itself without a GPU.
"""

import argparse
import json
import multiprocessing
import os
import sys
import tempfile
import time
import tomllib
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

# nnU-Net brings most of these with it.
MODULES = ("torch", "nnunetv2", "numba", "cc3d", "isal", "pydantic", "platformdirs", "jinja2")
ROOT = Path(__file__).parents[2]


def require(condition, what):
    print("ok    " if condition else "FAILED", what, flush=True)
    if not condition:
        sys.exit(1)


def stand_in_for_an_install(folder):
    """A model records angioflow's version, which only an installed package has."""
    if not any(metadata.distributions(name="angioflow")):
        version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
        (info := folder / f"angioflow-{version}.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: angioflow\nVersion: {version}\n")
        sys.path.append(str(folder))


def trained(workspace, settings):
    from angioflow.local.train import train
    from angioflow.pipelines.settings import load_settings

    return train(workspace, load_settings(None, {"dataset.name": "raw", **settings}))


def kill_and_resume(workspace, device, preset, steps):
    from angioflow.store.models import model_named
    from angioflow.store.workspace import Workspace

    compute = {"device": device, "checkpoint_minutes": 0.001}
    settings = {"training": {"preset": preset, "steps": steps}, "compute": compute}
    process = multiprocessing.get_context("spawn").Process(
        target=trained, args=(workspace, settings)
    )
    process.start()
    while process.is_alive() and not any(workspace.glob(f"checkpoints/{preset}-*/0*.json")):
        time.sleep(0.01)
    process.kill()
    process.join()
    result = trained(workspace, settings | {"compute": {"device": device}})
    training = model_named(Workspace.open(workspace), result.model).training
    require(training.device == device, f"{preset} trained on {training.device}")
    require(any("Resumed" in note for note in training.notes), f"it was killed: {training.notes}")
    return Path(result.folder)


def agrees_with_the_cpu(folder, device, scan, truth=None):
    """Without a `truth` the model is barely trained, and 16 bits would tip its many near ties."""
    from angioflow.segmenter.model_folder import read_model_folder
    from angioflow.segmenter.request import SegmentationSettings
    from tests.phantoms import dice

    model = read_model_folder(folder)
    there, here = (
        model.predictor("default", SegmentationSettings(precision=precision), name)(scan).voxels
        for name, precision in ((device, "fastest" if truth else "float32"), ("cpu", "float32"))
    )
    equal = (there == here).mean()
    require(equal > 0.999, f"{equal:.3%} of its labels equal the CPU's in float32")
    if truth is not None:
        scores = dice(there == 1, here == 1), dice(there == 1, truth.voxels == 1)
        require(scores[0] > 0.97, f"its arteries have Dice {scores[0]:.3f} with the CPU's")
        require(scores[1] > 0.5, f"and {scores[1]:.3f} with the truth")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--small", action="store_true", help="time a toy in place of ResEnc L")
    given = parser.parse_args()
    missing = [name for name in MODULES if not find_spec(name)]
    require(not missing, f"{sys.executable} has the libraries; it lacks {missing or 'none'}")

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["ANGIOFLOW_HOME"] = str(folder / "home")
        # Compiling would take minutes. Stock nnU-Net, too, is timed without it.
        os.environ.setdefault("nnUNet_compile", "f")
        stand_in_for_an_install(folder)
        from angioflow.imaging.files import read_volume
        from angioflow.local.dataset_import import import_dataset
        from angioflow.networks.device import prepare_device
        from tests.gpu.speed import measure_speed
        from tests.nnunet import write_raw_dataset

        device = prepare_device(given.device)
        raw, workspace = write_raw_dataset(folder / "raw"), folder / "workspace"
        import_dataset(raw, workspace)
        scan = read_volume(raw / "imagesTr/Doe_0_0000.nii.gz")
        truth = read_volume(raw / "labelsTr/Doe_0.nii.gz")
        compact = kill_and_resume(workspace, given.device, "compact", 300)
        agrees_with_the_cpu(compact, given.device, scan, truth)
        paper = kill_and_resume(workspace, given.device, "paper", 3 if given.small else 60)
        agrees_with_the_cpu(paper, given.device, scan)
        print(json.dumps(measure_speed(folder / "speed", device, small=given.small), indent=1))


if __name__ == "__main__":
    main()
