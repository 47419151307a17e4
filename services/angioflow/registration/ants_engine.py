"""Registration by ANTs, as in the paper: rigid between frames, affine from a template."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np

from angioflow.imaging.ct import AIR_HU, NO_DATA
from angioflow.imaging.volume import Floats, Volume
from angioflow.records.errors import BadInputError


def ants_matrix(
    fixed: Volume, moving: Volume, kind: Literal["Rigid", "Affine"], region: Volume | None = None
) -> Floats:
    """The 4 x 4 matrix from fixed points to moving ones; `region` is a mask on the fixed grid."""
    # ANTsPy ignores its own random_seed argument.
    os.environ.setdefault("ANTS_RANDOM_SEED", "1")
    import ants

    from angioflow.imaging.itk import to_itk

    mask = region and Volume(region.voxels.astype(np.float32), region.grid)
    with TemporaryDirectory() as folder:
        try:
            result = ants.registration(
                ants.from_sitk(to_itk(_from_zero(fixed))),
                ants.from_sitk(to_itk(_from_zero(moving))),
                type_of_transform=kind,
                mask=mask and ants.from_sitk(to_itk(mask)),
                outprefix=str(Path(folder) / "ants"),
            )
        except RuntimeError as error:
            raise BadInputError("ANTs could not align the images.", code="motion") from error
        transform = ants.read_transform(result["fwdtransforms"][0])
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(transform.parameters[:9], (3, 3))
    centre_mm = np.asarray(transform.fixed_parameters)
    matrix[:3, 3] = transform.parameters[9:] + centre_mm - matrix[:3, :3] @ centre_mm
    return matrix


def _from_zero(volume: Volume) -> Volume:
    """Negative values break ANTs' centre-of-mass start, and it fills with 0, so make 0 air."""
    values = np.where(volume.voxels == NO_DATA, AIR_HU, volume.voxels).astype(np.float32)
    return Volume(np.maximum(values - max(values.min(), AIR_HU), 0), volume.grid)
