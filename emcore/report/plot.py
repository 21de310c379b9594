"""One figure for a fit, with the panels that suit its model."""

import io
import threading
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.ticker import MaxNLocator

from emcore.covariance.registry import factor_kind
from emcore.data.table import Table
from emcore.fitted.model import FittedModel
from emcore.report.distributions import distribution_panels
from emcore.report.regressions import regression_panels
from emcore.report.scene import GREY, INK, PALE, Panel, Scene
from emcore.report.series import series_panels

_CURVE_STYLES = ("o-", "s--", "^:", "d-.")
WIDTH = 11  # inches
#: Where they are installed, these supply the Chinese, Japanese and Korean letters that DejaVu lacks.
_MORE_FONTS = {
    *("Noto Sans CJK JP", "IPAexGothic", "IPAGothic", "WenQuanYi Zen Hei", "Droid Sans Fallback"),
    *("Hiragino Sans", "Arial Unicode MS", "Yu Gothic", "Microsoft YaHei", "Malgun Gothic"),
}
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name with dollar signs is no formula
    "svg.fonttype": "none",  # the viewer's fonts cover more scripts than ours
    "font.size": 9.5,
    "font.family": ["sans-serif", *sorted(_MORE_FONTS.intersection(get_font_names()))],
    "font.sans-serif": ["DejaVu Sans"],
    "text.color": INK,
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.edgecolor": PALE,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 8),
    "grid.color": "#eef0f4",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.linewidth": 1.7,
}
_drawing = threading.Lock()  # Matplotlib's settings are global


def render(drawing: Figure, format: str) -> bytes:
    """The figure as `png`, `svg` or `pdf`."""
    image = io.BytesIO()
    with _drawing, matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        drawing.savefig(image, format=format, dpi=130)
    return image.getvalue()


def figure(fitted: FittedModel, table: Table) -> Figure:
    scene = Scene(fitted, table)
    return figure_of(_panels(scene), scene.legend())


def figure_of(panels: list[Panel], legend: Sequence[Artist]) -> Figure:
    with _drawing, matplotlib.rc_context(STYLE):
        return _drawn(_rows(panels), legend)


def _drawn(rows: list[list[Panel]], legend: Sequence[Artist]) -> Figure:
    heights = [max(panel.height for panel in row) for row in rows]
    drawing = Figure((WIDTH, sum(heights) + 0.4), layout="constrained")
    grid = drawing.add_gridspec(len(rows), 2, height_ratios=heights, hspace=0.05, wspace=0.04)
    for position, row in enumerate(rows):
        for side, panel in enumerate(row):
            panel.draw(drawing.add_subplot(grid[position, side if len(row) == 2 else slice(None)]))
    drawing.legend(handles=legend, loc="outside upper center", ncols=5)
    return drawing


def _panels(scene: Scene) -> list[Panel]:
    in_time = scene.fitted.design.ordered or scene.time
    panels = series_panels(scene) if in_time else []
    panels += (
        regression_panels(scene) if scene.fitted.design.needs.has_targets else distribution_panels(scene)
    )
    return panels + criterion_panels(scene.result, scene.fitted.criterion, "components")


def criterion_panels(result: Mapping[str, Any], criterion: str, size: str) -> list[Panel]:
    """The criterion's panel, if there was a choice. `size` is the field that the candidates differ in."""
    name = "bic" if criterion == "bootstrap" else criterion  # tests give no curve
    return [Panel(partial(_criterion, result, name, size))] if len(result["candidates"] or []) > 1 else []


def _rows(panels: list[Panel]) -> list[list[Panel]]:
    narrow = [panel for panel in panels if not panel.wide]
    return [[panel] for panel in panels if panel.wide] + [narrow[n : n + 2] for n in range(0, len(narrow), 2)]


def _criterion(result: Mapping[str, Any], name: str, size: str, axes: Axes) -> None:
    curves: dict[str, list[tuple[int, float]]] = {}
    for candidate in result["candidates"]:
        if candidate[name] is not None and (candidate["chosen"] or not candidate["collapsed"]):
            kind = factor_kind(count) if (count := candidate.get("factors")) else candidate.get("covariance")
            curves.setdefault(kind or "", []).append((candidate[size], candidate[name]))
    # The best few structures get a style and a name. More could not be told apart.
    for kind in sorted(curves, key=lambda kind: min(height for _, height in curves[kind]))[
        len(_CURVE_STYLES) :
    ]:
        axes.plot(*zip(*sorted(curves.pop(kind)), strict=True), color=PALE, lw=1, marker=".")
    for (covariance, points), style in zip(curves.items(), _CURVE_STYLES, strict=False):
        axes.plot(
            *zip(*sorted(points), strict=True),
            style,
            color=INK,
            lw=1.2,
            ms=4,
            label=covariance if len(curves) > 1 else None,
        )
    axes.plot(
        result["model"][size], result[name], "o", ms=14, mfc="none", mec="#d6336c", mew=2, label="chosen"
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(markerscale=0.8)
    axes.margins(0.08)
    axes.set(title=f"{name.upper()} of each candidate (lower is better)", xlabel=size, ylabel=name.upper())
