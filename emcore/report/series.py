"""Panels for rows in time order: the series shaded by regime, and the regimes' probabilities."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from emcore.data import order
from emcore.report.scene import INK, Panel, Scene, colour, colours, label, note

MAX_BINS = 1200  # about one a pixel
MAX_COLUMNS = 2
MAX_SUBJECTS = 200


class Timeline:
    """The rows, series after series, gathered into at most `MAX_BINS` runs of neighbours."""

    def __init__(self, scene: Scene) -> None:
        self.order, self.breaks = scene.order, scene.series.bounds[1:-1]
        rows = len(self.order)
        self.starts = np.unique(np.linspace(0, rows, min(rows, MAX_BINS), endpoint=False).astype(int))
        self.name, times = "row", np.arange(rows)
        if len(self.breaks):
            self.name = f"row, in order of {label(scene.sequence)}"
        elif name := scene.time:
            self.name, times = label(name), order.times(scene.table, name)[self.order]
            times = times / np.timedelta64(1, "s") if times.dtype.kind == "m" else times
        times = times.astype("datetime64[us]" if times.dtype.kind == "M" else float)
        self.x = times[self.starts]
        half = np.diff(self.x) / 2 if rows > 1 else np.ones(1, int)
        self.edges = np.concatenate(
            [self.x[:1] - half[0], self.x[:-1] + half[: rows - 1], self.x[-1:] + half[-1]]
        )

    def reduce(self, how: np.ufunc, values: np.ndarray) -> np.ndarray:
        return how.reduceat(values[self.order], self.starts)

    def finish(self, axes: Axes) -> None:
        for row in self.breaks if len(self.breaks) <= 40 else []:
            axes.axvline(row - 0.5, color=INK, lw=0.8, ls=":")
        if self.x.dtype.kind == "M":
            axes.xaxis.set_major_locator(locator := AutoDateLocator())
            axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        axes.set(xlim=(self.edges[0], self.edges[-1]), xlabel=self.name)
        axes.grid(False)


def series_panels(scene: Scene) -> list[Panel]:
    names = scene.fitted.design.needs.numbers
    if scene.fitted.design.grouped:
        return [Panel(partial(_subjects, scene, name), wide=True) for name in names[:MAX_COLUMNS]]
    timeline = Timeline(scene)
    panels = [Panel(partial(_shaded, scene, timeline, name), True, 2.6) for name in names[:MAX_COLUMNS]]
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
    axes.set(
        title=f"{label(name)} of each {label(scene.sequence or 'series')}, by its most likely component",
        xlabel=label(scene.time or "row of the series"),
        ylabel=label(name, 24),
    )


def _shaded(scene: Scene, timeline: Timeline, name: str, axes: Axes) -> None:
    values, component = scene.table.numbers(name), scene.predictions.component
    if len(values) <= MAX_BINS:
        axes.plot(timeline.x, values[timeline.order], color=INK, lw=0.9)
    else:
        low, high = timeline.reduce(np.fmin, values), timeline.reduce(np.fmax, values)
        axes.fill_between(timeline.x, low, high, color=INK, alpha=0.25, lw=0)
        seen = timeline.reduce(np.add, np.isfinite(values).astype(int))
        sums = timeline.reduce(np.add, np.nan_to_num(values))
        axes.plot(timeline.x, sums / np.where(seen, seen, np.nan), color=INK, lw=0.9)
        note(axes, f"mean and range of every {len(values) / MAX_BINS:,.0f} rows")
    counts = np.array(
        [timeline.reduce(np.add, (component == k).astype(int)) for k in range(scene.components)]
    )
    rows = np.diff(timeline.starts, append=len(values))
    shades = 1 - 0.3 * (counts / rows).T @ (1 - colours(np.arange(scene.components)))  # a blend in each bin
    limits = axes.get_ylim()
    axes.pcolormesh(timeline.edges, limits, shades[None], zorder=0, rasterized=True)
    timeline.finish(axes)
    axes.set(title=f"{label(name)}, shaded by the most likely component", ylabel=label(name, 24), ylim=limits)


def _probabilities(scene: Scene, timeline: Timeline, axes: Axes) -> None:
    sums = timeline.reduce(np.add, np.nan_to_num(scene.predictions.probabilities))
    tops = np.cumsum(sums / np.maximum(sums.sum(axis=1, keepdims=True), 1e-300), axis=1)
    for k in reversed(range(scene.components)):
        axes.fill_between(timeline.edges, [*tops[:, k], tops[-1, k]], step="post", color=colour(k), lw=0)
    timeline.finish(axes)
    axes.set(title="Probability of each component", ylim=(0, 1), yticks=[0, 0.5, 1])
