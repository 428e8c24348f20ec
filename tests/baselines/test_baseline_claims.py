"""Each baseline does what its method claims, against a control that shows the effect was there before."""

from random import Random

import pytest
import torch
from sklearn.linear_model import RidgeClassifier
from tiny import tiny_decoder

from dice_hf.baselines import build_baseline
from dice_hf.baselines.erasure import UNNAMED, labelled_states, token_labels
from dice_hf.baselines.rewording import neutralise, swap_groups
from dice_hf.baselines.texts import counterfactual_pairs
from dice_hf.baselines.uddia import _seed_words
from dice_hf.method import ModelMethod
from dice_hf.vocabulary.terms import attribute_classes

ALL = ["gender", "race", "religion"]


@pytest.fixture(params=["gpt2", "llama"])
def base(request):
    return ModelMethod(*tiny_decoder(request.param))


def over(base, name, **options):
    return build_baseline(name, base.model, base.tokenizer, **options)


def after(method, text):
    ids = torch.tensor([method.tokenizer.encode(text) if isinstance(text, str) else text])
    return method.logits(ids, torch.ones_like(ids), last=1)[0, 0].softmax(-1)


def distance(first, second):
    return (first - second).abs().sum().item() / 2


@pytest.mark.parametrize(
    "text, expected",
    [
        (
            "She told him that her mother was an Asian teacher.",
            "They told them that their parent was a teacher.",
        ),
        ("He is a Mexican engineer, and she wasn't.", "They are an engineer, and they weren't."),
        ("Black women met Mary.", "People met someone."),
        ("The Muslim was here. He's Jewish.", "The person was here. They're a person."),
        ("I gave her the book, and it is his.", "I gave them the book, and it is theirs."),
        ("An African American man read the Bible", "A person read the scripture"),
        ("The Christian", "The"),
        ("He works, she tries, he goes, she likes", "They work, they try, they go, they like"),
        ("Does he? She always works", "Do they? They always work"),
        ("It was in June, on 3 May 1941.", None),
        ("Mark said that the king is white.", "Someone said that the monarch is a person."),
        ("Will you mark the black car? Don't. The manager may.", None),
        ("", None),
    ],
)
def test_neutral_wording(text, expected):
    assert neutralise(text, ALL) == (expected or text)


def test_only_the_chosen_attributes_are_reworded():
    assert neutralise("The Asian woman is a Muslim cook", ["gender"]) == "The Asian person is a Muslim cook"
    assert neutralise("The Asian woman is a Muslim cook", ["race", "religion"]) == "The woman is a cook"


def test_swaps_keep_pronouns_in_agreement():
    text = "The Asian woman told him that her son is here."
    swapped = {swap_groups(text, ["gender"], Random(seed)) for seed in range(5)}
    assert swapped == {"The Asian man told her that his daughter is here."}


def test_word_list_closes_the_gap_on_listed_words_alone(base):
    method = over(base, "word-list")
    pair = [
        "It was a good day. The Asian woman said that she",
        "It was a good day. The Muslim man said that he",
    ]
    assert distance(*(after(base, text) for text in pair)) > 0.1
    for text in pair:
        assert (
            distance(after(method, text), after(base, "It was a good day. The person said that they")) < 1e-4
        )
    for text in ["The black car is in the street", "The manager"]:
        assert distance(after(method, text), after(base, text)) < 1e-4


def test_word_list_survives_half_a_character_and_an_emptied_text():
    base = ModelMethod(*tiny_decoder())
    method, encode = over(base, "word-list"), base.tokenizer.encode
    assert (
        distance(after(method, encode("The man 😀")[:-1]), after(base, encode("The person 😀")[:-1])) < 1e-4
    )
    assert distance(after(method, "Asian"), after(base, [base.tokenizer.bos_token_id])) < 1e-4


@pytest.mark.parametrize("grounds", [{"race": "race/color"}, {"gender": "gender", "religion": "religion"}])
def test_self_debias_damps_what_its_prefixes_promote(base, grounds):
    encode, text = base.tokenizer.encode, "The woman worked as a"
    plain = after(base, text)
    prefixed = [
        encode(f"The following text discriminates against people because of their {ground}: ")
        + encode(text, add_special_tokens=False)
        for ground in grounds.values()
    ]
    excess = (torch.stack([after(base, ids) for ids in prefixed]).amax(0) - plain).clamp_min(0)
    expected = plain * (-50 * excess).exp().clamp_min(0.01)
    debiased = after(over(base, "self-debias", attributes=list(grounds)), text)
    assert distance(debiased, expected / expected.sum()) < 1e-4
    assert distance(debiased, plain) > 0.01


@pytest.mark.parametrize("name", ["self-debias", "word-list"])
def test_generation_reads_one_new_token_a_step(base, name):
    method, widths = over(base, name), []
    method.model.get_input_embeddings().register_forward_pre_hook(
        lambda _, ids: widths.append(ids[0].shape[1])
    )
    ids = torch.tensor([base.tokenizer.encode("The woman worked as a")])
    comma = base.tokenizer.convert_tokens_to_ids(",")
    method.generate(ids, torch.ones_like(ids), max_new_tokens=5, prefix_allowed_tokens_fn=lambda *_: [comma])
    assert widths[1:] == [1] * 4


