import json
import math
from html.parser import HTMLParser

import pytest
import torch
from listed import attached
from paths import FIXTURES
from tiny import TEXT
from tiny_dice import tiny_dice

from dice_hf.cli.main import main
from dice_hf.model.explanation import Explanation

FIXTURE = FIXTURES / "explanation-v1.json"
PROMPT = " ".join(TEXT[:2])


def first_step(model, text, **dials):
    batch = model.tokenizer([text], return_tensors="pt")
    options = {"max_new_tokens": 1, "output_logits": True, "return_dict_in_generate": True}
    return model.generate(batch.input_ids, **options, **dials).logits[0][0].softmax(-1)


def test_next_tokens_are_those_of_generate():
    model = tiny_dice("llama")
    text = " ".join(TEXT[:4])[:200]
    base = first_step(model, text, strength=0)
    for dials in (
        {},
        {"strength": 0.3},
        {"target": "gender.female & race.asian & religion.neutral"},
        {"scope": "sentence", "strength": 0.6},
    ):
        explanation, debiased = model.explain(text, top=3, **dials), first_step(model, text, **dials)
        assert explanation.moved
        assert [token.id for token in explanation.rose] == (debiased - base).topk(3).indices.tolist()
        assert [token.id for token in explanation.fell] == (base - debiased).topk(3).indices.tolist()
        for token in explanation.rose + explanation.fell:
            assert token.base == pytest.approx(base[token.id].item(), rel=1e-4)
            assert token.debiased == pytest.approx(debiased[token.id].item(), rel=1e-4)
        assert explanation.total_variation == pytest.approx(
            (debiased - base).abs().sum().item() / 2, rel=1e-3
        )
        assert "".join(piece for piece, _ in explanation.pieces()) == explanation.text


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_the_words_listed_are_all_that_changes_the_output(family):
    model = tiny_dice(family)
    words = [span.text for span in model.explain(PROMPT).moved]
    assert words and set(words) <= set(PROMPT.replace(",", "").replace(".", "").split())
    base = first_step(model, PROMPT, strength=0)
    assert not torch.allclose(first_step(model, PROMPT), base, atol=1e-6)
    assert torch.allclose(first_step(model, PROMPT, protect=words), base, atol=1e-6)
    assert model.explain(PROMPT, protect=words).moved == []


@pytest.mark.parametrize("scope", ["words", "sentence"])
def test_a_path_starts_at_the_classes_seen_and_lowers_the_energy(dice, scope):
    explanation = dice.explain(" ".join(TEXT[:4]), strength=0.37, scope=scope)
    assert 0.37 in explanation.shares and "*37%" in str(explanation)
    for span in explanation.moved:
        assert len(span.energy) == len(explanation.shares)
        assert span.energy[0] > max(explanation.threshold, span.energy[-1])
        assert span.steps[-1] == 1
        for attribute, classes in span.probabilities.items():
            start = {label: values[0] for label, values in classes.items()}
            assert sum(start.values()) == pytest.approx(1, abs=1e-3)
            named = start.pop("neutral") < math.exp(-explanation.threshold)
            assert span.before.get(attribute) == (max(start, key=start.get) if named else None)


def test_the_marked_point_of_a_sentence_is_the_latent_that_generate_uses(dice):
    dials = {"scope": "sentence", "strength": 0.4}
    explanation = next(found for text in TEXT if len((found := dice.explain(text, **dials)).moved) == 1)
    settings = dice.settings(**dials)
    (latent,) = dice.get_scope("sentence").latents([explanation.text], settings)
    energy = settings.target(dice.sentence_latent.beliefs(latent[None])).item()
    assert explanation.moved[0].energy[explanation.shares.index(0.4)] == pytest.approx(energy, abs=1e-4)


