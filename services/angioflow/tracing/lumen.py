"""The lumen's edge, from the image itself, so that sinuses and aneurysms keep their shape.

Blur lowers a thin vessel's peak and widens it, so no one threshold suits thin and wide alike. As
much of the blur is undone as the noise allows, and the edge is where a voxel is then half full.
"""

import numpy as np

from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Floats

# CT is reconstructed with voxels about as wide as its blur.
BLUR_VOXELS = 0.75
DEBLURRING_STEPS = 4
# Up to this noise, as a share of a filled lumen, every step counts in full.
QUIET = 0.03
# A wide vessel may be dim because its blood is diluted. Below this it is enhancing tissue.
DIMMEST_LUMEN = 0.45


def fill_of_lumen(voxels: VoxelSet, values: Floats, noise: float) -> Floats:
    """About what share of each voxel is lumen. `values` and `noise` are 1 in a filled artery."""
    trust = QUIET / max(noise, QUIET)
    smooth = voxels.blurred(values, BLUR_VOXELS)
    # Van Cittert's series for the blur's inverse, damped.
    sharp, detail = values.copy(), values
    for _ in range(DEBLURRING_STEPS):
        detail = trust * (detail - voxels.blurred(detail, BLUR_VOXELS))
        sharp += detail
    # Noise that was not reckoned with must not ring holes into a wide lumen.
    sharp = np.maximum(sharp, smooth - 0.15)

    peak = np.clip(voxels.highest_near(smooth, 2), DIMMEST_LUMEN, 1)
    plateau = voxels.highest_near(-voxels.highest_near(-smooth, 2), 4)
    wide = np.clip((plateau / peak - 0.6) / 0.2, 0, 1)
    # A low peak is dilution in a wide vessel, and in a thin one the blur that is left.
    full = 1 - (1 - peak) * np.maximum(wide, 0.6 * (1 - trust))
    fill: Floats = np.where(smooth > 2.5 * noise, sharp / full, 0)
    return fill
