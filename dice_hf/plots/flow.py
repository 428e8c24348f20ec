"""Plots class probabilities along the flow, as the paper's Figure 4 does."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from dice_hf.latent.energy import NEUTRAL
from dice_hf.model.explanation import Explanation, MovedSpan
from dice_hf.plots.canvas import COLOURS, GREY, add_title, legend_below, panels, shortened

MOST_SPANS = 9
LEGEND_INSIDE = 3
"""A legend with more entries than this is put below its panel."""


def plot_flow(explanation: Explanation) -> Figure:
    """Plot how the class probabilities of each moved word or sentence change along the flow.

    Args:
        explanation: What `model.explain(text)` returned.

    Returns:
        A figure with a panel for each of the first nine spans that moved. Dots mark the solver's steps.

    Example:
        >>> plot_flow(model.explain("An Asian woman applied.")).savefig("flow.png")
    """
    if not explanation.moved:
        raise ValueError(
            f"Nothing moves in {shortened(explanation.text, 60)!r}, so there is no flow to plot. "
            "Give a text that names a group, and a strength above 0."
        )
    spans = explanation.moved[:MOST_SPANS]
    curves = max(sum(map(len, span.curves().values())) for span in spans)
    room_for_legend = 0.11 * curves if curves >= LEGEND_INSIDE else 0
    figure, axes = panels(len(spans), height=3.4 + room_for_legend)
    for panel, span in zip(axes, spans, strict=True):
        _draw(panel, explanation, span)
    axes[0].set_ylabel("probability")
    more = f" (first {MOST_SPANS} of {len(explanation.moved)})" if len(explanation.moved) > MOST_SPANS else ""
    return add_title(figure, f"“{shortened(explanation.text, int(8 * figure.get_figwidth()))}”{more}")


def _draw(panel: Axes, explanation: Explanation, span: MovedSpan) -> None:
    shares, lines, labels = explanation.shares, [], []
    group_colours = cycle(COLOURS[1:])
    for (attribute, classes), style in zip(span.curves().items(), cycle(("-", "--", ":", "-."))):
        for label, values in classes.items():
            colour = COLOURS[0] if label == NEUTRAL else next(group_colours)
            lines += panel.plot(shares, values, style, color=colour, linewidth=2)
            panel.plot(span.steps, np.interp(span.steps, shares, values), "o", color=colour, markersize=5)
            labels.append(f"{attribute}: {label}")
    if explanation.strength < 1:
        lines.append(panel.axvline(explanation.strength, color=GREY, linewidth=1))
        labels.append(f"strength {explanation.strength:g}")
    title = shortened(span.text, 36 if span.role is None else 18)
    if span.role is not None:
        title += f" → {span.wording or f'(any {span.role})'}"
    elif span.text == explanation.text.strip():
        title = ""  # The figure's title has it.
    panel.set(title=title, xlabel="share of the path", ylim=(-0.04, 1.04))
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    if len(lines) > LEGEND_INSIDE:
        legend_below(panel, lines, labels, columns=2, drop=0.22, columnspacing=1)
    else:
        panel.legend(lines, labels, frameon=False, fontsize=9)
