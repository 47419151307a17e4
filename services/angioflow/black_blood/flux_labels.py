"""Labels from optimally oriented flux: as in the paper, and with no training subject at all."""

from collections.abc import Iterable

import numpy as np

from angioflow.black_blood.flux import dark_tubes
from angioflow.black_blood.geometry import TERRITORY_MM, Region
from angioflow.black_blood.linking import Prices, linked
from angioflow.black_blood.parent_artery import ParentArtery
from angioflow.imaging.volume import Array, Mask, Volume
from angioflow.records.lsa import WHITE

_LEVELS = WHITE
_MARGIN_MM = 4
# Noise alone reaches about twice its median flux.
_START_MEDIANS = 4.0
_LEAST_START = 0.03 * WHITE
_START_PRICES = Prices(vessel_from=0, path_from=-3)
_LOG_ODDS_A_THRESHOLD = 6.0
_PARENT_WALL_MM = 1.0


def flux_within(denoised: Volume, mask: Mask) -> Array:
    """As whole numbers below _LEVELS, and 0 outside the mask."""
    flux: Array = dark_tubes(denoised).voxels.clip(max=_LEVELS - 1).astype(np.int16) * mask
    return flux


def best_threshold(hemispheres: Iterable[tuple[Array, Mask, int]]) -> int:
    """The least flux to label, for the highest mean Dice.

    Each hemisphere is its `flux_within`, its labels there, and its count of labelled voxels.
    """
    dice = np.zeros(_LEVELS)
    for flux, labels, count in hemispheres:
        marked, found = (
            np.bincount(values, minlength=_LEVELS)[::-1].cumsum()[::-1]
            for values in (flux.ravel(), flux[labels])
        )
        dice += 2 * found / (marked + count)
    return 1 + int(dice[1:].argmax())


def starting_labels(denoised: Volume, region: Region, artery: ParentArtery) -> Volume:
    """Tubes that stand well above the scan's own noise, and lead to the parent artery."""
    wider = tuple((low - _MARGIN_MM, high + _MARGIN_MM) for low, high in TERRITORY_MM)
    flux = flux_within(denoised, region.on_both_sides(wider, denoised.grid))
    threshold = max(_START_MEDIANS * np.median(flux[flux > 0]) if flux.any() else 0, _LEAST_START)
    # The parent artery is the strongest tube of all.
    strong = np.argwhere(flux > threshold / 2)
    apart_mm = artery.distance_mm(denoised.grid.points_mm(strong), _PARENT_WALL_MM, np.inf)
    flux[*strong[apart_mm < _PARENT_WALL_MM].T] = 0
    log_odds = _LOG_ODDS_A_THRESHOLD * (flux / np.float32(threshold) - 1)
    return linked(Volume(log_odds, denoised.grid), artery, _START_PRICES)
