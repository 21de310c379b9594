"""Panels for the families that describe columns. They ask only the fitted distributions, never the family."""

import math
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.ticker import MaxNLocator

from emcore.families.base.distributions import NO_INPUTS, Inputs, Levels, Numeric
from emcore.report.names import among, shortened
from emcore.report.scene import INK, PALE, Panel, Scene, colour, colours

MAX_PANELS = 6
MAX_LABELS = 30
COVERAGE = 0.95


def distribution_panels(scene: Scene) -> list[Panel]:
    distributions = scene.fitted.law.distributions
    panels = [panel for own in distributions if isinstance(own, Numeric) for panel in _panels(scene, own)]
    if not (tables := [own for own in distributions if isinstance(own, Levels)]):
        return panels[:MAX_PANELS]
    height = max(3.6, 1 + 0.22 * min(sum(len(own.levels) for own in tables), MAX_LABELS))
    return [*panels[: MAX_PANELS - 1], Panel(partial(_levels, scene, tables), height=height)]


def _panels(scene: Scene, part: Numeric) -> list[Panel]:
    ranked = _most_telling(scene, part)
    panels = [Panel(partial(_counts if part.discrete else _density, scene, part.marginal(ranked[0])))]
    if len(ranked) > 1 and not part.discrete:
        panels.insert(0, Panel(partial(_clusters, scene, part, sorted(ranked[:2]))))
    if len(ranked) > (1 if part.discrete else 2):
        panels.append(Panel(partial(_profile, scene, part, sorted(ranked[:MAX_LABELS]))))
    return panels


def _shares(scene: Scene) -> np.ndarray:
    """Each state's share of the rows. The states are the subcomponents, if there are any."""
    return scene.fitted.by_state(scene.shares)


def _standardised_centres(scene: Scene, part: Numeric) -> np.ndarray:
    shares = _shares(scene)
    offsets = part.centres - shares @ part.centres
    return offsets / np.sqrt(np.maximum(shares @ (offsets**2 + part.spreads**2), np.finfo(float).tiny))


def _most_telling(scene: Scene, part: Numeric) -> list[int]:
    """The columns, those whose variance lies most between the components first."""
    between = _shares(scene) @ _standardised_centres(scene, part) ** 2
    return np.argsort(-between, kind="stable").tolist()


def _inputs(scene: Scene, column: Numeric) -> list[Inputs]:
    """Rows that stand for all, where the distribution depends on a column such as the trials."""
    if not column.input_columns:
        return [NO_INPUTS]
    (name,) = column.input_columns
    values, weights = _observed(scene, column, name)
    typical = np.quantile(values, (np.arange(64) + 0.5) / 64, weights=weights, method="inverted_cdf")
    return [NO_INPUTS._replace(columns={name: own}) for own in typical]


def _curves(scene: Scene, column: Numeric, grid: np.ndarray, width: float) -> np.ndarray:
    """components × grid: each one's share of the probability in a bin of this width, over the width."""
    edges = grid[:, None, None] + np.array([-width / 2, width / 2])[:, None, None, None]
    if column.has_zero_mass and not column.discrete:  # which is no part of the density
        edges = np.maximum(edges, 0)
    low, high = np.mean([column.cdf(edges, own)[..., 0] for own in _inputs(scene, column)], axis=0)
    return scene.fitted.states.by_component(((high - low) * _shares(scene)).T) / width


def _observed(scene: Scene, column: Numeric, name: str) -> tuple[np.ndarray, np.ndarray]:
    values = scene.table.numbers(name)
    seen = np.isfinite(values) & (scene.weights > 0)
    return column.in_range(values[seen]), scene.weights[seen]


