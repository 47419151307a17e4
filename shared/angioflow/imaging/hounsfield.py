"""Tell CT in Hounsfield units from MRI, label maps and rescaled copies."""

import numpy as np

from angioflow.imaging.volume import Array
from angioflow.records.errors import BadInputError

_AIR_HU = (-1100, -850)
_SOFT_TISSUE_HU = (10, 100)
# Stored values whose intercept was lost: their air looks like brain.
_TISSUE_WITHOUT_INTERCEPT = (1010, 1124)
_MIN_MEDIAN_HU = 8
_MIN_SHARE = 0.002
_SAMPLES = 200_000


def require_hounsfield(voxels: Array, source: str) -> None:
    """A head shows soft tissue and air. A crop may lack air, but still reaches below water."""
    sample = _sample(voxels)
    air, tissue, raised_tissue = (
        np.mean((sample >= low) & (sample <= high))
        for low, high in (_AIR_HU, _SOFT_TISSUE_HU, _TISSUE_WITHOUT_INTERCEPT)
    )
    low, high = sample.min(), sample.max()
    is_crop = low < -20 and tissue > 0.25 and raised_tissue < 0.03
    # A subtraction has noise where a head has tissue, but around zero. Padding may be zero too.
    near_water = sample[(abs(sample) < 200) & (sample != 0)]
    has_tissue = tissue >= _MIN_SHARE and np.median(near_water) > _MIN_MEDIAN_HU
    has_air = air >= _MIN_SHARE or is_crop
    if not (has_tissue and has_air) or _noise_below_air(sample) > max(10 * air, 0.1):
        raise BadInputError(
            f"It is not CT in Hounsfield units (HU): its values run from {low:g} to {high:g}, "
            "where a head has air near -1000 and brain near 35. Is it an MRI, a label map, a "
            "subtraction or a rescaled copy? Give the CT as the scanner wrote it.",
            source=source,
            code="not_ct",
        )


def has_air_in_hu(voxels: Array) -> bool:
    """True of a head CT, and of no MR magnitude image, even a standardised one."""
    sample = _sample(voxels)
    return bool(np.mean((sample >= _AIR_HU[0]) & (sample <= _AIR_HU[1])) >= _MIN_SHARE)


def _noise_below_air(sample: Array) -> float:
    """As a share. Padding lies there with a value or two; noise is air that was scaled again."""
    _, counts = np.unique(sample[sample < _AIR_HU[0]].round(), return_counts=True)
    return float(np.sort(counts)[:-2].sum() / len(sample))


def _sample(voxels: Array) -> Array:
    step = max(round((voxels.size / _SAMPLES) ** (1 / 3)), 1)
    return voxels[::step, ::step, ::step].ravel().astype(np.float32)


def smallest_exact(voxels: Array) -> Array:
    """As 16-bit integers where that loses nothing."""
    if voxels.dtype == np.int16:
        return voxels
    with np.errstate(invalid="ignore"):
        rounded = voxels.astype(np.int16)
    return rounded if np.array_equal(rounded, voxels) else voxels.astype(np.float32, copy=False)
