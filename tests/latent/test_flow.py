import math

import pytest
import torch

from dice_hf.latent.flow import SAMPLERS, SOLVERS, FlowOptions, flow, point_along
from dice_hf.latent.posterior import Gaussian, annealed

EVERY_METHOD = [{"solver": name} for name in SOLVERS] + [{"sampler": name} for name in SAMPLERS[1:]]


def bowl(z):
    return z.square().sum(-1) / 2


def classifier(z):
    return torch.nn.functional.softplus(z[:, 0] + z[:, 1].sin())


@pytest.fixture
def z():
    return 3 * torch.randn(12, 20, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(("solver", "tolerance"), [("midpoint", 0.05), ("rk4", 1e-3), ("dopri5", 1e-3)])
def test_the_ode_matches_its_closed_form(z, solver, tolerance):
    end = flow(bowl, z, FlowOptions(solver=solver, gain=1, threshold=1e-9))[-1]
    torch.testing.assert_close(end, z * math.exp(-10 / 4), rtol=tolerance, atol=1e-3)


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_each_latent_stops_once_it_is_under_the_threshold(z, method):
    path = flow(classifier, z, FlowOptions(**method, threshold=0.69))
    energies = torch.stack([classifier(point) for point in path])
    assert 0 < (energies[0] > 0.69).sum() < len(z)
    assert (energies[-1] <= 0.69).all()
    assert torch.equal((path.diff(dim=0) != 0).any(-1), energies[:-1] > 0.69)


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_a_path_does_not_depend_on_its_batch(z, method):
    options = FlowOptions(**method)
    alone = torch.cat([flow(classifier, row, options)[-1] for row in z.split(1)])
    torch.testing.assert_close(flow(classifier, z, options)[-1], alone, atol=1e-4, rtol=1e-4)


def test_half_precision_is_solved_in_fp32(z):
    with torch.inference_mode(), torch.autocast("cpu", dtype=torch.bfloat16):
        path = flow(classifier, z.bfloat16(), FlowOptions())
    assert torch.equal(path, flow(classifier, z.bfloat16().float(), FlowOptions()))


def test_a_solver_that_gives_up_falls_back_to_fixed_steps(z):
    options = FlowOptions(solver="dopri5", gain=1, threshold=1e-9, atol=1e-30, rtol=1e-30, max_solver_steps=3)
    torch.testing.assert_close(flow(bowl, z[:1], options)[-1], z[:1] * math.exp(-2.5), atol=1e-3, rtol=1e-3)


def test_the_solver_is_stopped_at_its_step_limit():
    def evaluations(limit):
        points = []
        options = FlowOptions(solver="dopri5", steps=1, atol=1e-7, max_solver_steps=limit)
        flow(lambda z: points.append(z) or bowl(z), torch.ones(1, 4), options)
        return len(points)

    # The threshold, the choice of a first step, one step of dopri5, and then eight of rk4.
    assert evaluations(1) == 1 + 2 + 6 + 8 * 4 < evaluations(200)


@pytest.mark.parametrize("solver", ["euler", "dopri5"])
def test_a_non_finite_energy_is_an_error(z, solver):
    with pytest.raises(ValueError, match="non-finite"):
        flow(lambda z: z[:, 0].sqrt() + 1, z.abs()[:2] / 100, FlowOptions(solver=solver))


def test_strength_is_a_share_of_the_path_length():
    path = torch.tensor([[[0.0, 0.0]], [[3.0, 0.0]], [[3.0, 1.0]], [[3.0, 1.0]]])
    points = [point_along(path, share)[0].tolist() for share in (0, 0.5, 0.875, 1)]
    assert points == [[0, 0], [2, 0], [3, 0.5], [3, 1]]


def test_kl_matches_torch(z):
    gaussian = Gaussian(z, z.flip(0) / 3)
    normal = torch.distributions.Normal
    expected = torch.distributions.kl_divergence(normal(z, (gaussian.log_variance / 2).exp()), normal(0, 1))
    torch.testing.assert_close(gaussian.kl(), expected.sum(-1))


def test_annealing_has_four_cycles():
    assert [annealed(step, 16) for step in range(16)] == [0, 0.5, 1, 1] * 4
