"""Panels for the families that describe columns: Gaussian, Student-t, Poisson and categorical."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.ticker import MaxNLocator

from emcore.report.scene import INK, PALE, Panel, Scene, colour, colours, label

Part = Mapping[str, Any]  # a family's spec and its parameters, in one mapping
MAX_LABELS = 30
COVERAGE = 0.95


def distribution_panels(scene: Scene) -> list[Panel]:
    parameters = scene.result["parameters"]
    pairs = zip(scene.model.get("parts") or [scene.model], parameters.get("parts", [parameters]), strict=True)
    return [panel for spec, fitted in pairs for panel in _panels(scene, {**spec, **fitted})][:6]


def _panels(scene: Scene, part: Part) -> list[Panel]:
    if part["type"] == "categorical":
        cells = sum(map(len, part["probabilities"][0].values()))
        return [Panel(partial(_levels, scene, part), height=max(3.6, 1 + 0.22 * min(cells, MAX_LABELS)))]
    ranked = _most_telling(scene, part)
    panels = [Panel(partial(_counts if "rates" in part else _density, scene, part, ranked[0]))]
    if len(ranked) > 1 and "means" in part:
        panels.insert(0, Panel(partial(_clusters, scene, part, sorted(ranked[:2]))))
    if len(ranked) > (1 if "rates" in part else 2):
        panels.append(Panel(partial(_profile, scene, part, sorted(ranked[:MAX_LABELS]))))
    return panels


def _moments(part: Part) -> tuple[np.ndarray, np.ndarray]:
    """Each component's centre and squared spread, K×D."""
    if "rates" in part:
        return np.array(part["rates"]), np.array(part["rates"])
    return np.array(part["means"]), np.einsum("kdd->kd", _matrices(part))


def _matrices(part: Part) -> np.ndarray:
    return np.array(part.get("covariances") or part["scales"])


def _standardised_centres(scene: Scene, part: Part) -> np.ndarray:
    centres, spreads = _moments(part)
    offsets = centres - scene.shares @ centres
    return offsets / np.sqrt(np.maximum(scene.shares @ (offsets**2 + spreads), np.finfo(float).tiny))


def _most_telling(scene: Scene, part: Part) -> list[int]:
    """The columns, those whose variance lies most between the components first."""
    between = scene.shares @ _standardised_centres(scene, part) ** 2
    return np.argsort(-between, kind="stable").tolist()


def _observed(scene: Scene, name: str) -> tuple[np.ndarray, np.ndarray]:
    values = scene.table.numbers(name)
    seen = np.isfinite(values) & (scene.weights > 0)
    return values[seen], scene.weights[seen]


