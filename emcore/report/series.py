"""Panels for rows in time order: the series shaded by regime, and the regimes' probabilities."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from emcore.data import order
from emcore.report.names import among
from emcore.report.scene import INK, Panel, Scene, colour, colours, label, note

MAX_BINS = 2400  # about two a pixel
MAX_COLUMNS = 2
GAP_STEPS = 6
"""A step in time of more than this many usual ones is a gap. A long weekend is none."""
MAX_SUBJECTS = 200


class Timeline:
    """The rows, series after series, gathered into at most `MAX_BINS` runs of neighbours.

    A gap in time that is wide enough to see is a bin of its own, which is left empty.
    """

    def __init__(self, scene: Scene) -> None:
        self.order, self.breaks = scene.order, scene.series.bounds[1:-1]
        rows = len(self.order)
        self.width = -(-rows // MAX_BINS)  # rows in a bin
        self.name, times = "row", np.arange(rows)
        if len(self.breaks):
            self.name = f"row, in order of {label(scene.sequence)}"
        elif name := scene.time:
            self.name, times = label(name), order.times(scene.table, name)[self.order]
            times = times / np.timedelta64(1, "s") if times.dtype.kind == "m" else times
        times = times.astype("datetime64[us]" if times.dtype.kind == "M" else float)
        steps = np.diff(times)
        usual = np.median(steps) if rows > 1 else 1
        resumed = 1 + np.flatnonzero((steps > GAP_STEPS * usual) & (steps > (times[-1] - times[0]) / 200))
        self.starts = np.union1d(np.arange(0, rows, self.width), resumed)
        self._gaps = np.searchsorted(self.starts, resumed)
        self.x = np.insert(times[self.starts], self._gaps, times[resumed - 1] + usual / 2)
        left = np.concatenate([times[:1] - usual / 2, times[:-1] + steps / 2])
        left[resumed] = times[resumed] - usual / 2
        left = np.insert(left[self.starts], self._gaps, times[resumed - 1] + usual / 2)
        self.edges = np.concatenate([left, times[-1:] + usual / 2])

    def reduce(self, how: np.ufunc, values: np.ndarray) -> np.ndarray:
        """A value for each bin; NaN for a gap."""
        return np.insert(
            how.reduceat(values[self.order], self.starts, dtype=float), self._gaps, np.nan, axis=0
        )

    def finish(self, axes: Axes) -> None:
        for row in self.breaks if len(self.breaks) <= 40 else []:
            axes.axvline(row - 0.5, color=INK, lw=0.8, ls=":")
        if self.x.dtype.kind == "M":
            axes.xaxis.set_major_locator(locator := AutoDateLocator())
            axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        axes.set(xlim=(self.edges[0], self.edges[-1]), xlabel=self.name)
        axes.grid(False)


def series_panels(scene: Scene) -> list[Panel]:
    names = scene.fitted.design.needs.numbers[:MAX_COLUMNS]
    if scene.fitted.design.grouped:
        return [Panel(partial(_subjects, scene, name), wide=True) for name in names]
    timeline = Timeline(scene)
    panels = [Panel(partial(_shaded, scene, timeline, name), True, 2.6) for name in names]
    return [*panels, Panel(partial(_probabilities, scene, timeline), True, 1.8)]


def _subjects(scene: Scene, name: str, axes: Axes) -> None:
    """A line for each series of a panel."""
    series, values, component = scene.series, scene.table.numbers(name), scene.predictions.component
    count = len(series.names)
    shown = np.unique(np.linspace(0, count - 1, min(count, MAX_SUBJECTS)).astype(int))
    times = order.times(scene.table, scene.time) if scene.time else None
    for first, stop in zip(series.bounds[shown], series.bounds[shown + 1], strict=True):
        ages = np.arange(0, stop - first, -(-(stop - first) // MAX_BINS))
        rows = scene.order[first + ages]
        shade, marker = colours(component[rows[-1:]])[0], "." if len(rows) < 4 else ""
        axes.plot(
            ages if times is None else times[rows], values[rows], color=shade, lw=1, alpha=0.6, marker=marker
        )
    if len(shown) < count:
        note(axes, f"{len(shown)} of {count:,} series shown")
    if times is None:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    title = among(name, scene.table.names, 24)
    axes.set(
        title=f"{title} of each {label(scene.sequence or 'series')}, by its most likely component",
        xlabel=label(scene.time or "row of the series"),
        ylabel=title,
    )


def _shaded(scene: Scene, timeline: Timeline, name: str, axes: Axes) -> None:
    values, component = scene.table.numbers(name), scene.predictions.component
    seen = timeline.reduce(np.add, np.isfinite(values))
    means = timeline.reduce(np.add, np.nan_to_num(values)) / np.where(seen, seen, np.nan)
    lacking = np.pad(np.isnan(means), 1, constant_values=True)
    alone = lacking[:-2] & ~lacking[1:-1] & lacking[2:]  # which no line would reach
    axes.plot(timeline.x, means, color=INK, lw=0.9, marker=".", ms=4, markevery=alone)
    if timeline.width > 1:
        low, high = timeline.reduce(np.fmin, values), timeline.reduce(np.fmax, values)
        axes.fill_between(timeline.x, low, high, color=INK, alpha=0.25, lw=0)
        note(axes, f"mean and range of every {timeline.width:,} rows")
    counts = np.array([timeline.reduce(np.add, component == k) for k in range(scene.components)])
    shares = np.nan_to_num(counts / timeline.reduce(np.add, np.ones(len(values), bool)))
    shades = 1 - 0.3 * shares.T @ (1 - colours(np.arange(scene.components)))  # a blend in each bin
    limits = axes.get_ylim()
    axes.pcolormesh(timeline.edges, limits, shades[None], zorder=0, rasterized=True)
    timeline.finish(axes)
    title, short = (among(name, scene.table.names, width) for width in (32, 24))
    axes.set(title=f"{title}, shaded by the most likely component", ylabel=short, ylim=limits)


def _probabilities(scene: Scene, timeline: Timeline, axes: Axes) -> None:
    sums = np.nan_to_num(timeline.reduce(np.add, np.nan_to_num(scene.predictions.probabilities)))
    tops = np.cumsum(sums / np.maximum(sums.sum(axis=1, keepdims=True), 1e-300), axis=1)
    for k in reversed(range(scene.components)):
        axes.fill_between(timeline.edges, [*tops[:, k], tops[-1, k]], step="post", color=colour(k), lw=0)
    timeline.finish(axes)
    axes.set(title="Probability of each component", ylim=(0, 1), yticks=[0, 0.5, 1])
