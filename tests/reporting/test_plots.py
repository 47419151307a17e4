"""The marks on a plot's axes."""

import re

import pytest

from angioflow.reporting.plots import Series, line_plot


@pytest.mark.parametrize("steps", [[150], [1], [150, 152], [250_000]])
def test_steps_are_marked_in_whole_numbers(steps):
    series = [Series("loss", "red", [-0.5] * len(steps))]
    plot = line_plot(steps, series, x_label="step", y_label="loss")
    marks = re.findall(r'text-anchor="middle">([\d.]+)<', plot)
    assert len(marks) > 1
    assert all(mark.isdecimal() for mark in marks)
    assert int(marks[0]) <= steps[0] <= steps[-1] <= int(marks[-1])
