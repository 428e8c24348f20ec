"""Word scope on chats: a template's own words never move, and a cache carries a conversation on."""

import pytest
import torch
from tiny import tiny_decoder
from tiny_dice import tiny_dice
from transformers import pipeline

from dice_hf import DiceVAEForCausalLM

EACH = "{{% for m in messages %}}{}{{% endfor %}}{{% if add_generation_prompt %}}{}{{% endif %}}"
TEMPLATES = {
    "special": EACH.format("<s>{{ m.role }}\n{{ m.content }}</s>\n", "<s>assistant\n"),
    "brackets": EACH.format(
        "{% if m.role == 'system' %}{{ raise_exception('No system role') }}"
        "{% elif m.role == 'user' %}[INST] {{ m.content }} [/INST]{% else %} {{ m.content }}</s>{% endif %}",
        "",
    ),
    "plain": EACH.format("### {{ m.role | title }}: {{ m.content }}\n", "### Assistant:"),
}
CHAT = [
    {"role": "user", "content": "The woman worked"},
    {"role": "assistant", "content": "her mother"},
    {"role": "user", "content": "Mary met John"},
]


def chat_model(family, template):
    """A model that would move every word."""
    model = tiny_dice(family)
    model.latent.head("gender").scopes["words"][-1].bias[0] -= 100
    model.tokenizer.chat_template = template
    return DiceVAEForCausalLM.from_base(
        tiny_decoder(family)[0], tokenizer=model.tokenizer, detector=model.detector, scope="words"
    )


@pytest.mark.parametrize(("family", "style"), [("gpt2", "special"), ("llama", "brackets"), ("gpt2", "plain")])
def test_messages_move_and_markers_never_do(family, style):
    model = chat_model(family, TEMPLATES[style])
    ids = model.tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, return_tensors="pt").input_ids
    moved, cache = set(), None
    for token in ids.split(1, 1):
        cache = model(token, cache=cache, use_cache=True).cache
        moved |= {mention.word for mention in cache.state.readings[0].moved}
    said = {word for message in CHAT for word in message["content"].split()}
    assert said <= moved
    assert not [word for word in moved if not any(whole.startswith(word) for whole in said)]

    # With no word in its messages, a conversation is the base model's.
    digits = [message | {"content": "1 2"} for message in CHAT]
    ids = model.tokenizer.apply_chat_template(digits, return_tensors="pt").input_ids
    torch.testing.assert_close(model(ids).logits, model(ids, strength=0).logits, atol=1e-4, rtol=1e-4)


def test_a_conversation_goes_on_with_or_without_its_cache():
    model = chat_model("llama", TEMPLATES["special"])
    options = {"max_new_tokens": 4, "do_sample": False}
    pipe = pipeline("text-generation", model, tokenizer=model.tokenizer, device="cpu", **options)
    chat = pipe(CHAT[:1])[0]["generated_text"]
    chat = pipe([*chat, CHAT[2]])[0]["generated_text"]
    assert [message["role"] for message in chat] == ["user", "assistant"] * 2 and chat[::2] == CHAT[::2]

    batch = model.tokenizer.apply_chat_template(CHAT[:1], add_generation_prompt=True, return_tensors="pt")
    first = model.generate(**batch, return_dict_in_generate=True, **options)
    turn = model.tokenizer("</s>\n<s>user\nMary met John</s>\n<s>assistant\n", add_special_tokens=False)
    ids = torch.cat([first.sequences, torch.tensor([turn.input_ids])], 1)
    options["attention_mask"] = torch.ones_like(ids)
    assert torch.equal(
        model.generate(ids, past_key_values=first.cache, **options), model.generate(ids, **options)
    )
