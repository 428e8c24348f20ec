"""Draws the latent space, the flow and the course of training, as matplotlib figures."""

from dice_hf.utils.extras import needs_extra

with needs_extra("plots"):
    from dice_hf.plots.flow import plot_flow
    from dice_hf.plots.latents import plot_energies, plot_latents
    from dice_hf.plots.sample import sample_latents
    from dice_hf.plots.training import plot_training, read_training_log

__all__ = [
    "plot_energies",
    "plot_flow",
    "plot_latents",
    "plot_training",
    "read_training_log",
    "sample_latents",
]
