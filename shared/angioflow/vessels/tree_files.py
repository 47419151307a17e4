"""Store a label map's trees as a stage's SWC files and table of branches."""

from collections.abc import Mapping

from angioflow.records.base import Artifact
from angioflow.records.labels import LabelSet
from angioflow.stage.runner import Attempt
from angioflow.vessels.graph import Forest
from angioflow.vessels.morphometry import write_morphometry
from angioflow.vessels.swc import write_swc

# Any other structure's name may be the user's text, and so is no part of a key.
_OWN_NAMES = ("artery", "vein", "vessel")


def keep_trees(
    attempt: Attempt, forests: Mapping[str, Forest], label_set: LabelSet
) -> tuple[dict[str, Artifact], Artifact]:
    """The SWC files by structure name, and the morphometry table."""
    values, swc = {structure.name: structure.value for structure in label_set.structures}, {}
    for name, forest in forests.items():
        file = f"{name}.swc" if name in _OWN_NAMES else f"label_{values[name]}.swc"
        write_swc(attempt.path(file), forest)
        swc[name] = attempt.keep(file)
    write_morphometry(attempt.path("morphometry.csv"), forests)
    return swc, attempt.keep("morphometry.csv")
