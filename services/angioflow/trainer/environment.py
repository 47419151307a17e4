"""nnU-Net finds its folders in the environment, and prints as it goes."""

import os
import shutil
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

DATASET = "Dataset001_Vessels"


@contextmanager
def nnunet_scratch() -> Iterator[Path]:
    """A folder that holds all of nnU-Net's, so that the user's own are left alone."""
    with TemporaryDirectory(prefix="angioflow-") as folder:
        values = {"nnUNet_wandb_enabled": "0", "nnUNet_n_proc_DA": "1"}
        for kind in ("raw", "preprocessed", "results"):
            Path(folder, kind, DATASET).mkdir(parents=True)
            values[f"nnUNet_{kind}"] = str(Path(folder, kind))
        with (
            patch.dict(os.environ, values),
            Path(os.devnull).open("w") as nowhere,
            redirect_stdout(nowhere),
        ):
            yield Path(folder)


def can_compile() -> bool:
    """Whether `torch.compile` has what it builds a GPU's kernels with."""
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    headers = Path(sysconfig.get_path("include"), "Python.h")
    return bool(find_spec("triton")) and any(map(shutil.which, compilers)) and headers.exists()
