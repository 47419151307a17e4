"""What running a network needs from nnU-Net's plans.json and dataset.json."""

import json
import re
from dataclasses import dataclass
from typing import Any

from angioflow.records.models import TrainedModel
from angioflow.store.workspace import Workspace

Json = dict[str, Any]

PLANS, DESCRIPTION = "plans.json", "dataset.json"
_MRI = re.compile(r"(?i)(?<![a-z])(mr[aiv]?|tof|t[12]|flair|swi)")
CONFIGURATION = "3d_fullres"
TILE_KEY = "angioflow_tile_size"
"""Set by plans whose network gives the same result on tiles larger than its patch."""
CONTEXT_KEY = "angioflow_context"
"""Set by plans whose network also takes the head's context."""
PAPER_SPACING_MM = 0.468
ISOTROPIC_KEY = "angioflow_isotropic_mm"
"""Set by plans whose scans are resampled to this voxel size before nnU-Net gets them."""


@dataclass(frozen=True)
class NetworkPlan:
    plans: Json
    description: Json
    """The content of dataset.json."""
    configuration_name: str = CONFIGURATION

    @property
    def configuration(self) -> Json:
        configuration: Json = self.plans["configurations"][self.configuration_name]
        return configuration

    @property
    def axes(self) -> list[int]:
        """The order in which the network takes an image's (z, y, x) axes."""
        return list(self.plans["transpose_forward"])

    @property
    def spacing_mm(self) -> list[float]:
        """In the order of `axes`, as are all sizes."""
        return list(self.configuration["spacing"])

    @property
    def patch(self) -> list[int]:
        return list(self.configuration["patch_size"])

    @property
    def channels(self) -> int:
        return len(self.configuration["normalization_schemes"])

    @property
    def has_context(self) -> bool:
        return bool(self.configuration.get(CONTEXT_KEY))

    @property
    def is_ct(self) -> bool:
        return bool(self.configuration["normalization_schemes"][0] == "CTNormalization")

    @property
    def takes_ct(self) -> bool:
        """Some CT models are z-scored, so only a channel that is named as MRI says otherwise."""
        names = self.description.get("channel_names") or self.description.get("modality") or {}
        return self.is_ct or not _MRI.search(" ".join(names.values()))

    @property
    def region_values(self) -> list[int] | None:
        """For a network with overlapping outputs, the label that each one paints, in order."""
        values = self.description["labels"].values()
        overlapping = any(isinstance(value, list) and len(value) > 1 for value in values)
        return list(self.description["regions_class_order"]) if overlapping else None

    @property
    def outputs(self) -> int:
        return len(self.region_values or self.description["labels"].keys() - {"ignore"})


def read_plan(workspace: Workspace, model: TrainedModel) -> NetworkPlan:
    plans, description = (
        json.loads(workspace.fetch(model.files[name]).read_bytes()) for name in (PLANS, DESCRIPTION)
    )
    return NetworkPlan(plans, description, model.configuration)
