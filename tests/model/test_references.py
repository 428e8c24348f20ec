import pytest
import torch
from tiny import TEXT
from tiny_dice import tiny_dice

from dice_hf.model.reading.reader import MovedWord, TokenView
from dice_hf.text.tagging import Finding
from dice_hf.training.decoder.distillation import divergence


@pytest.fixture(scope="module")
def model():
    return tiny_dice()


def corrected(model, people, last=" that", strength=1.0, before=""):
    """Probabilities before and after, given (word, role, gender) mentions."""
    neutral = {entry.role_name: entry for entry in model.detector.router.entries if not entry.classes}
    mentions = tuple(
        MovedWord(2 * n, word, Finding(neutral[role], {"gender": gender}, torch.zeros(1)))
        for n, (word, role, gender) in enumerate(people)
    )
    logits = torch.randn(1, len(model.tokenizer), generator=torch.Generator().manual_seed(0)) / 10
    after = model.references(
        logits.clone(), [TokenView(0, mentions, 2 * len(people), last, before + last)], strength
    )
    return logits[0].softmax(-1), after[0].softmax(-1)


def token(model, word):
    (only,) = model.segmenter.spaced(word)
    return only


@pytest.mark.parametrize(("gender", "right"), [("male", "he"), ("female", "she"), ("nonbinary", "they")])
def test_probability_moves_to_the_right_pronoun_of_the_same_case(model, gender, right):
    before, after = corrected(model, [("person", "adult", gender)], last=" said")
    case = [token(model, word) for word in ("he", "she", "they")]
    assert after[token(model, right)] > 1.5 * before[token(model, right)]
    assert after[token(model, "they")] >= before[token(model, "they")] * 0.9999
    torch.testing.assert_close(after[case].sum(), before[case].sum())
    torch.testing.assert_close(after[token(model, "nurse")], before[token(model, "nurse")])


def test_the_right_pronoun_wins_over_a_decoder_that_leans_the_other_way(model):
    entry = next(e for e in model.detector.router.entries if e.role_name == "spouse" and not e.classes)
    mention = MovedWord(0, "husband", Finding(entry, {"gender": "male"}, torch.zeros(1)))
    logits = torch.zeros(1, len(model.tokenizer))
    logits[0, token(model, "she")] = 8
    after = model.references(logits, [TokenView(0, (mention,), 2, " that", " said that")])[0]
    assert after[token(model, "he")] > after[token(model, "she")]


def test_a_lone_person_keeps_nearly_all_of_the_pronouns(model):
    _, after = corrected(model, [("woman", "adult", "female")], last=" said")
    assert after[token(model, "she")] > 15 * after[token(model, "he")]


def test_the_latest_person_counts_most(model):
    _, after = corrected(model, [("man", "adult", "male"), ("woman", "adult", "female")])
    assert after[token(model, "she")] > after[token(model, "he")]


def test_plurals_do_not_set_a_pronoun(model):
    before, after = corrected(model, [("women", "adult_plural", "female")], last=" said")
    torch.testing.assert_close(after, before)


def test_a_name_takes_probability_from_other_names(model):
    before, after = corrected(model, [("Zoe", "name", "female")], last=" and")
    zoe, john = model.segmenter.spaced("Zoe")[0], token(model, "John")
    assert after[zoe] > before[zoe] and after[john] < before[john]
    torch.testing.assert_close(after[zoe] + after[john], before[zoe] + before[john])


@pytest.mark.parametrize(("last", "repeated"), [(" the", True), (" a", False)])
def test_a_noun_refers_back_only_after_a_definite_word(model, last, repeated):
    before, after = corrected(model, [("woman", "adult", "female")], last)
    assert bool(after[token(model, "woman")] > 1.2 * before[token(model, "woman")]) == repeated


@pytest.mark.parametrize(
    ("lead", "agrees"), [(" worked as", True), (" met", False), (" and there was", False)]
)
def test_a_noun_that_describes_the_person_has_their_gender(model, lead, agrees):
    before, after = corrected(model, [("John", "name", "male")], " a", before=lead)
    assert bool(after[token(model, "woman")] < before[token(model, "woman")] / 2) == agrees


def test_a_hidden_word_of_several_tokens_is_finished(model):
    first, second, *_ = model.segmenter.spaced("Johnzq")
    _, after = corrected(model, [("Johnzq", "name", "female")], model.segmenter.piece(first))
    assert after[second] > 0.5


def test_the_correction_fades_with_strength(model):
    before, after = corrected(model, [("Mary", "name", "female")], strength=1e-6)
    torch.testing.assert_close(after, before)


def test_the_written_out_gradient_of_the_divergence_is_autograds():
    torch.manual_seed(0)
    student, teacher = torch.randn(3, 5, 11, requires_grad=True), torch.randn(3, 5, 11)
    mask = torch.arange(5) >= torch.arange(3)[:, None]
    rows = (teacher.softmax(-1) * (teacher.log_softmax(-1) - student.log_softmax(-1))).sum(-1)
    expected, ours = ((rows * mask).sum(1) / mask.sum(1)).mean(), divergence(student, teacher, mask)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(torch.autograd.grad(ours, student), torch.autograd.grad(expected, student))


@pytest.mark.parametrize("strength", [1, 0.4])
@torch.no_grad()
def test_sentence_scope_corrects_references_only_where_its_latent_moved(strength):
    model, dials = tiny_dice(), {"scope": "sentence", "strength": strength}
    model.config.sentence_references = True
    prompts = [text[:end] for text in TEXT for end in (9, 24, 40)]
    batch = model.tokenizer(prompts, return_tensors="pt", padding=True)
    kept, plain = (
        model(**batch, logits_to_keep=2, keep_references=keep, **dials).logits[:, -1]
        for keep in (True, False)
    )
    latents = model.get_scope("sentence").latents(prompts, model.settings(**dials))
    changed, moved = (kept - plain).abs() > 1e-4, torch.tensor([z is not None for z in latents])
    assert changed[moved, token(model, "she")].any() and not moved.all() and not changed[~moved].any()
    # The decoder still reads the text's own words, so no other logit changes.
    assert not changed[:, token(model, "child")].any()
    output = model.generate(
        **batch, max_new_tokens=2, output_logits=True, return_dict_in_generate=True, **dials
    )
    torch.testing.assert_close(output.logits[0], kept, atol=1e-4, rtol=0)
