"""Line plots as inline SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from markupsafe import Markup

from angioflow.reporting.page import render

_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 376, 30, 220


@dataclass(frozen=True)
class Series:
    name: str
    colour: str
    values: Sequence[float | None]
    """None leaves a gap."""


def line_plot(
    x: Sequence[float],
    series: Sequence[Series],
    *,
    x_label: str,
    y_label: str,
    marks: Sequence[tuple[float, str]] = (),
) -> Markup:
    """The y axis includes 0. `marks` are vertical lines, each with a word."""
    # A single point spans nothing, so its axis starts at 0.
    x_ticks = round_ticks(x if min(x) < max(x) else [0, *x])
    counts = all(isinstance(value, int) for value in x)
    y_ticks = round_ticks([0, *(value for s in series for value in s.values if value is not None)])

    def across(value: float) -> float:
        return scaled(value, x_ticks, _LEFT, _RIGHT)

    def up(value: float) -> float:
        return scaled(value, y_ticks, _BOTTOM, _TOP)

    def stretches(one: Series) -> list[list[tuple[float, float]]]:
        points = [
            None if v is None else (across(at), up(v)) for at, v in zip(x, one.values, strict=True)
        ]
        return [list(filter(None, run)) for known, run in groupby(points, bool) if known]

    return render(
        "plot.svg",
        box=(_LEFT, _RIGHT, _TOP, _BOTTOM),
        x_ticks=[(across(tick), f"{tick:g}") for tick in x_ticks if not (counts and tick % 1)],
        y_ticks=[(up(tick), f"{tick:g}") for tick in y_ticks],
        lines=[(one, stretches(one)) for one in series],
        marks=[(across(at), word) for at, word in marks],
        x_label=x_label,
        y_label=y_label,
    )


def round_ticks(values: Sequence[float]) -> list[float]:
    """Round numbers that span the values."""
    low, high = min(values), max(max(values), min(values) + 1e-2)
    power = 10.0 ** math.floor(math.log10((high - low) / 7))
    step = next(power * m for m in (1, 2, 5, 10, 20) if (high - low) / (power * m) <= 7)
    # A curve that dips just below zero should not cost a whole step.
    return [n * step for n in range(math.floor(low / step + 0.1), math.ceil(high / step) + 1)]


def scaled(value: float, ticks: list[float], start: float, stop: float) -> float:
    return round(start + (stop - start) * (value - ticks[0]) / (ticks[-1] - ticks[0]), 1)
