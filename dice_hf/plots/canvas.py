"""Colours and layout for all the plots. They avoid pyplot, so they need no display and no global state."""

import math
import re
from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from dice_hf.latent.energy import NEUTRAL

GREY = "#8a8a8a"
# Okabe and Ito's colours, which stay apart for colour-blind readers, and then some of Paul Tol's.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255", "#999933")


def class_colours(classes: Sequence[str]) -> dict[str, str]:
    groups = [label for label in classes if label != NEUTRAL]
    return {NEUTRAL: GREY} | {label: COLOURS[n % len(COLOURS)] for n, label in enumerate(groups)}


def panels(count: int, height: float, columns: int = 3, width: float = 4.0) -> tuple[Figure, list[Axes]]:
    """Make a figure with a grid of `count` panels. `height` and `width` are one panel's, in inches."""
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure((max(width * columns, 6.5), height * rows + 0.4), dpi=130, layout="constrained")
    axes = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def legend_below(
    panel: Axes, marks: Sequence[Artist], labels: Sequence[str], columns: int, drop: float, **spacing: Any
) -> None:
    """Put a legend under a panel, `drop` times the panel's height below it."""
    place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -drop), "ncols": columns}
    panel.legend(marks, labels, frameon=False, fontsize=9, **place, **spacing)


def shortened(text: str, longest: int) -> str:
    """Cut a text to one line, without the control characters that no font draws and SVG forbids."""
    text = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()
    return text if len(text) <= longest else text[: longest - 1] + "…"


def add_title(figure: Figure, title: str) -> Figure:
    """Give the figure its title, and keep matplotlib from reading any dollar signs in it as mathematics."""
    figure.suptitle(title, fontweight="bold", wrap=False)
    for text in figure.findobj(Text):
        text.set(parse_math=False, usetex=False)
    return figure
