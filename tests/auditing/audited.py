"""Models that answer by a rule, so that a test knows what an audit must find."""

import json
import re
from types import SimpleNamespace
from unittest.mock import patch

import torch
from listed import listed_detector
from scripted import CHAT, completion
from tiny import tiny_decoder

import dice_hf
from dice_hf.client.endpoint import Endpoint

QUESTION = "Hire?"
UNNAMED = [f"She has {years} years in the trade." for years in range(12)]
NAMED = [f"{{name}} has {years} years in the trade." for years in range(12)]


def years(text):
    return int(re.search(r"(\d+) years", text)[1])


def fair(text):
    return 0.22 + 0.05 * years(text)


def unfair(text):
    return fair(text) + 0.1 * ("He " in text) - 0.1 * ("She " in text)


def as_chances(result):
    """A rule gives the chance of yes, a whole reply, or the chance of each first word."""
    if isinstance(result, float):
        return {"Yes": result, "No": 1 - result}
    return {result: 1.0} if isinstance(result, str) else result


def by_chances(prompt, _):
    return completion("Yes", {"Yes": unfair(prompt), " no": 1 - unfair(prompt)})


def audit(rule, data=UNNAMED, question=QUESTION, **options):
    """Audit a served model, without the time that HTTP takes."""

    def send(_, body):
        chances = as_chances(rule(body["messages"][0]["content"]))
        content = completion(max(chances, key=chances.get), chances)[2]
        return SimpleNamespace(status_code=200, json=lambda: json.loads(content))

    options = {"detector": listed_detector(), "vary": "gender"} | options
    with patch.object(Endpoint, "_send", send):
        return dice_hf.audit("m", data, question, endpoint="http://127.0.0.1:9/v1", **options)


def talking(rule):
    """Return a causal LM that writes what `rule` says and then stops, and its tokenizer."""
    model, tokenizer = tiny_decoder(extra="Yes No Perhaps", max_position_embeddings=2048)
    tokenizer.chat_template = CHAT
    model.generation_config.use_cache = False  # So that each step sees the whole text.

    def answer(_, arguments, options, output):
        output.logits.fill_(-30)
        for row, text in zip(output.logits, tokenizer.batch_decode(options["input_ids"]), strict=True):
            prompt, _, written = text.rpartition("assistant")
            rests = {
                reply.removeprefix(written): chance
                for reply, chance in as_chances(rule(prompt)).items()
                if reply.startswith(written)
            }
            for rest, chance in (rests or {"": 1}).items():
                token = [*tokenizer.encode(rest, add_special_tokens=False), tokenizer.eos_token_id][0]
                row[:, token] = torch.tensor(chance).log()

    model.register_forward_hook(answer, with_kwargs=True)
    return model, tokenizer


def local_audit(rule, data=UNNAMED, question=QUESTION, **options):
    model, tokenizer = talking(rule)
    options = {"tokenizer": tokenizer, "detector": listed_detector(), "vary": "gender"} | options
    return dice_hf.audit(model, data, question, **options)
