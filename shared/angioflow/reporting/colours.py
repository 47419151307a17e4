"""The colour of each structure, the same in reports and in viewers."""

import colorsys

from angioflow.records.labels import LabelSet

Colour = tuple[int, int, int]

ARTERY_COLOUR: Colour = (235, 50, 45)
VEIN_COLOUR: Colour = (55, 125, 255)
UNSURE_COLOUR: Colour = (255, 214, 0)

_PLAIN = {"artery": ARTERY_COLOUR, "vein": VEIN_COLOUR}
# First hue and range. Arteries are warm and veins cool; yellow is kept for unsure voxels.
_HUES = {"artery": (0.8, 0.3), "vein": (0.42, 0.3), None: (0.25, 0.85)}
_GOLDEN_RATIO = 0.618034


def colours_of(label_set: LabelSet) -> dict[int, Colour]:
    if len(label_set.structures) == 1 and not label_set.structures[0].vessel:
        return {label_set.structures[0].value: ARTERY_COLOUR}
    colours = {}
    for structure in label_set.structures:
        first, span = _HUES[structure.vessel]
        hue = first + span * (structure.value * _GOLDEN_RATIO % 1)
        rgb = colorsys.hsv_to_rgb(hue % 1, (0.9, 0.4, 0.65)[structure.value % 3], 255)
        red, green, blue = map(round, rgb)
        colours[structure.value] = _PLAIN.get(structure.name, (red, green, blue))
    return colours


def css(colour: Colour) -> str:
    return f"#{bytes(colour).hex()}"
