"""The weights that the authors of the dynamic CTA paper publish, once a user has downloaded
them."""

import re
from pathlib import Path

from angioflow.records.errors import BadInputError

PLANS_NAME = "nnUNetResEncUNetLPlans"
LICENCE = (
    "CC BY-NC-SA 4.0, from the authors of the DynaVessel models (alceballosa/"
    "robust-vessel-segmentation). Credit them, make no commercial use of these weights, and share "
    "what you derive from them on the same terms."
)
# 241 is z-scored, and 242 has nnU-Net's CT normalisation. Their other datasets have other terms.
_DATASET = re.compile(r"Dataset(24[12])(?!\d)")
_DEEPEST = 4


def published_folders(download: Path) -> dict[str, Path]:
    """By the name that each model gets. `download` is a results folder, or any folder above it."""
    found = {}
    for depth in range(_DEEPEST + 1):
        for plans in sorted(download.glob("*/" * depth + "plans.json")):
            folder = plans.parent
            if (dataset := _DATASET.match(folder.parent.name)) and PLANS_NAME in folder.name:
                found[f"dynavessel-{dataset[1]}"] = folder
    if not found:
        raise BadInputError(
            f"It holds no folder Dataset241_* or Dataset242_* with a *__{PLANS_NAME}__3d_fullres "
            "inside. Unpack the authors' download, and keep its folders' names.",
            source=download,
            code="model",
        )
    return found
