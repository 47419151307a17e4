"""The lumen's edge, from the image itself, so that sinuses and aneurysms keep their shape."""

import numpy as np

from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Floats, Mask

P = dict(blur=0.4, sharp=0.5, reach=1.0, lo=0.5, hi=0.5, floor=0.2, sig=3.0, den=0.3, dk=0.0)


def lumen(voxels: VoxelSet, values: Floats, noise: float) -> Mask:
    """Voxels above half their vessel's peak; `values` and `noise` are shares of a filled lumen."""
    smooth = voxels.blurred(values, P["blur"])
    sharp = values + P["sharp"] * (values - smooth)
    peak = voxels.highest_near(voxels.blurred(values, P["den"]), P["reach"])
    level = np.minimum(peak, 1) * P["hi"] + P["lo"] * (1 - np.minimum(peak, 1))
    inside: Mask = (sharp > level) & (smooth > P["sig"] * noise)
    return inside
