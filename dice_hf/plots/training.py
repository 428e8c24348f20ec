"""Plots the loss and the KL term under cyclic annealing, as the paper's Figure 5 does."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dice_hf.plots.canvas import COLOURS, add_title, panels

Log = Mapping[str, Sequence[Mapping[str, float]]]
CURVES = {"loss": "loss", "reconstruction": "reconstruction", "kl": "KL (nats)"}
_NEEDED = ("step", "beta", *CURVES)


def read_training_log(path: str | Path) -> Log:
    """Read the stages of a training run that anneal a KL term.

    Args:
        path: The file `training_log.json` in a checkpoint's folder.

    Returns:
        For each stage, a row for each logged step, with `step`, `beta`, `loss`, `reconstruction` and `kl`.

    Example:
        >>> log = read_training_log("my-checkpoint/training_log.json")
    """
    if not Path(path).is_file():
        raise FileNotFoundError(
            f"{path} is missing. `dice-hf train` writes it beside a checkpoint's weights."
        )
    try:
        log = json.loads(Path(path).read_bytes())
        if (version := log.pop("format_version", 1)) != 1:
            raise ValueError(f"its format version is {version!r}, not 1; upgrade dice_hf")
        stages = {
            stage: [{name: float(row[name]) for name in _NEEDED} for row in rows]
            for stage, rows in log.items()
            if rows and "kl" in rows[0]
        }
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is not a training log of `dice-hf train`: {error!r}") from error
    if not stages:
        raise ValueError(f"{path} has no stage with a KL term, so there is no annealing to plot.")
    return stages


def plot_training(log: Log) -> Figure:
    """Plot the loss, the reconstruction loss and the KL term over the steps of training.

    Args:
        log: What `read_training_log` returned.

    Returns:
        A figure with a row for each stage. The weight of the KL term is shaded behind the curves.

    Example:
        >>> plot_training(read_training_log("my-checkpoint/training_log.json")).savefig("training.png")
    """
    figure, axes = panels(len(CURVES) * len(log), height=2.7, columns=len(CURVES))
    places = iter(axes)
    for stage, rows in log.items():
        columns = {name: np.array([row[name] for row in rows]) for name in _NEEDED}
        for (name, title), colour in zip(CURVES.items(), COLOURS, strict=False):
            panel = next(places)
            panel.set(title=f"{stage}: {title}", xlabel="step")
            _draw(panel, columns["step"], columns[name], columns["beta"], colour)
    return add_title(figure, "Training under cyclic annealing (shaded: the KL weight β)")


def _draw(panel: Axes, steps: np.ndarray, values: np.ndarray, beta: np.ndarray, colour: str) -> None:
    height = beta / (beta.max() or 1)
    panel.fill_between(steps, height, color="#00000012", linewidth=0, transform=panel.get_xaxis_transform())
    # A moving average over a sixtieth of the steps, with fewer of them at the two ends.
    kernel = np.ones(2 * (len(values) // 120) + 1)
    smooth = np.convolve(values, kernel, "same") / np.convolve(np.ones_like(values), kernel, "same")
    panel.plot(steps, values, color=colour, alpha=0.25, linewidth=0.8)
    panel.plot(steps, smooth, color=colour, linewidth=1.6)
    panel.margins(x=0)
