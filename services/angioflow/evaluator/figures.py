"""Box plots and scatter plots as inline SVG."""

import colorsys
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from angioflow.reporting.plots import round_ticks, scaled

_WIDTH, _BOX_HEIGHT, _SQUARE_WIDTH = 590, 15, 190
_LETTER_WIDTH, _MAX_LABEL_LETTERS = 6.5, 36
_LINEAR_SPAN = 10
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
    """From 0. Distances may span from a tenth of a voxel to a missed vessel's: then squeezed."""

    def __init__(self, values: Sequence[float], start: float, stop: float, *, share: bool) -> None:
        self._start, self._stop = start, stop
        self._linear = share or max(values) <= _LINEAR_SPAN * np.median(values)
        self.marks = round_ticks([0, 1 if share else max(values)]) if self._linear else [0.0, 0.1]
        while not self._linear and self.marks[-1] < max(values):
            self.marks.append(self.marks[-2] * 10 or 0.3)

    def at(self, value: float) -> float:
        value, end = (x if self._linear else math.asinh(10 * x) for x in (value, self.marks[-1]))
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
    left = 15 + _LETTER_WIDTH * min(max(len(row.label) for row in rows), _MAX_LABEL_LETTERS)
    scale = _Axis(values, left, _WIDTH - 20, share=share)
    marks, across = scale.marks, scale.at
    band = Markup('<rect y="{}" width="100%" height="{}" opacity="0.06"/>')
    parts, y = [], 6.0
    for index, row in enumerate(rows):
        if index % 2:
            parts.append(band.format(y - 3.5, len(row.boxes) * _BOX_HEIGHT + 7))
        long = len(row.label) > _MAX_LABEL_LETTERS
        label = row.label[: _MAX_LABEL_LETTERS - 1] + "…" if long else row.label
        middle = y + len(row.boxes) * _BOX_HEIGHT / 2
        parts.append(_text(left - 10, middle + 4, label, "end"))
        for colour, dots in row.boxes:
            if dots:
                parts.append(_box([dot.value for dot in dots], across, y, colour))
            for n, dot in enumerate(dots if len(dots) <= _MAX_DOTS else ()):
                parts.append(_dot(across(dot.value), y + 4 + 7 * ((0.5 + n * 0.618) % 1), dot))
            y += _BOX_HEIGHT
        y += 7
    frame = [_rule(across(mark), 0, across(mark), y) for mark in marks]
    frame += [_text(across(mark), y + 14, f"{mark:g}") for mark in marks]
    frame.append(_text((left + _WIDTH) / 2, y + 30, axis))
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
    parts.append(_upright((top + bottom) / 2, y_label))
    for x, dot in points:
        at = scaled(x, x_marks, left, right), y_axis.at(dot.value)
        parts.append(_dot(*at, dot, radius=3.5))
    return _svg(parts, bottom + 42, f"{y_label} over {x_label}")


def identity_plot(points: Sequence[tuple[float, Dot]], x_label: str, y_label: str) -> Markup:
    """Small, with one scale for both axes. A dot's area counts the cases that lie on it."""
    left, right, top, bottom = 48, _SQUARE_WIDTH - 14, 12, 140
    values = [value for x, dot in points for value in (x, dot.value)]
    marks = round_ticks(values)
    if all(value.is_integer() for value in values) and marks[1] - marks[0] < 1:
        marks = [float(n) for n in range(int(min(values)), int(max(values)) + 2)]
    parts = [Markup('<path class="mark" d="M{} {}L{} {}"/>').format(left, bottom, right, top)]
    for mark in marks[:: 1 if len(marks) < 5 else 2]:
        x, y = scaled(mark, marks, left, right), scaled(mark, marks, bottom, top)
        parts += [_rule(left, y, right, y), _text(left - 6, y + 4, f"{mark:g}", "end")]
        parts += [_rule(x, top, x, bottom), _text(x, bottom + 15, f"{mark:g}")]
    parts += [_text((left + right) / 2, bottom + 30, x_label), _upright(bottom / 2, y_label)]
    stacked: dict[tuple[float, float], list[Dot]] = {}
    for x, dot in points:
        stacked.setdefault((x, dot.value), []).append(dot)
    for (x, y), dots in stacked.items():
        dot = dots[0]._replace(case=", ".join(each.case for each in dots))
        at = scaled(x, marks, left, right), scaled(y, marks, bottom, top)
        parts.append(_dot(*at, dot, radius=round(min(2.8 * len(dots) ** 0.5, 12), 1)))
    return _svg(parts, bottom + 36, f"{y_label} over {x_label}", _SQUARE_WIDTH)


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


def _upright(y: float, text: str) -> Markup:
    return Markup('<g transform="translate(12 {}) rotate(-90)">{}</g>').format(y, _text(0, 0, text))


def _rule(*ends: float) -> Markup:
    return Markup('<path class="rule" d="M{} {}L{} {}"/>').format(*ends)


def _svg(parts: Sequence[Markup], height: float, label: str, width: int = _WIDTH) -> Markup:
    return Markup(
        '<svg class="plot" style="width: {0}px" viewBox="0 0 {0} {1}" role="img" '
        'aria-label="{2}">{3}</svg>'
    ).format(width, height, label, Markup().join(parts))
