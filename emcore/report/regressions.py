"""Panels for regressions, linear or not."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from emcore.report.names import among
from emcore.report.scene import GREY, INK, Panel, Scene, colour

MAX_TARGETS = 4


def regression_panels(scene: Scene) -> list[Panel]:
    targets, inputs = scene.fitted.design.outcomes, set(scene.fitted.design.needs.inputs)
    means = scene.fitted.component_means(scene.table)
    panels = []
    for position, target in enumerate(targets[:MAX_TARGETS]):
        if len(inputs) == 1 and (x := _input_values(scene, *min(inputs))) is not None:
            panels.append(Panel(partial(_lines, scene, target, means[:, :, position], min(inputs), x)))
        elif inputs:
            panels.append(Panel(partial(_against_fitted, scene, target, means[:, :, position])))
        if len(targets) == 1 or not inputs:
            panels.append(Panel(partial(_residuals, scene, target, means[:, :, position])))
    return panels


def _input_values(scene: Scene, name: str, lag: int) -> np.ndarray | None:
    """Each row's value of the input; None if it is no number. The first rows of a series have no mean."""
    try:
        values = scene.table.numbers(name)
    except ValueError:
        return None
    order = scene.order if lag else slice(None)
    lagged = np.empty_like(values)
    lagged[order] = np.roll(values[order], lag)
    return lagged


def _own_mean(scene: Scene, means: np.ndarray) -> np.ndarray:
    component = scene.predictions.component
    return np.where(component < 0, np.nan, means[np.arange(len(means)), component])


def _lines(
    scene: Scene, target: str, means: np.ndarray, term: tuple[str, int], x: np.ndarray, axes: Axes
) -> None:
    rows = scene.scatter(axes, np.where(np.isfinite(means[:, 0]), x, np.nan), scene.table.numbers(target))
    rows = rows[np.unique(x[rows], return_index=True)[1]]
    axes.set_ylim(axes.get_ylim())  # a line may leave the data far behind
    for k in range(scene.components):
        axes.plot(x[rows], means[rows, k], color=colour(k), lw=2)
    name = among(term[0], scene.table.names) + (f"[-{term[1]}]" if term[1] else "")
    axes.set(title="Each component's fitted mean", xlabel=name, ylabel=among(target, scene.table.names))


def _against_fitted(scene: Scene, target: str, means: np.ndarray, axes: Axes) -> None:
    fitted = _own_mean(scene, means)
    rows = scene.scatter(axes, fitted, scene.table.numbers(target))
    ends = [fitted[rows].min(), fitted[rows].max()] if len(rows) else []
    axes.plot(ends, ends, color=INK, lw=1, ls="--")
    axes.set(
        title="Observed against fitted",
        xlabel="mean in the row's component",
        ylabel=among(target, scene.table.names),
    )


def _residuals(scene: Scene, target: str, means: np.ndarray, axes: Axes) -> None:
    fitted = _own_mean(scene, means)
    scene.scatter(axes, fitted, scene.table.numbers(target) - fitted)
    axes.axhline(0, color=GREY, lw=1)
    axes.set(
        title="Residuals",
        xlabel="mean in the row's component",
        ylabel=f"{among(target, scene.table.names)} − mean",
    )
