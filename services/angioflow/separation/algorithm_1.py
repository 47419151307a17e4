"""The dynamic CTA paper's Algorithm 1: artery and vein suppression from two phases.

As printed, its steps 3 and 4 warp the CTA images; the subtracted ones are meant. Both come here
registered to the arterial frame, so one comparison serves steps 5 and 6.
"""

import numpy as np

from angioflow.imaging.volume import Array


def suppress(arterial_hu: Array, venous_hu: Array) -> tuple[Array, Array]:
    """Each subtracted phase where it is the brighter, else 0. A tie goes to neither."""
    return (
        np.where(arterial_hu > venous_hu, arterial_hu, 0),
        np.where(venous_hu > arterial_hu, venous_hu, 0),
    )