def _view(values: np.ndarray, centres: np.ndarray, margin: float = 0.05) -> tuple[float, float]:
    """The range of the values, without outliers far from every component, which would flatten the rest."""
    low, high = np.quantile(values[:: max(len(values) // 50_000, 1)], [0.02, 0.98])
    reach = (high - low) or np.inf
    low, high = min(low, centres.min()) - reach, max(high, centres.max()) + reach
    low, high = max(values.min(), low), min(values.max(), high)
    margin = margin * (high - low) or 0.5
    return low - margin, high + margin


def _density(scene: Scene, column: Numeric, axes: Axes) -> None:
    name, centres = column.columns[0], column.centres[:, 0]
    values, weights = _observed(scene, column, name)
    low, high = np.clip(_view(values, centres), *column.support)
    zeros = (values == 0) & column.has_zero_mass
    edges = np.linspace(low, high, int(np.clip(2 * math.sqrt(len(values)), 10, 120)) + 1)
    if high - low < 400 and np.array_equal(values, values.round()):  # whole numbers need whole bins
        step = math.ceil(edges[1] - edges[0])
        edges = np.arange(math.floor(low) - 0.5, high + step, step)
    heights = np.histogram(values, len(edges) - 1, (edges[0], edges[-1]), weights=weights * ~zeros)[0]
    heights = heights / weights.sum() / np.diff(edges)
    axes.stairs(heights, edges, fill=True, color=PALE, label="data")
    grid = np.union1d(np.linspace(low, high, 400), centres.clip(low, high))
    _mixture(axes, grid, _curves(scene, column, grid, (high - low) / 4000))
    axes.set_ylim(0, min(axes.get_ylim()[1], 2 * heights.max() or 1))
    beside = f", beside {weights @ zeros / weights.sum():.1%} zeros" if column.has_zero_mass else ""
    axes.set(
        title=f"Density of {among(name, scene.table.names)}{beside}",
        xlabel=among(name, scene.table.names),
        ylabel="density",
    )


def _counts(scene: Scene, column: Numeric, axes: Axes) -> None:
    name = column.columns[0]
    values, weights = _observed(scene, column, name)
    low, high = _view(values, column.centres[:, 0])
    step = math.ceil((high - low) / 80)
    edges = np.arange(max(math.ceil(low), 0) - 0.5, high + step - 0.5, step)
    heights = np.histogram(values, edges, weights=weights)[0] / weights.sum() / step
    axes.bar(edges[:-1] + step / 2, heights, 0.85 * step, color=PALE, label="data")
    grid = np.unique(np.linspace(edges[0] + 0.5, edges[-1] - 0.5, 400).round())
    _mixture(axes, grid, _curves(scene, column, grid, 1.0), marker="o" if len(grid) < 50 else None, ms=3)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(
        title=f"Distribution of {among(name, scene.table.names)}",
        xlabel=among(name, scene.table.names),
        ylabel="probability",
    )


def _mixture(axes: Axes, grid: np.ndarray, curves: np.ndarray, **style: Any) -> None:
    for k, curve in enumerate(curves):
        axes.plot(grid, curve, color=colour(k), **style)
    axes.plot(grid, np.sum(curves, axis=0), color=INK, lw=1.1, ls="--", label="all components")
    axes.legend()


def _clusters(scene: Scene, part: Numeric, pair: list[int], axes: Axes) -> None:
    names = [part.columns[column] for column in pair]
    x, y = (part.in_range(scene.table.numbers(name)) for name in names)
    scene.scatter(axes, x, y)
    angles = np.linspace(0, 2 * np.pi, 120)
    title = "Clusters"
    for state, k in enumerate(scene.fitted.states.owners):
        centre = part.centres[state, pair]
        if (ellipse := part.ellipse(state, pair, COVERAGE)) is not None:
            axes.plot(*(centre[:, None] + ellipse @ [np.cos(angles), np.sin(angles)]), color=colour(k))
            title = f"Clusters, with {COVERAGE:.0%} ellipses"
        axes.plot(*centre, "X", color=colour(k), mec="white", ms=10)
    for values, column, axis in zip((x, y), pair, ("xlim", "ylim"), strict=True):
        low, high = _view(values[np.isfinite(values)], part.centres[:, column], margin=0.2)
        drawn = getattr(axes, f"get_{axis}")()
        axes.set(**{axis: (max(drawn[0], low), min(drawn[1], high))})
    across, up = (among(name, scene.table.names) for name in names)
    axes.set(title=title, xlabel=across, ylabel=up)


def _profile(scene: Scene, part: Numeric, columns: list[int], axes: Axes) -> None:
    centres = part.centres if part.discrete else _standardised_centres(scene, part)
    for k, centre in zip(scene.fitted.states.owners, centres, strict=True):
        axes.plot(centre[columns], "o-", color=colour(k), ms=5)
    names = shortened([part.columns[column] for column in columns], 18)
    slanted = sum(map(len, names)) > 50
    axes.set_xticks(range(len(names)), names, rotation=45 * slanted, ha="right" if slanted else "center")
    axes.set(
        title="What sets the components apart",
        ylabel="mean" if part.discrete else "mean, in standard deviations",
    )


def _levels(scene: Scene, tables: list[Levels], axes: Axes) -> None:
    cells = [(own.columns[0], level) for own in tables for level in own.levels]
    by_state = np.concatenate([own.probabilities.T for own in tables]) * scene.fitted.law.weights
    table = scene.fitted.states.by_component(by_state.T).T
    shown = np.sort(np.argsort(-np.ptp(table, axis=1), kind="stable")[:MAX_LABELS])
    table = table[shown]
    tints = colours(np.arange(scene.components))[:, :3]
    axes.imshow(1 - table[..., None] * (1 - tints), aspect="auto", interpolation="none")
    if scene.components <= 10:
        for (row, k), value in np.ndenumerate(table):
            axes.text(
                k,
                row,
                f"{value:.2f}",
                ha="center",
                va="center",
                size=8.5,
                color=to_rgb("w") if value > 0.7 else INK,
            )
    for row in range(1, len(shown)):
        if cells[shown[row]][0] != cells[shown[row - 1]][0]:
            axes.axhline(row - 0.5, color="white", lw=3)
    names, levels = (shortened([cells[n][side] for n in shown], width) for side, width in enumerate((20, 16)))
    axes.set_yticks(
        range(len(shown)), [f"{name} = {level}" for name, level in zip(names, levels, strict=True)]
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(False)
    some = f" ({len(shown)} of {len(cells):,})" if len(shown) < len(cells) else ""
    axes.set(title=f"Probability of each level{some}", xlabel="component")
