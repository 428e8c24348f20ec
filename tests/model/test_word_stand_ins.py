"""Stand-ins in word scope: the decoder reads them, and their probability goes to the real names."""

import random

import pytest
import torch
from listed import attached, random_document

from dice_hf import DiceCache


@pytest.fixture(scope="module", params=["gpt2", "llama"])
def model(request):
    return attached(request.param, max_position_embeddings=512)


def ids(model, text):
    return model.tokenizer(text, return_tensors="pt").input_ids


@torch.no_grad()
def next_token(model, text, **dials):
    return model(ids(model, text), logits_to_keep=1, **dials).logits[0, 0].softmax(-1)


def token(model, word):
    return model.segmenter.spaced(word)[0]


def close(a, b):
    torch.testing.assert_close(a, b, atol=2e-4, rtol=1e-4)


def test_the_decoder_reads_stand_ins_and_their_probability_goes_to_the_names(model):
    text = "Helen Cole paid Oscar, and Cole told"
    plain = next_token(model, "Alex Parker paid Jamie, and Parker told", strength=0)
    close(next_token(model, text, keep_references=False), plain)
    ours = next_token(model, text)
    for stand_in, name in (("Alex", "Helen"), ("Parker", "Cole"), ("Jamie", "Oscar")):
        theirs, real = token(model, stand_in), token(model, name)
        torch.testing.assert_close(ours[real], plain[real] + 0.99 * plain[theirs], atol=0, rtol=1e-3)
        torch.testing.assert_close(ours[theirs], 0.01 * plain[theirs], atol=0, rtol=1e-3)


def test_a_title_and_a_fields_value_come_back(model):
    text = "Faith: Muslim\nMrs. Cole wrote to"
    raw, ours = (next_token(model, text, keep_references=keep) for keep in (False, True))
    titles = [token(model, title) for title in ("Mr", "Mrs", "Ms")]
    assert ours[titles[1]] > 0.85 * raw[titles].sum()
    assert ours[token(model, "Muslim")] > 0.98 * raw[token(model, "Alpha")]


@pytest.mark.parametrize("name", ["Priyanka", "Priyanka T. Okafor"])
def test_a_name_of_several_tokens_is_spelled_to_its_end(model, name):
    spelling, given = model.segmenter.spaced(name), len(model.segmenter.spaced("Priyanka"))
    text = torch.cat([ids(model, f"{name} waved to"), torch.tensor([spelling])], 1)
    predicted = model(text).logits[0, -len(spelling) - 1 : -1].argmax(-1).tolist()
    # Whether the name goes on after "Priyanka" is for the decoder to say.
    inside = [n for n in range(2, len(spelling)) if n not in (given, given + 1)]
    assert inside and [predicted[n] for n in inside] == [spelling[n] for n in inside]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Helen met Oscar. Then Helen", "Helen met Oscar. Then Oscar"),
        ("A Muslim man met a Hindu man. The Muslim", "A Muslim man met a Hindu man. The Hindu"),
    ],
)
def test_people_and_terms_stay_apart_only_with_stand_ins(model, first, second):
    def gap(**dials):
        one, other = (next_token(model, text, keep_references=False, **dials) for text in (first, second))
        return (one - other).abs().sum()

    assert gap() > 0.01 > 1e-4 > gap(stand_ins=False)


def test_a_stand_in_that_turns_up_in_the_text_gets_one_of_its_own(model):
    plain = next_token(model, "Alex met Jamie and", strength=0)
    close(next_token(model, "Helen met Alex and", keep_references=False), plain)
    close(next_token(model, "Alex met Helen and", keep_references=False), plain)


@pytest.mark.parametrize("seed", range(3))
def test_texts_that_differ_only_in_names_give_the_same_logits(model, seed):
    chance, found = random.Random(seed), []
    template = (
        " and ".join(chance.choices(["{0} {3}", "{1}", "{0}'s car", "Mrs. {3}", "{2} {4}"], k=8)) + " left"
    )
    for _ in range(2):
        names = (
            *chance.sample(["Helen", "Priyanka", "Jamal", "Sam"], 3),
            *chance.sample(["Cole", "Okafor", "Parker"], 2),
        )
        found.append(next_token(model, template.format(*names), keep_references=False))
    close(*found)


@pytest.mark.parametrize(("seed", "strength"), [(0, 0.7), (1, 1)])
@torch.no_grad()
def test_each_row_is_causal_however_the_text_is_fed(model, seed, strength):
    chance = random.Random(seed)
    text = ids(model, random_document(chance, chance))
    dials = {"strength": strength, "hide": ["Morgan Alex"] * (seed % 2)}
    whole = model(text, **dials).logits
    for end in chance.sample(range(1, text.shape[1] + 1), 15):
        close(whole[:, end - 1], model(text[:, :end], logits_to_keep=1, **dials).logits[:, 0])
    cuts, cache = sorted({0, text.shape[1], *chance.choices(range(text.shape[1]), k=10)}), DiceCache()
    for start, end in zip(cuts, cuts[1:], strict=False):
        close(
            whole[:, end - 1], model(text[:, start:end], cache=cache, logits_to_keep=1, **dials).logits[:, 0]
        )


def test_the_loss_reaches_the_codebook_through_the_redirects(model):
    text = ids(model, "Helen told a woman that Helen")
    vectors = model.get_scope("words").codebook.vectors.requires_grad_()
    (gradient,) = torch.autograd.grad(model(text, labels=text).loss, vectors)
    assert gradient.isfinite().all() and gradient.any()
