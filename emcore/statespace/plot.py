"""The figure of a state-space fit: outputs with their smoothed signal, the states, and the poles."""

from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch

from emcore.arrays import Array
from emcore.data.series import Series
from emcore.data.table import Table
from emcore.report.plot import criterion_panels, figure_of
from emcore.report.scene import GREY, INK, PALE, Panel, Scene, colour, label, note
from emcore.report.series import Timeline
from emcore.statespace.model import SystemModel

_MOST_OUTPUTS = _MOST_STATES = 3
_REACH = 1.6449  # of a 90% interval, in standard deviations


@dataclass(frozen=True)
class _Rows:
    """What a `Timeline` reads of a scene."""

    table: Table
    series: Series
    order: Array
    sequence: str | None
    time: str | None


def figure(model: SystemModel, table: Table) -> Figure:
    run, system = model.run(model.named(table), model.state("initial")), model.system
    table, series, place = run.series_rows.table, run.series_rows.series, run.series_rows.in_table_order
    sequence, time = (
        role if role in table else None for role in (model.options.sequence, model.options.time)
    )
    timeline = Timeline(
        cast(Scene, _Rows(table, series, series.table_rows(np.arange(table.rows)), sequence, time))
    )
    states, variances = map(place, run.smoother.smoothed()[:2])
    expected, spreads = map(place, run.one_step())
    signals, outputs = states @ system.loadings.T + system.offsets, model.spec.outputs
    panels = [
        Panel(
            partial(
                _output, timeline, name, table.numbers(name), signals[:, i], expected[:, i], spreads[:, i]
            ),
            True,
            2.4,
        )
        for i, name in enumerate(outputs[:_MOST_OUTPUTS])
    ]
    panels += [
        Panel(partial(_state, timeline, j, states[:, j], variances[:, j]), True, 1.7)
        for j in range(min(system.states, _MOST_STATES))
    ]
    panels.append(Panel(partial(_poles, np.linalg.eigvals(system.dynamics)), height=3.0))
    panels += criterion_panels(model.result, model.result.get("criterion", "bic"), "states")
    legend = [
        Line2D([], [], color=INK, marker=".", ls="", label="observed"),
        Line2D([], [], color=colour(0), label="smoothed signal"),
        Patch(color=PALE, label="90% interval, one step ahead"),
        Patch(color=colour(1), alpha=0.5, label="smoothed state, with its 90% interval"),
    ]
    if (hidden := max(len(outputs) - _MOST_OUTPUTS, 0) + max(system.states - _MOST_STATES, 0)) > 0:
        legend.append(Patch(alpha=0, label=f"{hidden} more outputs or states not shown"))
    return figure_of(panels, legend)


def _binned(timeline: Timeline, values: Array) -> Array:
    counts = timeline.reduce(np.add, np.isfinite(values).astype(int))
    return timeline.reduce(np.add, np.nan_to_num(values)) / np.where(counts, counts, np.nan)


def _band(timeline: Timeline, means: Array, variances: Array) -> tuple[Array, Array, Array]:
    reach = _REACH * np.sqrt(variances)
    return timeline.x, timeline.reduce(np.fmin, means - reach), timeline.reduce(np.fmax, means + reach)


def _output(
    timeline: Timeline, name: str, values: Array, signal: Array, expected: Array, variances: Array, axes: Axes
) -> None:
    axes.fill_between(*_band(timeline, expected, variances), color=PALE, lw=0)
    axes.plot(timeline.x, _binned(timeline, values), ".", color=INK, ms=4 if len(values) < 300 else 2)
    axes.plot(timeline.x, _binned(timeline, signal), color=colour(0), lw=1.3)
    if timeline.width > 1:
        note(axes, f"means of every {timeline.width:,} rows")
    timeline.finish(axes)
    axes.set(title=label(name), ylabel=label(name, 24))


def _state(timeline: Timeline, number: int, means: Array, variances: Array, axes: Axes) -> None:
    axes.fill_between(*_band(timeline, means, variances), color=colour(1), alpha=0.3, lw=0)
    axes.plot(timeline.x, _binned(timeline, means), color=colour(1), lw=1.3)
    timeline.finish(axes)
    axes.set(title=f"State {number}")


def _poles(poles: Array, axes: Axes) -> None:
    axes.add_patch(Circle((0, 0), 1, fill=False, color=GREY, lw=1))
    axes.plot(poles.real, poles.imag, "x", color=colour(3), ms=9, mew=2)
    axes.set_aspect("equal", adjustable="datalim")
    axes.set(title="Poles of the dynamics (stable inside the circle)", xlabel="real", ylabel="imaginary")
