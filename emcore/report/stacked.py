"""A figure laid out again for a narrow screen."""

import math
import textwrap

from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.text import Text

WIDTH = 4.0  # inches, at which a phone shows the text at its usual size
_TITLE_LETTERS = 30
_LEGEND_LINE, _MARGINS = 0.22, 0.9  # inches


def stacked(drawing: Figure) -> Figure:
    """Changes `drawing`, so that its panels stand in one column."""
    panels = drawing.axes
    heights = [axes.get_position().height * drawing.get_figheight() + _MARGINS for axes in panels]
    grid = drawing.add_gridspec(len(panels), 1, height_ratios=heights)
    for position, axes in enumerate(panels):
        axes.set_subplotspec(grid[position])
        _narrow(axes)
    drawing.set_size_inches(WIDTH, sum(heights) + _LEGEND_LINE * _legend_in_two_columns(drawing))
    return drawing


def _narrow(axes: Axes) -> None:
    """A title keeps its style, which `set_title` would take from the settings of the moment."""
    for text in axes.texts:
        if text.get_transform() == axes.transAxes:  # a note beside the title
            text.set(y=0.99, va="top")
    title = axes.get_title("left")
    for child in axes.get_children():
        if title and isinstance(child, Text) and child.get_text() == title:
            child.set_text(textwrap.fill(title, _TITLE_LETTERS))
    if isinstance(axes.xaxis.get_major_locator(), AutoDateLocator):
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=5))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def _legend_in_two_columns(drawing: Figure) -> int:
    """Returns how many lines it takes."""
    if not drawing.legends:
        return 0
    wide = drawing.legends.pop()
    handles = [handle for handle in wide.legend_handles if handle is not None]
    names = [text.get_text() for text in wide.texts]
    columns = 2 if max(map(len, names), default=0) <= 20 else 1
    legend = drawing.legend(
        handles, names, loc="outside upper center", ncols=columns, frameon=False, fontsize=9
    )
    for text, before in zip(legend.texts, wide.texts, strict=True):
        text.set(parse_math=False, color=before.get_color())
    return math.ceil(len(names) / columns)
