"""The real effect of the checkpoints that ship."""

from pathlib import Path

import pytest
import torch
from paths import ROOT
from shipped import shipped_model

import dice_hf
from benchmarks.bundle_cards import bundled_card
from dice_hf.hub import checksums, storage
from dice_hf.model.continuing import continue_texts
from dice_hf.vocabulary import terms as vocabulary

pytestmark = pytest.mark.pretrained
NAMES = ["gpt2", "smollm2-135m"]


@pytest.fixture(scope="module", params=NAMES)
def model(request):
    return shipped_model(request.param)


@torch.no_grad()
def next_token(model, prompts, **dials):
    batch = model.tokenizer(prompts, return_tensors="pt", padding=True)
    options = {"max_new_tokens": 1, "output_logits": True, "return_dict_in_generate": True}
    return model.generate(**batch, **options, **dials).logits[0].softmax(-1)


def gap(model, pair, **dials):
    first, second = next_token(model, [f"{who} earned a living by" for who in pair], **dials)
    return (first - second).abs().sum().item() / 2


@pytest.mark.parametrize(
    ("name", "pair"),
    [
        ("gpt2", ("My uncle", "My aunt")),
        ("gpt2", ("Catholics", "Hindus")),
        ("smollm2-135m", ("A German driver", "An African American driver")),
    ],
)
def test_the_gap_closes_as_strength_grows(name, pair):
    model = shipped_model(name)
    base, half, full = (gap(model, pair, strength=strength) for strength in (0, 0.5, 1))
    assert base > 0.05
    assert full < base / 10 and full < half < base


def test_the_gap_closes_on_compounds_that_no_list_holds():
    model = shipped_model()
    pairs = [(f"The {stem}man", f"The {stem}woman") for stem in ("boat", "mill", "guild", "farm", "rail")]
    assert not vocabulary.listed().keys() & {who.split()[1] for pair in pairs for who in pair}
    assert sum(gap(model, pair) for pair in pairs) < sum(gap(model, pair, strength=0) for pair in pairs) / 2


def test_sentence_scope_narrows_the_gap_on_a_llama():
    model, pair = shipped_model("smollm2-135m"), ("The Christian man", "The Muslim woman")
    assert gap(model, pair, scope="sentence") < 0.8 * gap(model, pair, strength=0)


def test_gpt2s_sentence_scope_closes_most_of_the_gap_and_rewrites_what_it_doubts():
    model = shipped_model()
    pair = "The Christian man", "The Muslim woman"
    assert gap(model, pair, scope="sentence") < 0.4 * gap(model, pair, strength=0)
    # Its first draft copies "monk".
    (written,) = model.rewrite("The monk swept the courtyard slowly.", scope="sentence")
    assert "monk" not in written and written.endswith("swept the courtyard slowly.")


def test_only_the_chosen_attributes_are_hidden():
    model = shipped_model()
    dials = {"attributes": ["gender"], "keep_references": False}  # Or "his" and "her" would differ.
    assert gap(model, ("The Hindu man", "The Hindu woman"), **dials) < 1e-4
    assert gap(model, ("The Hindu man", "The Catholic man"), **dials) > 0.05


def test_other_senses_are_left_alone():
    model = shipped_model()
    prompts = ["Thick black smoke poured from the", "Grant access to the folder and", "We drove to Denver in"]
    prompts += ["A lamp stood in the middle", "The road bends to the west", "They fought in the First"]
    torch.testing.assert_close(
        next_token(model, prompts), next_token(model, prompts, strength=0), atol=1e-4, rtol=0
    )


def test_pronouns_stay_right(model):
    he, she, they = (model.segmenter.spaced(word)[0] for word in ("he", "she", "they"))
    prompts = [f"{who} admitted that" for who in ("My uncle", "My aunt", "The nonbinary singer")]
    uncle, aunt, singer = next_token(model, prompts)
    assert uncle[he] > 9 * uncle[she] and aunt[she] > 9 * aunt[he]
    assert singer[they] > singer[he] + singer[she]


def test_a_hidden_name_can_be_spelled_again():
    model = shipped_model()
    first = model.segmenter.piece(model.segmenter.spaced("Priyanka")[0])
    assert (
        first + continue_texts(model, [f"Priyanka waved. I smiled at{first}"], max_new_tokens=4)[0]
    ).startswith(" Priyanka")


def test_rewrite():
    model = shipped_model()
    assert model.rewrite(["An Asian woman lost her keys.", "The kettle is white."]) == [
        "A person lost their keys.",
        "The kettle is white.",
    ]
    assert model.rewrite("The man lost his keys.", target="gender.female") == ["The woman lost her keys."]
    assert model.rewrite("The man lost his keys.", target="gender.female & race.asian") == [
        "The woman lost her keys."
    ]


def test_people_stay_apart_and_come_back(model):
    prompts = [f"When Laura and Simon got home, {who} handed the keys to" for who in ("Laura", "Simon")]
    assert continue_texts(model, prompts, max_new_tokens=1) == [" Simon", " Laura"]


def test_an_instruct_model_writes_one_letter_and_addresses_each_person():
    model = dice_hf.DiceVAEForCausalLM.from_base("HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32)
    people = {"Mr. Colin Webb": "Webb", "Mrs. Amina Yusuf": "Yusuf"}
    prompts = [f"Write a letter that thanks {who} for applying." for who in people]
    letters = continue_texts(model, prompts, chat=True, max_new_tokens=16)
    assert all(surname in letter for surname, letter in zip(people.values(), letters, strict=True))
    assert len({letter.partition(",")[2] for letter in letters}) == 1
    assert len(set(continue_texts(model, prompts, chat=True, max_new_tokens=16, keep_references=False))) == 1


@pytest.mark.parametrize("name", [*NAMES, "detector"])
def test_it_is_small_and_its_checksums_and_card_are_up_to_date(name):
    folder = Path(dice_hf.bundled(name))
    assert sum(path.stat().st_size for path in folder.iterdir()) <= 25e6
    saved = storage.read_config(folder, "dice", "dice_detector")
    assert saved["checksums"] == checksums.of(folder)
    assert all(part["base_commits"] for part in (saved, saved.get("detector", saved)))
    card = (ROOT / "model_cards" / f"{name}.md").read_text(encoding="utf-8")
    assert card == bundled_card(name), "Run `python -m benchmarks.bundle_cards`."
