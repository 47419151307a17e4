"""Read and check an nnU-Net v2 results folder that was made elsewhere."""

import json
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

from angioflow.networks.architectures import build_network
from angioflow.networks.plans import (
    DESCRIPTION,
    ISOTROPIC_KEY,
    PAPER_SPACING_MM,
    PLANS,
    Json,
    NetworkPlan,
)
from angioflow.networks.preprocess import NORMALISATIONS
from angioflow.networks.results import BEST, FINAL
from angioflow.networks.weights import Weights, read_checkpoint
from angioflow.records.dataset import has_sides
from angioflow.records.errors import BadInputError
from angioflow.records.label_sets import label_set_from_dataset
from angioflow.records.labels import LabelSet

_MAX_LABEL = 255
_RESAMPLERS = ("resample_data_or_seg_to_shape", "resample_torch_fornnunet")


@dataclass(frozen=True)
class ResultsFolder:
    plan: NetworkPlan
    label_set: LabelSet
    mirror_axes: list[int]
    weights: dict[str, Weights]
    """By path within the folder."""

    def orientation(self) -> str | None:
        """How the training images were stored; None where it matters and is not recorded."""
        if self.plan.plans.get("image_reader_writer", "").endswith("WithReorient"):
            return "RAS"
        return None if has_sides(self.label_set) else "LPS"


def checkpoint_files(folder: Path) -> list[Path]:
    """The numbered folds, which nnU-Net ensembles, or else `fold_all`.

    Each fold gives its final checkpoint, or else its best. A fold with neither is refused.
    """
    for pattern in (r"fold_\d+", "fold_all"):
        folds = sorted(path for path in folder.iterdir() if re.fullmatch(pattern, path.name))
        files = {f: next(filter(Path.is_file, (f / FINAL, f / BEST)), None) for f in folds}
        if not any(files.values()):
            continue
        if unfinished := [fold.name for fold, file in files.items() if file is None]:
            cause = (
                f"There is no {FINAL} or {BEST} in {', '.join(unfinished)}. Finish that training, "
                "or remove the fold to use the others alone."
            )
            raise BadInputError(cause, source=folder, code="model")
        return list(filter(None, files.values()))
    raise BadInputError(f"It has no fold_*/{FINAL} or {BEST}.", source=folder, code="model")


def read_results_folder(
    folder: Path, *, one_channel: bool = True, published: bool = False
) -> ResultsFolder:
    try:
        plans, description = (json.loads((folder / n).read_bytes()) for n in (PLANS, DESCRIPTION))
        weights = {}
        for file in [folder / "fold_all" / BEST] if published else checkpoint_files(folder):
            checkpoint = read_checkpoint(file)
            weights[file.relative_to(folder).as_posix()] = checkpoint["network_weights"]
        name = checkpoint["init_args"]["configuration"]
        plan = NetworkPlan(_resolved(plans, name), description, name)
        if published:
            plan.configuration[ISOTROPIC_KEY] = PAPER_SPACING_MM
        if fault := _unsupported(plan, one_channel):
            raise BadInputError(f"This model cannot be run: {fault}.", code="model")
        for fold in weights.values():
            build_network(plan, fold)
        label_set = label_set_from_dataset(_painted(plan), "imported")
        mirror_axes = [int(a) for a in checkpoint.get("inference_allowed_mirroring_axes") or ()]
    except BadInputError as error:
        error.source = error.source or folder
        raise
    except (FileNotFoundError, LookupError, TypeError, ValueError, RuntimeError) as error:
        cause = f"It is no sound nnU-Net v2 results folder ({type(error).__name__}: {error})."
        raise BadInputError(cause, source=folder, code="model") from error
    return ResultsFolder(plan, label_set, [] if has_sides(label_set) else mirror_axes, weights)


def _resolved(plans: Json, name: str) -> Json:
    """With the one configuration, its inheritance resolved, in today's format."""
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    with warnings.catch_warnings(action="ignore"):
        configuration = dict(PlansManager(plans).get_configuration(name).configuration)
    for key in ("inherits_from", "next_stage"):
        configuration.pop(key, None)
    return plans | {"configurations": {name: configuration}}


def _unsupported(plan: NetworkPlan, one_channel: bool) -> str | None:
    configuration = plan.configuration
    schemes = configuration["normalization_schemes"]
    if len(plan.patch) != 3:
        return "it is 2D"
    if configuration.get("previous_stage"):
        return "it is the second half of a cascade"
    if one_channel and len(schemes) != 1:
        return f"it takes {len(schemes)} images a case, not one"
    if unknown := [scheme for scheme in schemes if scheme not in NORMALISATIONS]:
        return f"its normalisation, {unknown[0]}, is unknown"
    if configuration["preprocessor_name"] != "DefaultPreprocessor":
        return f"its preprocessor, {configuration['preprocessor_name']}, is unknown"
    if configuration["resampling_fn_data"] not in _RESAMPLERS:
        return f"its resampling, {configuration['resampling_fn_data']}, is unknown"
    if max(_painted(plan).values()) > _MAX_LABEL:
        return f"it has labels above {_MAX_LABEL}"
    return None


def _painted(plan: NetworkPlan) -> dict[str, int]:
    """The voxel value of each name."""
    labels = {
        k: v for k, v in plan.description["labels"].items() if k not in ("background", "ignore")
    }
    values = plan.region_values or [v[0] if isinstance(v, list) else v for v in labels.values()]
    return {"background": 0} | dict(zip(labels, map(int, values), strict=True))