def _view(values: np.ndarray, centres: np.ndarray, margin: float = 0.05) -> tuple[float, float]:
    """The range of the values, without outliers far from every component, which would flatten the rest."""
    low, high = np.quantile(values[:: max(len(values) // 50_000, 1)], [0.02, 0.98])
    reach = (high - low) or np.inf
    low, high = min(low, centres.min()) - reach, max(high, centres.max()) + reach
    low, high = max(values.min(), low), min(values.max(), high)
    margin = margin * (high - low) or 0.5
    return low - margin, high + margin


def _density(scene: Scene, part: Part, column: int, axes: Axes) -> None:
    name = part["columns"][column]
    values, weights = _observed(scene, name)
    centres, spreads = (moment[:, column] for moment in _moments(part))
    low, high = _view(values, centres)
    edges = np.linspace(low, high, int(np.clip(2 * math.sqrt(len(values)), 10, 120)) + 1)
    if high - low < 400 and np.array_equal(values, values.round()):  # whole numbers need whole bins
        step = math.ceil(edges[1] - edges[0])
        edges = np.arange(math.floor(low) - 0.5, high + step, step)
    heights = np.histogram(values, len(edges) - 1, (edges[0], edges[-1]), weights=weights)[0]
    heights = heights / weights.sum() / np.diff(edges)
    axes.stairs(heights, edges, fill=True, color=PALE, label="data")
    grid = np.union1d(np.linspace(low, high, 400), centres.clip(low, high))
    curves = []
    for k, share in enumerate(scene.shares):
        squared = (grid - centres[k]) ** 2 / spreads[k]
        log_density = -0.5 * (squared + math.log(2 * math.pi))
        if "degrees_of_freedom" in part:
            nu = part["degrees_of_freedom"][k]
            constant = math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2) - 0.5 * math.log(nu * math.pi)
            log_density = constant - (nu + 1) / 2 * np.log1p(squared / nu)
        curves.append(share * np.exp(log_density) / math.sqrt(spreads[k]))
    _mixture(axes, grid, curves)
    axes.set_ylim(0, min(axes.get_ylim()[1], 2 * heights.max()))
    axes.set(title=f"Density of {label(name)}", xlabel=label(name), ylabel="density")


def _counts(scene: Scene, part: Part, column: int, axes: Axes) -> None:
    name = part["columns"][column]
    values, weights = _observed(scene, name)
    rates = np.maximum(np.array(part["rates"])[:, column], 1e-300)
    low, high = _view(values, rates)
    step = math.ceil((high - low) / 80)
    edges = np.arange(max(math.ceil(low), 0) - 0.5, high + step - 0.5, step)
    heights = np.histogram(values, edges, weights=weights)[0] / weights.sum() / step
    axes.bar(edges[:-1] + step / 2, heights, 0.85 * step, color=PALE, label="data")
    grid = np.unique(np.linspace(edges[0] + 0.5, edges[-1] - 0.5, 400).round())
    factorials = np.array([math.lgamma(count + 1) for count in grid])
    curves = [
        s * np.exp(grid * math.log(r) - r - factorials) for s, r in zip(scene.shares, rates, strict=True)
    ]
    _mixture(axes, grid, curves, marker="o" if len(grid) < 50 else None, ms=3)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(title=f"Distribution of {label(name)}", xlabel=label(name), ylabel="probability")


def _mixture(axes: Axes, grid: np.ndarray, curves: list[np.ndarray], **style: Any) -> None:
    for k, curve in enumerate(curves):
        axes.plot(grid, curve, color=colour(k), **style)
    axes.plot(grid, np.sum(curves, axis=0), color=INK, lw=1.1, ls="--", label="all components")
    axes.legend()


def _clusters(scene: Scene, part: Part, pair: list[int], axes: Axes) -> None:
    names = [part["columns"][column] for column in pair]
    x, y = (scene.table.numbers(name) for name in names)
    scene.scatter(axes, x, y)
    angles = np.linspace(0, 2 * np.pi, 120)
    for k, matrix in enumerate(_matrices(part)):
        radius = -2 * math.log(1 - COVERAGE)  # squared, from the chi-squared or the F distribution
        if "degrees_of_freedom" in part:
            nu = part["degrees_of_freedom"][k]
            radius = nu * math.expm1(radius / nu)
        lengths, directions = np.linalg.eigh(matrix[np.ix_(pair, pair)])
        centre = np.array(part["means"][k])[pair]
        outline = (directions * np.sqrt(radius * lengths.clip(0))) @ [np.cos(angles), np.sin(angles)]
        axes.plot(*(centre[:, None] + outline), color=colour(k))
        axes.plot(*centre, "X", color=colour(k), mec="white", ms=10)
    for values, column, axis in zip((x, y), pair, ("xlim", "ylim"), strict=True):
        low, high = _view(values[np.isfinite(values)], np.array(part["means"])[:, column], margin=0.2)
        drawn = getattr(axes, f"get_{axis}")()
        axes.set(**{axis: (max(drawn[0], low), min(drawn[1], high))})
    axes.set(title=f"Clusters, with {COVERAGE:.0%} ellipses", xlabel=label(names[0]), ylabel=label(names[1]))


def _profile(scene: Scene, part: Part, columns: list[int], axes: Axes) -> None:
    rates = "rates" in part
    centres = np.array(part["rates"]) if rates else _standardised_centres(scene, part)
    for k, centre in enumerate(centres):
        axes.plot(centre[columns], "o-", color=colour(k), ms=5)
    names = [label(part["columns"][column], 18) for column in columns]
    slanted = sum(map(len, names)) > 50
    axes.set_xticks(range(len(names)), names, rotation=45 * slanted, ha="right" if slanted else "center")
    axes.set(
        title="What sets the components apart", ylabel="rate" if rates else "mean, in standard deviations"
    )


def _levels(scene: Scene, part: Part, axes: Axes) -> None:
    cells = [(column, level) for column, levels in part["probabilities"][0].items() for level in levels]
    table = np.array([[each[column][level] for each in part["probabilities"]] for column, level in cells])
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
    axes.set_yticks(
        range(len(shown)), [f"{label(cells[n][0], 20)} = {label(cells[n][1], 16)}" for n in shown]
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(False)
    some = f" ({len(shown)} of {len(cells):,})" if len(shown) < len(cells) else ""
    axes.set(title=f"Probability of each level{some}", xlabel="component")
