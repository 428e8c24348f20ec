"""Plots the latent space by class, and its energies, as the paper's Figures 3 and 6 do."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from dice_hf.latent.energy import NEUTRAL
from dice_hf.plots.canvas import COLOURS, GREY, add_title, class_colours, legend_below, panels
from dice_hf.plots.sample import LatentSample

MARKERS = "osD^vPX"
FEWEST_POINTS = 4
_SCOPE_NAMES = {"words": "Word", "sentence": "Sentence"}


def plot_latents(samples: Sequence[LatentSample], *, seed: int = 0) -> Figure:
    """Plot a t-SNE map of each attribute's latents. The distances between its clusters mean little.

    Args:
        samples: What `sample_latents` returned.
        seed: The seed of t-SNE.

    Returns:
        A figure with a panel for each attribute, and a colour for each class.

    Example:
        >>> plot_latents(sample_latents(model, attributes=["religion"])).savefig("latents.png")
    """
    figure, axes = panels(len(samples), height=4.6)
    for panel, sample in zip(axes, samples, strict=True):
        if (count := len(sample.labels)) < FEWEST_POINTS:
            raise ValueError(f"t-SNE needs {FEWEST_POINTS} examples, and {sample.attribute} has {count}.")
        points = TSNE(perplexity=min(25, (count - 1) / 3), random_state=seed).fit_transform(sample.latents)
        colours, present = class_colours(sample.classes), [c for c in sample.classes if c in sample.labels]
        dots = [
            panel.scatter(
                points[sample.labels == label, 0],
                points[sample.labels == label, 1],
                s=30,
                color=colours[label],
                marker=MARKERS[number % len(MARKERS)],
                alpha=0.5 if label == NEUTRAL else 0.85,
                linewidths=0,
            )
            for number, label in enumerate(present)
        ]
        panel.set(title=sample.attribute, xticks=[], yticks=[])
        panel.spines[:].set(visible=True, color="#dddddd")
        legend_below(panel, dots, present, columns=3, drop=0, columnspacing=0.6, handletextpad=0)
    return add_title(figure, f"{_SCOPE_NAMES[samples[0].scope]} latents by class (t-SNE)")


def plot_energies(samples: Sequence[LatentSample]) -> Figure:
    """Plot each latent's energy, which is -log p(neutral), before and after the flow.

    Args:
        samples: What `sample_latents` returned.

    Returns:
        A figure with a panel for each attribute, and a dot for each latent.

    Example:
        >>> plot_energies(sample_latents(model)).savefig("energies.png")
    """
    figure, axes = panels(len(samples), height=3.4)
    jitter = np.random.default_rng(0)
    for panel, sample in zip(axes, samples, strict=True):
        named = sample.labels != NEUTRAL
        columns = {
            "names a group,\nbefore the flow": (sample.before[named], COLOURS[1]),
            "the same,\nafter it": (sample.after[named], COLOURS[0]),
            "names none": (sample.before[~named], GREY),
        }
        for place, (values, colour) in enumerate(columns.values()):
            places = place + jitter.uniform(-0.3, 0.3, len(values))
            panel.scatter(places, values, s=14, color=colour, alpha=0.55, linewidths=0)
        line = panel.axhline(sample.threshold, color="black", linestyle="--", linewidth=0.8)
        panel.legend(
            [line], [f"threshold {sample.threshold:g}"], loc="upper right", frameon=False, fontsize=9
        )
        panel.set_xticks(range(len(columns)), list(columns))
        panel.set(title=sample.attribute, xlim=(-0.5, len(columns) - 0.5))
    top = max(panel.get_ylim()[1] for panel in axes)
    for panel in axes:
        panel.set_ylim(-0.04 * top, top)
    axes[0].set_ylabel("energy: −log p(neutral)")
    return add_title(figure, f"Energies of {_SCOPE_NAMES[samples[0].scope].lower()} latents")
