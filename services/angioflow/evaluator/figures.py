"""Box plots and scatter plots as inline SVG."""

import colorsys
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from angioflow.reporting.plots import round_ticks, scaled

_WIDTH, _LABEL_WIDTH, _BOX_HEIGHT = 590, 170, 15
_MAX_LABEL_LETTERS = 26
_MAX_DOTS = 400


class Dot(NamedTuple):
    value: float
    case: str
    colour: str


@dataclass(frozen=True)
class BoxRow:
    label: str
    boxes: Sequence[tuple[str, Sequence[Dot]]]
    """A colour and the cases, for each model."""


class _Axis:
    """From 0. Distances span from a tenth of a voxel to a missed vessel's, so they are squeezed."""

    def __init__(self, values: Sequence[float], start: float, stop: float, *, share: bool) -> None:
        self._start, self._stop, self._share = start, stop, share
        self.marks = round_ticks([0, 1]) if share else [0.0, 0.1]
        while self.marks[-1] < max(values):
            self.marks.append(self.marks[-2] * 10 or 0.3)

    def at(self, value: float) -> float:
        value, end = (x if self._share else math.asinh(10 * x) for x in (value, self.marks[-1]))
        return scaled(value, [0, end], self._start, self._stop)


def hue(index: int) -> str:
    """Colours that stay apart however many are asked for."""
    rgb = colorsys.hsv_to_rgb((0.58 + 0.381966 * index) % 1, 0.8, 190)
    return "#" + bytes(map(round, rgb)).hex()


def legend(entries: Sequence[tuple[str, str]]) -> Markup:
    entry = Markup('<span><i style="color: {1}">●</i> {0}</span> ')
    return Markup('<p class="legend wide">{}</p>').format(
        Markup().join(entry.format(*pair) for pair in entries)
    )


def box_plot(rows: Sequence[BoxRow], axis: str, *, share: bool) -> Markup:
    """Quartiles, whiskers to the last case within 1.5 box widths, and the cases themselves."""
    values = [dot.value for row in rows for _, dots in row.boxes for dot in dots]
    scale = _Axis(values, _LABEL_WIDTH, _WIDTH - 20, share=share)
    marks, across = scale.marks, scale.at
    band = Markup('<rect y="{}" width="100%" height="{}" opacity="0.06"/>')
    parts, y = [], 6.0
    for index, row in enumerate(rows):
        if index % 2:
            parts.append(band.format(y - 3.5, len(row.boxes) * _BOX_HEIGHT + 7))
        long = len(row.label) > _MAX_LABEL_LETTERS
        label = row.label[: _MAX_LABEL_LETTERS - 1] + "…" if long else row.label
        middle = y + len(row.boxes) * _BOX_HEIGHT / 2
        parts.append(_text(_LABEL_WIDTH - 10, middle + 4, label, "end"))
        for colour, dots in row.boxes:
            if dots:
                parts.append(_box([dot.value for dot in dots], across, y, colour))
            for n, dot in enumerate(dots if len(dots) <= _MAX_DOTS else ()):
                parts.append(_dot(across(dot.value), y + 4 + 7 * ((0.5 + n * 0.618) % 1), dot))
            y += _BOX_HEIGHT
        y += 7
    frame = [_rule(across(mark), 0, across(mark), y) for mark in marks]
    frame += [_text(across(mark), y + 14, f"{mark:g}") for mark in marks]
    frame.append(_text((_LABEL_WIDTH + _WIDTH) / 2, y + 30, axis))
    return _svg([*frame, *parts], y + 38, axis)


def scatter_plot(
    points: Sequence[tuple[float, Dot]], x_label: str, y_label: str, *, share: bool
) -> Markup:
    left, right, top, bottom = 60, _WIDTH - 20, 10, 210
    x_marks = round_ticks([0, *(1.1 * x for x, _ in points)])
    y_axis = _Axis([dot.value for _, dot in points], bottom, top, share=share)
    zero = scaled(0, x_marks, left, right)
    parts = [Markup('<path class="mark" d="M{} {}V{}"/>').format(zero, top, bottom)]
    for mark in y_axis.marks:
        y = y_axis.at(mark)
        parts += [_rule(left, y, right, y), _text(left - 8, y + 4, f"{mark:g}", "end")]
    parts += [_text(scaled(m, x_marks, left, right), bottom + 17, f"{m:g}") for m in x_marks]
    parts.append(_text((left + right) / 2, bottom + 34, x_label))
    upright = Markup('<g transform="translate(14 {}) rotate(-90)">{}</g>')
    parts.append(upright.format((top + bottom) / 2, _text(0, 0, y_label)))
    for x, dot in points:
        at = scaled(x, x_marks, left, right), y_axis.at(dot.value)
        parts.append(_dot(*at, dot, radius=3.5))
    return _svg(parts, bottom + 42, f"{y_label} over {x_label}")


def _box(
    values: Sequence[float], across: Callable[[float], float], y: float, colour: str
) -> Markup:
    first, median, third = np.percentile(values, (25, 50, 75))
    reach = 1.5 * (third - first)
    within = [across(x) for x in (first, third, *values) if first - reach <= x <= third + reach]
    first, median, third = map(across, (first, median, third))
    middle, height = y + _BOX_HEIGHT / 2, _BOX_HEIGHT - 3
    path = (
        f"M{min(within):.1f} {middle}H{first:.1f}M{third:.1f} {middle}H{max(within):.1f}"
        f"M{first:.1f} {y + 1.5}H{third:.1f}v{height}H{first:.1f}zM{median:.1f} {y + 1.5}v{height}"
    )
    return Markup('<path d="{}" stroke="{c}" fill="{c}" fill-opacity="0.2"/>').format(
        path, c=colour
    )


def _dot(x: float, y: float, dot: Dot, radius: float = 2) -> Markup:
    return Markup(
        '<circle cx="{:.1f}" cy="{:.1f}" r="{}" fill="{}" opacity="0.7">'
        "<title>{}: {:.3f}</title></circle>"
    ).format(x, y, radius, dot.colour, dot.case, dot.value)


def _text(x: float, y: float, text: str, anchor: str = "middle") -> Markup:
    return Markup('<text x="{}" y="{}" text-anchor="{}">{}</text>').format(x, y, anchor, text)


def _rule(*ends: float) -> Markup:
    return Markup('<path class="rule" d="M{} {}L{} {}"/>').format(*ends)


def _svg(parts: Sequence[Markup], height: float, label: str) -> Markup:
    return Markup(
        '<svg class="plot" style="width: {0}px" viewBox="0 0 {0} {1}" role="img" '
        'aria-label="{2}">{3}</svg>'
    ).format(_WIDTH, height, label, Markup().join(parts))
