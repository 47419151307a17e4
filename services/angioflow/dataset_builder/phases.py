"""Choose the frames of a study to pair with its labels."""

from math import dist

from angioflow.records.study import Curves

# Of the arteries' or the veins' own peak. Fainter vessels drown in noise, and labelling them
# teaches a network to guess.
MIN_SHARE_OF_PEAK = 0.4
MIN_ENHANCEMENT_HU = 50.0


def contrast_phases(curves: Curves, most: int) -> list[int]:
    """The arterial peak, then the venous peak, then the frames least like those already taken."""
    points = {
        frame: (artery, vein)
        for frame, (artery, vein) in enumerate(zip(curves.artery_hu, curves.vein_hu, strict=True))
        if artery is not None and vein is not None and max(artery, vein) >= MIN_ENHANCEMENT_HU
    }
    if not points:
        return []
    peaks = [max(points, key=lambda frame: points[frame][side]) for side in (0, 1)]
    floors_hu = [
        max(MIN_SHARE_OF_PEAK * points[frame][side], MIN_ENHANCEMENT_HU)
        for side, frame in enumerate(peaks)
    ]
    bright = [f for f, (a, v) in points.items() if a >= floors_hu[0] or v >= floors_hu[1]]
    chosen = list(dict.fromkeys(peaks))[:most]
    while len(chosen) < most and (rest := [frame for frame in bright if frame not in chosen]):
        chosen.append(max(rest, key=lambda f: min(dist(points[f], points[c]) for c in chosen)))
    return sorted(chosen)
