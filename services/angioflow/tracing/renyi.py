"""The Rényi entropy threshold (Sahoo et al., 1997), by ITK."""

import numpy as np
import SimpleITK as sitk

from angioflow.imaging.volume import Array


def renyi_threshold(values: Array) -> float:
    """Of values scaled to [0, 1]."""
    threshold = sitk.RenyiEntropyThresholdImageFilter()
    threshold.SetNumberOfThreads(1)
    threshold.Execute(
        sitk.GetImageFromArray(np.rint(np.clip(values, 0, 1) * 255).astype(np.uint8)[None])
    )
    return float(threshold.GetThreshold()) / 255
