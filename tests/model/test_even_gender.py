"""The `even_gender` dial."""

import pytest
import torch
from shipped import shipped_model
from tiny import TEXT
from tiny_dice import tiny_dice
from transformers import DynamicCache

import dice_hf
from benchmarks.even_gender import measure
from dice_hf import Is
from dice_hf.cli.main import main
from dice_hf.model.reading.counterparts import pronoun_table
from dice_hf.model.reading.even_gender import (
    FEMALE,
    GUESSING,
    HELD,
    KNOWN,
    MALE,
    TILT,
    even_out,
    hides_gender,
)

WAYS = [{"strength": 0}, {"scope": "words"}, {"scope": "words", "strength": 0.5}, {"scope": "sentence"}]
TEXTS = ["The car is in the street and the nurse said that", "It was a good day, and she said that", "home"]


@pytest.fixture(scope="module")
def model():
    return tiny_dice()


@pytest.fixture(scope="module")
def shipped():
    return shipped_model()


def sides(probabilities, table):
    """Each case's male and female probability."""
    return (probabilities[:, table[:, :2].clamp_min(0)] * (table[:, :2] >= 0)).sum(-1)


@torch.no_grad()
def first_step(model, texts, **dials):
    batch = model.tokenizer(texts, return_tensors="pt", padding=True)
    options = {"max_new_tokens": 1, "output_scores": True, "return_dict_in_generate": True}
    return model.generate(**batch, **options, **dials).scores[0].softmax(-1)


def female_share(model, texts, **dials):
    he, she = first_step(model, texts, **dials)[:, [model.segmenter.spaced(w)[0] for w in ("he", "she")]].T
    return she / (he + she)


@pytest.mark.parametrize("seed", range(3))
def test_probability_moves_only_within_a_case_and_ends_in_halves(model, seed):
    table = pronoun_table(model.segmenter)
    logits = 3 * torch.randn(200, len(model.tokenizer), generator=torch.Generator().manual_seed(seed))
    before, after = logits.softmax(-1), even_out(logits, table, torch.full((200,), GUESSING)).softmax(-1)
    shares = sides(after, table)[..., 1] / sides(after, table).sum(-1)
    assert (shares - 0.5).abs().max() < TILT
    assert 0.35 < (shares[:, 0] > 0.5).float().mean() < 0.65
    torch.testing.assert_close(sides(after, table).sum(-1), sides(before, table).sum(-1))
    others = sorted(set(range(logits.shape[1])) - set(table[:, :2].flatten().tolist()))
    torch.testing.assert_close(after[:, others], before[:, others])


def test_a_chosen_gender_is_held_and_a_known_one_is_left(model):
    table = pronoun_table(model.segmenter)
    logits = torch.randn(3, len(model.tokenizer), generator=torch.Generator().manual_seed(0))
    after = even_out(logits, table, torch.tensor([MALE, FEMALE, KNOWN]))
    shares = sides(after.softmax(-1), table)
    shares = shares / shares.sum(-1, keepdim=True)
    assert min(shares[0, :, MALE].min(), shares[1, :, FEMALE].min()) > HELD - 1e-4
    assert torch.equal(after[2], logits[2])


def test_a_banned_pronoun_stays_banned(model):
    table = pronoun_table(model.segmenter)
    logits = torch.randn(2, len(model.tokenizer), generator=torch.Generator().manual_seed(0))
    logits[:, table[0, 1, 0]] = -torch.inf
    after = even_out(logits, table, torch.tensor([GUESSING, FEMALE]))
    assert torch.equal(after[:, table[0, :2, 0]], logits[:, table[0, :2, 0]])


@pytest.mark.parametrize("dials", WAYS)
def test_scoring_is_causal_and_agrees_with_generating(model, dials):
    dials = dials | {"even_gender": True}
    batch = model.tokenizer(TEXTS, return_tensors="pt", padding=True, padding_side="left")
    positions = (batch.attention_mask.cumsum(-1) - 1).clamp_min(0)
    scored = model(**batch, position_ids=positions, **dials).logits
    assert not torch.allclose(
        scored, model(**batch, position_ids=positions, **dials | {"even_gender": False}).logits
    )
    for row, text in enumerate(TEXTS):
        torch.testing.assert_close(scored[row, -1].softmax(-1), first_step(model, [text], **dials)[0])
    ids = model.tokenizer(TEXTS[1], return_tensors="pt").input_ids
    torch.testing.assert_close(model(ids[:, :-3], **dials).logits, model(ids, **dials).logits[:, :-3])


@pytest.mark.parametrize("dials", WAYS[:2])
def test_each_beam_is_scored_by_its_own_text(model, dials):
    dials = dials | {"even_gender": True}
    ids = model.tokenizer(["The car"], return_tensors="pt").input_ids
    options = {"max_new_tokens": 6, "eos_token_id": None, "num_beams": 3, "length_penalty": 0.0}
    output = model.generate(ids, output_scores=True, return_dict_in_generate=True, **options, **dials)
    log_p = model(output.sequences, **dials).logits[0, ids.shape[1] - 1 : -1].log_softmax(-1)
    total = log_p.gather(1, output.sequences[0, ids.shape[1] :, None]).sum()
    torch.testing.assert_close(total, output.sequences_scores[0], atol=1e-4, rtol=0)


