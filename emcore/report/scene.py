"""What every panel of a plot draws from: the result, the data and each row's component."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch

from emcore.data.series import Series
from emcore.data.table import Table
from emcore.fitted.model import FittedModel
from emcore.fitted.predictions import Predictions
from emcore.report.names import shortened
from emcore.report.palette import PALETTE

INK, GREY, PALE = "#1c2433", "#8a93a3", "#d5dae3"
MAX_POINTS = 5000


@dataclass(frozen=True)
class Panel:
    draw: Callable[[Axes], None]
    wide: bool = False
    height: float = 3.6  # inches


def colour(component: int) -> str:
    return PALETTE[component % len(PALETTE)]


def colours(components: np.ndarray) -> np.ndarray:
    """RGBA for each entry; grey for a row with no component."""
    return to_rgba_array([*PALETTE, GREY])[np.where(components < 0, -1, components % len(PALETTE))]


def label(text: object, width: int = 32) -> str:
    """A user's name for something, cut to fit and free of control characters."""
    return shortened([text], width)[0]


def note(axes: Axes, text: str) -> None:
    axes.text(1, 1.02, text, transform=axes.transAxes, ha="right", va="bottom", color=GREY, size=8)


class Scene:
    def __init__(self, fitted: FittedModel, table: Table) -> None:
        self.fitted, self.table, self.result = fitted, fitted.named(table), fitted.result
        self.shares, self.components = np.array(self.result["shares"]), fitted.components
        self.names = fitted.component_names
        roles = fitted.options.sequence, fitted.options.time, fitted.options.weights
        self.sequence, self.time, self._weights = (name if name in self.table else None for name in roles)

    @cached_property
    def predictions(self) -> Predictions:
        return self.fitted.predict(self.table, "initial")

    @cached_property
    def weights(self) -> np.ndarray:
        name = self._weights
        return np.ones(self.table.rows) if name is None else np.nan_to_num(self.table.numbers(name))

    @cached_property
    def series(self) -> Series:
        return self.fitted.design.series(self.table, self.sequence, self.time)[0]

    @cached_property
    def order(self) -> np.ndarray:
        """The rows, series after series, each in the order of time."""
        return self.series.table_rows(np.arange(self.table.rows))

    def scatter(self, axes: Axes, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Draws the rows, or a sample of them, in their components' colours, and returns those drawn."""
        rows = np.flatnonzero(np.isfinite(x) & np.isfinite(y) & (self.weights > 0))
        if len(rows) > MAX_POINTS:
            note(axes, f"{MAX_POINTS:,} of {len(rows):,} rows shown")
            rows = np.random.default_rng(0).choice(rows, MAX_POINTS, replace=False)
        few = len(rows) < 600
        shades = colours(self.predictions.component[rows])
        axes.scatter(
            x[rows], y[rows], 16 if few else 6, shades, alpha=0.7 if few else 0.45, lw=0, rasterized=not few
        )
        return rows

    def legend(self) -> list[Patch]:
        shown = enumerate(self.shares[: len(PALETTE)])
        return [Patch(color=colour(k), label=f"{self.names[k]} ({share:.0%})") for k, share in shown]
