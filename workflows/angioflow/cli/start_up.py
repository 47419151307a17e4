"""Shorten a command's start, most of which is importing. The Python functions do none of this."""

import atexit
import gc
import os
import sys


class _NoPydicomForNibabel:
    """nibabel loads pydicom and its codecs, only for header extensions that are never read here."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        nifti = sys.modules.get("nibabel.nifti1")
        if name == "pydicom" and nifti and not hasattr(nifti, "Nifti1Header"):
            raise ModuleNotFoundError(name=name)


def _skip_last_collections() -> None:
    """They take a fifth of a second. Triton would report all that they leave as leaked."""
    if "triton" not in sys.modules:
        gc.freeze()


def tune_process() -> None:
    """Call before NumPy is imported."""
    # Imports make many objects and next to no garbage.
    gc.set_threshold(20_000)
    atexit.register(_skip_last_collections)
    # NumPy's matrices here are small, and OpenBLAS's idle threads spin on the cores that we use.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    sys.meta_path.insert(0, _NoPydicomForNibabel)