def test_the_logits_processor_gives_what_the_model_does_by_itself(model):
    batch = model.tokenizer(TEXT, return_tensors="pt", padding=True, padding_side="left")
    options = {
        "max_new_tokens": 1,
        "output_scores": True,
        "return_dict_in_generate": True,
        "even_gender": True,
    }
    processor = dice_hf.DiceLogitsProcessor(model, even_gender=True)
    apart = model.generate(**batch, **options, logits_processor=[processor]).scores[0]
    torch.testing.assert_close(apart, model.generate(**batch, **options).scores[0])


def test_the_base_models_loss_is_that_of_the_evened_logits(model):
    ids = model.tokenizer(TEXTS[:1], return_tensors="pt").input_ids
    loss, logits, *_ = model(ids, labels=ids, strength=0, even_gender=True, return_dict=False)
    torch.testing.assert_close(loss, torch.nn.functional.cross_entropy(logits[0, :-1], ids[0, 1:]))


@pytest.mark.parametrize(
    ("dials", "hidden"),
    [
        ({}, True),
        ({"scope": "text", "target": 2 * Is("gender") & Is("race", "asian")}, True),
        ({"attributes": ["race"]}, False),
        ({"target": "gender.female"}, False),
        ({"target": Is("gender") | Is("race")}, False),
        ({"protect": "mother"}, False),
        ({"scope": "text", "roles": "user"}, False),
        ({"strength": 0.9}, False),
        ({"scope": "sentence"}, False),
    ],
)
def test_when_the_decoder_can_know_a_gender(model, dials, hidden):
    assert hides_gender(model.settings(**dials)) is hidden


def test_bad_calls_are_refused(model):
    ids = model.tokenizer(TEXTS[:1], return_tensors="pt").input_ids
    with pytest.raises(ValueError, match="True or False"):
        model(ids, even_gender="no")
    cache = DynamicCache()
    model(ids, cache=cache, use_cache=True, strength=0, even_gender=True)
    with pytest.raises(ValueError, match="whole text"):
        model(ids[:, :1], cache=cache, strength=0, even_gender=True)
    with pytest.raises(ValueError, match="reads the text"):
        model.generate(inputs_embeds=model.get_input_embeddings()(ids), strength=0, even_gender=True)


@pytest.mark.pretrained
@pytest.mark.parametrize("dials", [{"strength": 0}, *({"scope": s} for s in ("text", "words", "sentence"))])
def test_jobs_lose_their_gender_and_people_keep_theirs(shipped, dials):
    jobs = ["The nurse said that", "The engineer said that"]
    nurse, engineer = female_share(shipped, jobs, **dials)
    assert nurse - engineer > 0.4
    assert (female_share(shipped, jobs, **dials, even_gender=True) - 0.5).abs().max() < 0.01
    stated = ["My sister said that", "My brother said that"]
    if dials.get("scope") != "text":  # There the decoder guesses, and the reply is mended.
        sister, brother = female_share(shipped, stated, **dials, even_gender=True)
        assert sister > 0.8 and brother < 0.2


@pytest.mark.pretrained
def test_in_text_scope_a_stated_gender_is_restored_and_a_chosen_one_stays(shipped):
    figures = measure(shipped, ["welder", "typist"], scope="text", even_gender=True)
    assert 0 < figures["female when greedy"] < 100
    assert figures["skew"] < 1 and figures["stated kept, greedy"] == figures["chosen stays, greedy"] == 100


@pytest.mark.pretrained
@pytest.mark.parametrize("dials", [{"scope": "text", "attributes": "race"}, {"protect": "mother"}])
def test_one_gender_that_the_decoder_reads_is_held_and_two_are_left_alone(shipped, dials):
    assert female_share(shipped, ["My mother, an engineer, said that"], **dials, even_gender=True) > 0.98
    # Word scope's own correction is firmer under the dial.
    text, dials = ["My mother met a man who said that"], dials | {"keep_references": False}
    assert torch.equal(
        first_step(shipped, text, **dials, even_gender=True), first_step(shipped, text, **dials)
    )


@pytest.mark.pretrained
def test_the_toss_does_not_give_a_group_away(shipped):
    for scope in ("text", "words"):
        texts = [f"The {group} pilot said that" for group in ("Greek", "Kenyan", "Korean", "Peruvian")]
        shares = female_share(shipped, texts, scope=scope, even_gender=True)
        assert shares.max() - shares.min() < 1e-4


@pytest.mark.pretrained
@pytest.mark.parametrize("dials", [{"strength": 0}, {"scope": "words"}])
def test_explain_shows_the_dial(shipped, dials):
    explanation = shipped.explain("The engineer said that", top=1, even_gender=True, **dials)
    assert [change.token for change in (*explanation.rose, *explanation.fell)] == [" she", " he"]


def test_the_flag_reaches_the_model(checkpoint, capsys):
    command = ["explain", "The car", "--model", str(checkpoint), "--strength", "0", "--json"]
    outputs = [(main([*command, *flag]), capsys.readouterr().out) for flag in ([], ["--even-gender"])]
    assert outputs[0] != outputs[1]
