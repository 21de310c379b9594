"""A figure laid out again for a narrow screen."""

import math
import textwrap

from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.text import Text

WIDTH = 4.0  # inches, at which a phone shows the text at its usual size
_TITLE_LETTERS, _NAME_LETTERS = 30, 18
_LEGEND_LINE, _MARGINS = 0.22, 0.9  # inches


def stacked(drawing: Figure) -> Figure:
    """Changes `drawing`, so that its panels stand in one column."""
    panels = drawing.axes
    heights = [axes.get_position().height * drawing.get_figheight() + _MARGINS for axes in panels]
    named = [_break_row_names(axes) for axes in panels]
    heights = [height * (1.5 if own else 1) for height, own in zip(heights, named, strict=True)]
    grid = drawing.add_gridspec(len(panels), 1, height_ratios=heights)
    for position, axes in enumerate(panels):
        # In a grid of its own, a panel's wide margin is not forced on the others.
        axes.set_subplotspec(grid[position].subgridspec(1, 1)[0] if named[position] else grid[position])
        _narrow(axes, _NAME_LETTERS if named[position] else _TITLE_LETTERS)
    drawing.set_size_inches(WIDTH, sum(heights) + _LEGEND_LINE * _legend_in_two_columns(drawing))
    return drawing


def _break_row_names(axes: Axes) -> bool:
    """Puts long names on the vertical axis on two lines, and returns whether there are any."""
    names = [text.get_text() for text in axes.get_yticklabels()]
    if not any(" = " in name and len(name) > _NAME_LETTERS for name in names):
        return False
    axes.set_yticks(axes.get_yticks(), [name.replace(" = ", "\n= ", 1) for name in names], parse_math=False)
    return True


def _narrow(axes: Axes, letters: int) -> None:
    for text in axes.get_xticklabels():
        if text.get_rotation():
            text.set(rotation=90, ha="center")
    for text in axes.texts:
        if text.get_transform() == axes.transAxes:  # a note beside the title
            text.set(y=0.99, va="top")
    title = axes.get_title("left")
    for child in axes.get_children():  # `set_title` would reset the title's style
        if title and isinstance(child, Text) and child.get_text() == title:
            child.set_text(textwrap.fill(title, letters))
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
