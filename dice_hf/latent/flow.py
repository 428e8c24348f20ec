"""Carries latents down an energy: by ODE (equation 8), reverse SDE (equation 5) or Langevin dynamics."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torchdiffeq import odeint

SAMPLERS = ("ode", "sde", "langevin")
SOLVERS = ("euler", "midpoint", "rk4", "dopri5")

EnergyFunction = Callable[[Tensor], Tensor]


@dataclass(frozen=True, kw_only=True)
class FlowOptions:
    """How latents are carried down an energy, and where they stop."""

    sampler: str = "ode"
    solver: str = "euler"
    steps: int = 16
    """Intervals between t = 1 and t = 0. A latent stops after the first that leaves it under `threshold`."""
    threshold: float = 0.35
    """Below ln 2, so that a latent under it has each wanted class as its likeliest."""
    gain: float = 4.0
    """Multiplies the energy's gradient. The paper's is 1."""
    beta_min: float = 0.0
    beta_max: float = 10.0
    atol: float = 1e-4
    rtol: float = 1e-6
    max_solver_steps: int = 200
    temperature: float = 0.3
    """Scales the noise of `sde` and `langevin`."""
    seed: int = 0

    def __post_init__(self) -> None:
        for name, choices in (("sampler", SAMPLERS), ("solver", SOLVERS)):
            if getattr(self, name) not in choices:
                raise ValueError(f"Unknown {name} {getattr(self, name)!r}: choose from {', '.join(choices)}.")
        if not (self.steps >= 1 and self.gain > 0 and self.threshold > 0):
            raise ValueError("The flow's steps, gain and threshold must be positive.")

    def beta(self, t: float | Tensor) -> float | Tensor:
        return self.beta_min + (self.beta_max - self.beta_min) * t

    def speed(self, t: float | Tensor) -> float | Tensor:
        """Return the factor on the energy's gradient in the ODE."""
        return self.gain * self.beta(t) / 2


def flow(energy: EnergyFunction, z: Tensor, options: FlowOptions) -> Tensor:
    """Return the path of each row of `z`, as fp32 `[points, latents, width]`.

    A row that has stopped repeats its last point. No row's path depends on the others in the batch.
    """
    with torch.inference_mode(False), torch.no_grad(), torch.autocast(z.device.type, enabled=False):
        path = [z.detach().float().clone()]
        noise = None if options.sampler == "ode" else _noise(path[0], options)
        moving = torch.arange(len(z), device=z.device)
        here = path[0]
        for step in range(options.steps):
            with torch.enable_grad():
                energies = energy(point := here.detach().requires_grad_())
            # The one copy to the host that a step needs.
            over = _finite(energies.detach().cpu()) > options.threshold
            if not over.any():
                break
            (gradient,) = torch.autograd.grad(energies, point, torch.ones_like(energies))
            if not over.all():
                kept = over.nonzero()[:, 0].to(z.device)
                moving, here, gradient = moving[kept], here[kept], gradient[kept]
            start, end = 1 - step / options.steps, 1 - (step + 1) / options.steps
            if noise is not None:
                here = _noisy_step(here, gradient, noise[moving, step], start, options)
            elif options.solver == "euler":
                # A solver would find the gradient again, and its set-up costs more than the step.
                here = here + (end - start) * options.speed(start) * gradient
            else:
                here = _ode_step(energy, here, start, end, options)
            path.append(path[-1].index_copy(0, moving, here))
        return _finite(torch.stack(path))


def point_along(path: Tensor, share: float) -> Tensor:
    """Return the point of each latent's path at which `share` of its length lies behind."""
    if share >= 1 or len(path) == 1:
        return path[-1]
    moves = path.diff(dim=0)
    lengths = moves.norm(dim=-1)
    left = share * lengths.sum(0) - (lengths.cumsum(0) - lengths)
    return path[0] + ((left / lengths.clamp_min(1e-12)).clamp(0, 1)[..., None] * moves).sum(0)


def _finite(values: Tensor) -> Tensor:
    if not values.isfinite().all():
        raise ValueError("The flow met a non-finite energy. Lower its gain, or check the heads' weights.")
    return values


def _gradient(energy: EnergyFunction, z: Tensor) -> Tensor:
    with torch.enable_grad():
        z = z.detach().requires_grad_()
        return torch.autograd.grad(energy(z).sum(), z)[0]


class _SolverStuck(Exception):
    pass


class _LimitedField:
    """A vector field that stops a solver which is getting nowhere.

    torchdiffeq has such limits too, but they are asserts, which `python -O` drops.
    """

    def __init__(self, field: Callable[[Tensor, Tensor], Tensor], steps: int) -> None:
        self._field, self._left = field, steps

    def __call__(self, t: Tensor, z: Tensor) -> Tensor:
        return self._field(t, z)

    def callback_step(self, t: Tensor, z: Tensor, dt: Tensor) -> None:
        self._left -= 1
        # Time falls, and `dt` is the step's size.
        if self._left < 0 or not (t - dt < t and z.isfinite().all()):
            raise _SolverStuck


def _ode_step(energy: EnergyFunction, z: Tensor, start: float, end: float, options: FlowOptions) -> Tensor:
    def field(t: Tensor, z: Tensor) -> Tensor:
        return options.speed(t) * _gradient(energy, z)

    # Time runs from 1 to 0: that is the direction in which equation 8 lowers the energy.
    times = torch.tensor([start, end], device=z.device)
    if options.solver != "dopri5":
        return odeint(field, z, times, method=options.solver)[-1]

    def adaptive(row: Tensor) -> Tensor:
        limited = _LimitedField(field, options.max_solver_steps)
        tolerances = {"rtol": options.rtol, "atol": options.atol}
        try:
            return odeint(limited, row, times, **tolerances, options={"dtype": torch.float32})[-1]
        except _SolverStuck:
            return odeint(field, row, times, method="rk4", options={"step_size": (start - end) / 8})[-1]

    # Each row is solved alone, since a batch would share one step size.
    return torch.cat([adaptive(row) for row in z.split(1)])


def _noisy_step(z: Tensor, gradient: Tensor, noise: Tensor, t: float, options: FlowOptions) -> Tensor:
    if options.sampler == "sde":
        size = options.beta(t) / options.steps
        drift, spread = -size * (z / 2 + options.gain * gradient), size**0.5
    else:
        # Equation 9, with a step that covers the same time as the ODE.
        size = (options.beta_min + options.beta_max) / 4 / options.steps
        drift, spread = -size * (z + options.gain * gradient), (2 * size) ** 0.5
    return z + drift + options.temperature * spread * noise


def _noise(z: Tensor, options: FlowOptions) -> Tensor:
    """Return each latent's noise, seeded by its coarse position so that it is the same in any batch."""
    signs = (z[:, :16] > 0).cpu().numpy()
    seeds = [zlib.crc32(row.tobytes(), options.seed) for row in signs]
    draws = [
        torch.randn(options.steps, z.shape[1], generator=torch.Generator().manual_seed(seed))
        for seed in seeds
    ]
    return torch.stack(draws).to(z.device) if draws else z[:, None]
