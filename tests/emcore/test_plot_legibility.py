"""Plots of awkward data can still be read."""

import numpy as np
import pytest
from matplotlib.dates import date2num

import emcore
from emcore.report.names import shortened
from emcore.report.plot import render
from emcore.report.stacked import stacked

CHAIN = {"type": "gaussian", "components": 2, "switching": "markov"}


@pytest.mark.parametrize("rows", [200, 3000])
def test_a_gap_in_time_is_empty_and_lone_values_are_drawn(rows):
    y = np.random.default_rng(0).normal(5 * (np.arange(rows) // 50 % 2))
    y[1::2] = np.nan
    days = np.datetime64("2001-01-01") + np.arange(rows) + rows * (np.arange(rows) > rows // 2)
    data = {"day": days.astype(str).tolist(), "y": y}
    series, probabilities, *_ = emcore.fit(data, CHAIN, time="day", starts=1).plot(data).axes
    assert series.get_xlabel() == "day"
    middle, shades = date2num(days[0] + rows), series.collections[-1]
    gap = np.searchsorted(shades.get_coordinates()[0, :, 0], middle) - 1
    assert np.flatnonzero((shades.get_array()[0] == 1).all(axis=1)).tolist() == [gap]
    assert not any(own.get_paths()[0].contains_point((middle, 0.5)) for own in probabilities.collections)
    if rows == 200:
        (line,) = series.lines
        assert line.get_ydata()[line.get_markevery()].tolist() == y[::2].tolist()


def test_names_that_differ_anywhere_stay_distinct():
    long = "How satisfied are you with the service at our branch"
    names = [long, *(f"{long[:cut]}{mark}{long[cut:]}" for cut in range(len(long) + 1) for mark in "12")]
    for width in (16, 32):
        shown = shortened(names, width)
        assert len(set(shown)) == len(names)
        assert max(map(len, shown)) <= width


def test_twelve_components_have_twelve_colours_and_stack_for_a_phone():
    centres = 20.0 * np.arange(12)
    data = {name: np.random.default_rng(n).normal(np.repeat(centres, 20)) for n, name in enumerate("xy")}
    model = {"type": "gaussian", "components": 12, "covariance": "tied"}
    drawing = stacked(emcore.fit(data, model, starts=1).plot(data))
    assert len({own.get_facecolor() for own in drawing.legends[0].legend_handles}) == 12
    render(drawing, "svg")
    upper, lower = (axes.get_position() for axes in drawing.axes)
    assert upper.y0 > lower.y1
    assert min(upper.width, lower.width) > 0.7