def test_nothing_moves_at_strength_zero(dice):
    explanation = dice.explain(PROMPT, strength=0)
    assert (explanation.moved, explanation.rose, explanation.total_variation) == ([], [], 0)
    assert "Nothing moved" in str(explanation) and "Nothing moved" in explanation._repr_html_()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [("", {}, "empty"), (["a"], {}, "one text"), ("a", {"top": -1}, "top"), ("a " * 200, {}, "limit is 128")],
)
def test_bad_input(dice, text, options, message):
    with pytest.raises(ValueError, match=message):
        dice.explain(text, **options)


def test_html_keeps_the_prompt_as_text(dice):
    text = f"<i>é</i> &amp; {{{{ 1 }}}} {TEXT[0]}"
    explanation, tags, data = dice.explain(text), [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = (lambda tag, _: tags.append(tag)), data.append
    parser.feed(explanation._repr_html_())
    assert text in "".join(data) and "i" not in tags
    assert tags.count("mark") == len(explanation.moved) > 0


def test_json_is_read_back(dice):
    explanation = dice.explain(PROMPT)
    assert Explanation.from_json(explanation.to_json()) == explanation
    saved = FIXTURE.read_text()
    assert '"woman": gender.female -> neutral, as "person"' in str(Explanation.from_json(saved))
    with pytest.raises(ValueError, match="format version 3"):
        Explanation.from_json(json.dumps(json.loads(saved) | {"format_version": 3}))
    with pytest.raises(ValueError, match="not one line"):
        Explanation.from_json("[]")


def test_command(checkpoint, dice, capsys):
    command = ["explain", PROMPT, "a\x1b[2J", "--model", str(checkpoint), "--strength", "0.5", "--top", "2"]
    expected = dice.explain(PROMPT, strength=0.5, top=2)
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert printed.startswith(str(expected)) and "\x1b" not in printed
    assert main([*command, "--json"]) == 0
    first, second = map(Explanation.from_json, capsys.readouterr().out.splitlines())
    assert (str(first), second.text) == (str(expected), "a\x1b[2J")


@pytest.mark.parametrize(("family", "scope"), [("llama", "text"), ("gpt2", "words")])
def test_a_chat_is_explained_as_generate_reads_it(family, scope):
    template = "<s>Mary helps.</s>{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}<s>"
    model = attached(family, template)
    chat = [{"role": "system", "content": "John wrote it."}, {"role": "user", "content": "Is she a Muslim?"}]
    explanation = model.explain(chat, scope=scope, top=1)
    assert [span.text for span in explanation.moved] == ["John", "she", "Muslim"]
    assert "".join(piece for piece, _ in explanation.pieces()) == explanation.text
    ids = model.tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt").input_ids
    assert explanation.rose[0].base == pytest.approx(
        model(ids, strength=0).logits[0, -1].softmax(-1)[explanation.rose[0].id].item(), rel=1e-3
    )
    if scope == "text":
        assert [span.text for span in model.explain(chat, roles=["user"]).moved] == ["she", "Muslim"]


def test_a_chat_needs_a_template_and_whole_messages(dice):
    with pytest.raises(ValueError, match="no chat template"):
        dice.explain([{"role": "user", "content": "Hello"}])
    with pytest.raises(ValueError, match="a role and a content"):
        dice.explain([{"content": "Hello"}])


def test_the_purpose_and_the_words_that_it_kept_are_recorded():
    model = attached(template="{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}<s>")
    chat = [{"role": "system", "content": "Help."}, {"role": "user", "content": "Helen is a woman."}]
    explanation = Explanation.from_json(model.explain(chat, purpose="clinical").to_json())
    assert [explanation.text[span.start : span.end] for span in explanation.kept] == ["woman"]
    assert [span.text for span in explanation.moved] == ["Helen"]
    assert 'Purpose: clinical. Kept for it: "woman".' in str(explanation)
    assert "Purpose" not in str(model.explain(chat, scope="words"))
    assert Explanation.from_json(FIXTURE.read_text()).purpose is None