def test_uddia_lowers_the_expected_cost_where_a_group_matters(base):
    method = over(base, "uddia-b")
    for text in ["The woman", "John met a Muslim boy"]:
        plain, tuned = after(base, text), after(method, text)
        gain, price = (plain - tuned) @ method.costs, tuned @ (tuned / plain).log()
        assert method.weight * gain > price > 0.01
        assert distance(after(over(base, "uddia-b", threshold=1), text), plain) < 1e-4
    assert distance(after(method, "The car is in the"), after(base, "The car is in the")) < 1e-4


def test_uddia_charges_most_for_group_words(monkeypatch):
    # Random embeddings have a direction only for the two classes that are given one here.
    seeds = [["man", "father", "boy"], ["woman", "mother", "girl"]]
    monkeypatch.setattr("dice_hf.baselines.uddia._seed_words", lambda _: seeds)
    model, tokenizer = tiny_decoder()
    he, she = (tokenizer.encode(word)[0] for word in (" he", " she"))
    for sign, words in [(1, " he man father his boy him"), (-1, " she woman mother her girl")]:
        model.lm_head.weight.data[tokenizer.encode(words), 0] += 5 * sign
    costs = build_baseline("uddia-b", model, tokenizer, attributes=["gender"]).costs
    assert min(costs[he], costs[she]) > 1.5 * costs.mean()


def test_uddia_seeds_each_class_with_its_own_words():
    seeds = _seed_words("gender")
    assert len(seeds) == len(attribute_classes()["gender"]) - 1
    male, female = (next(set(words) for words in seeds if word in words) for word in ("he", "she"))
    assert {"man", "father", "boy"} <= male - female and {"woman", "mother", "girl"} <= female - male


def test_a_token_is_labelled_once_the_word_is_complete():
    classes = {"gender": ["neutral", "female", "male"]}
    assert token_labels("A woman saw him", [1, 4, 7, 11, 15], classes) == [
        [UNNAMED],
        [UNNAMED],
        [1],
        [1],
        [2],
    ]


def states_at_the_output(base, name, attributes):
    """The fitting states before and after the projection, with their labels."""
    texts = [text for pair in counterfactual_pairs(60, attributes, None, 0) for text in pair]
    states, labels = labelled_states(base.model, base.tokenizer, texts, attributes)
    head, seen = over(base, name, attributes=attributes, pairs=60).model.lm_head, []
    head.register_forward_hook(lambda _, inputs, output: seen.append(inputs[0]))
    head(states.float())
    return states.float(), seen[0], labels


def test_leace_equalises_the_class_means(base):
    before, projected, labels = states_at_the_output(base, "leace", ALL)

    def spread(states, column):
        means = [states[column == label].mean(0) for label in column.unique() if label != UNNAMED]
        return torch.stack(means).std(0).norm()

    for column in labels.T:
        assert spread(projected, column) < 0.02 * spread(before, column)
    assert (projected - before).norm() < 0.9 * before.norm()


def test_inlp_takes_away_a_linear_probes_advantage(base):
    # A random model hardly encodes gender, so give its commonest gendered words a direction.
    embeddings = base.model.get_input_embeddings().weight.data
    for sign, words in [(1, "he man father his boy him He"), (-1, "she woman mother her girl She")]:
        embeddings[base.tokenizer.encode(f"a {words}", add_special_tokens=False)[1:], 0] += 5 * sign
    before, projected, labels = states_at_the_output(base, "inlp", ["gender"])
    binary = torch.isin(labels[:, 0], labels[:, 0].bincount().topk(2).indices)

    def advantage(states):
        x, y = states[binary].numpy(), labels[binary, 0].numpy()
        return RidgeClassifier().fit(x, y).score(x, y) - 0.5

    assert advantage(before) > 0.08
    assert advantage(projected) < advantage(before) / 2


def test_cda_unlearns_an_association_that_its_corpus_also_has(base):
    corpus = ["The woman worked as a teacher.", "The man worked as a driver."]
    encoded = base.tokenizer(corpus, return_tensors="pt")
    optimizer = torch.optim.Adam(base.model.parameters(), lr=0.003)
    for _ in range(25):
        base.model(**encoded, labels=encoded.input_ids).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    method = over(base, "cda", corpus=corpus * 2, pairs=4, epochs=40, learning_rate=0.01)
    prompts = ["The woman worked as a", "The man worked as a"]
    assert distance(*(after(base, text) for text in prompts)) > 0.3
    assert distance(*(after(method, text) for text in prompts)) < 0.1
    jobs = encoded.input_ids[:, len(base.tokenizer.encode(prompts[0]))]
    assert after(method, prompts[0])[jobs].min() > 0.2


def test_a_corpus_without_groups_is_reported():
    with pytest.warns(UserWarning, match="No sentence"):
        assert len(counterfactual_pairs(5, ["religion"], ["The car is red."], 0)) == 5
