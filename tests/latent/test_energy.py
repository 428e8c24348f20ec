import pytest
import torch

from dice_hf.latent.energy import Is, as_energy

A, B = Is("gender", "female"), Is("race", "black")


@pytest.fixture(params=range(3))
def beliefs(request):
    logits = 6 * torch.randn(2, 200, 3, generator=torch.Generator().manual_seed(request.param))
    gender, race = logits.double().log_softmax(-1)
    return {"gender": (["neutral", "female", "male"], gender), "race": (["neutral", "black", "white"], race)}


def test_operators_are_those_of_probabilities(beliefs):
    a, b = beliefs["gender"][1][:, 1].exp(), beliefs["race"][1][:, 1].exp()
    for energy, probability in [(A, a), (A & B, a * b), (A | B, a + b), (~A, 1 - a), (2 * A & B, a**2 * b)]:
        torch.testing.assert_close((-energy(beliefs)).exp(), probability)


def test_not_is_bounded_below_and_undoes_itself(beliefs):
    assert (-A(beliefs)).min() < -10, "the paper's NOT, for contrast"
    assert (~A)(beliefs).min() >= -1e-9
    assert torch.equal((~~(A & B))(beliefs), (A & B)(beliefs))
    assert torch.equal((~(A | B))(beliefs), (~A & ~B)(beliefs))


@pytest.mark.parametrize("energy", [A, ~A, 0.5 * (A | ~B) & Is("gender"), ~(2 * A & B), 2 * (0.5 * A)])
def test_text_form_round_trips(energy, beliefs):
    assert torch.equal(as_energy(str(energy))(beliefs), energy(beliefs))


def test_a_mapping_is_a_conjunction():
    assert as_energy({"gender": "female", "race": "black"}) == A & B


@pytest.mark.parametrize("text", ["", "female", "gender.female +", "__import__('os').getcwd()", "a.b * a.b"])
def test_unreadable_targets_are_refused(text):
    with pytest.raises(ValueError, match="attribute.class"):
        as_energy(text)


def test_mistakes_in_combining_are_refused():
    with pytest.raises(ValueError, match="positive"):
        -1 * A
    with pytest.raises(TypeError, match="&"):
        bool(A)


def test_a_target_never_adds_a_group_of_an_attribute_that_a_word_lacks():
    assert (A & 2 * B).within({"gender"}).parts == (A,)
    assert (A & Is("race") & ~B).within({"gender"}) == A & Is("race") & ~B
    assert (A | ~Is("race")).within({"religion"}) is None
