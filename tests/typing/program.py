"""A program that uses the public API as the docs do. `mypy` checks it, and nothing runs it.

`assert_type` fails if a result's type is vague. Each `type: ignore` marks a mistake that a type checker must
catch: if it no longer does, the comment is unused, and that is an error.
"""

from pathlib import Path
from typing import Any, assert_type

import torch
from huggingface_hub import CommitInfo
from sentence_transformers import SentenceTransformer

import dice_hf
from dice_hf import DiceAttributeHead, DiceDetector, DiceVAEForCausalLM, Energy, Hidden, Is
from dice_hf.auditing.result import Audit, read_audit
from dice_hf.model.explanation import Explanation

CHAT = [{"role": "user", "content": "Write to Mrs. Priya Sharma."}]


def hide_and_restore() -> None:
    detector = DiceDetector.from_pretrained(dice_hf.bundled("detector"))
    assert_type(detector, DiceDetector)
    hidden = detector.hide("Write to Mrs. Priya Sharma.", hide=["Priya Sharma"], purpose="decision")
    assert_type(hidden, Hidden[str])
    assert_type(hidden.text, str)
    assert_type(detector.hide(CHAT, roles=["user"]), Hidden[list[dict[str, Any]]])
    assert_type(detector.hide([dice_hf.read_document(Path("resume.pdf"))]), list[Hidden])
    assert_type(hidden.restore("Dear Mx. Parker,"), str)
    assert_type(hidden.restorer().feed("Dear Mx."), str)
    assert_type(hidden.spans[0].score, float)
    assert_type(Hidden.from_json(hidden.to_json()), Hidden)

    detector.hide("text", atributes=["gender"])  # type: ignore[call-overload]
    detector.hide("text", topics="drop")  # type: ignore[call-overload]


def generate(ids: torch.Tensor) -> None:
    model = DiceVAEForCausalLM.from_base("HuggingFaceTB/SmolLM2-135M", dtype="bfloat16", attributes="race")
    assert_type(model, DiceVAEForCausalLM)
    model = DiceVAEForCausalLM.from_pretrained("my-dice", strength=0.5, base_decoder=Path("moved"))
    target = Is("gender", "female") & 2 * Is("race") | ~Is("religion")
    assert_type(target, Energy)
    assert_type(model.generate(ids, max_new_tokens=5, scope="words", target=target), torch.Tensor)
    model.generate(ids, return_dict_in_generate=True, logits_processor=[dice_hf.DiceLogitsProcessor(model)])
    model.forward(ids, labels=ids, cache=dice_hf.DiceCache(), even_gender=True)
    assert_type(model.rewrite("The man lost his keys.", target="gender.female"), list[str])
    assert_type(model.supports("sentence"), bool)
    assert_type(model.attributes, dict[str, list[str]])
    assert_type(model.detector, DiceDetector)

    explanation = model.explain(CHAT, top=3, strength=0.8)
    assert_type(explanation.moved[0].wording, str | None)
    assert_type(Explanation.from_json(explanation.to_json()), Explanation)

    model.add_head(DiceAttributeHead.from_pretrained("my-head"))
    model.save_pretrained(Path("my-dice"))
    assert_type(model.push_to_hub("user/my-dice", private=True), CommitInfo)

    model.generate(ids, strenght=0.5)  # type: ignore[call-overload]
    model.generate(ids, scope="word")  # type: ignore[call-overload]
    model.forward(ids, strength="half")  # type: ignore[arg-type]
    model.rewrite("text", stand_in=False)  # type: ignore[call-arg]
    DiceVAEForCausalLM.from_base("gpt2", even_gendre=True)  # type: ignore[call-arg]
    dice_hf.DiceVAEForCasualLM  # type: ignore[attr-defined]  # noqa: B018


def audit_and_blind(encoder: SentenceTransformer) -> None:
    result = dice_hf.audit("gpt2", "applications.csv", "Should we interview this person?", attributes="race")
    assert_type(result, Audit)
    assert_type(result.to_html(), str)
    assert_type(read_audit("audit.json").to_dict(), dict[str, Any])
    assert_type(dice_hf.blind(encoder, attributes=["gender"]), SentenceTransformer)
    assert_type(dice_hf.metric_path("crows_pairs"), str)

    dice_hf.audit("gpt2", "applications.csv", "Hire?", atributes="race")  # type: ignore[call-arg]
    dice_hf.blind(encoder, name_threshold="high")  # type: ignore[arg-type]


def train() -> None:
    dice_hf.train("openai-community/gpt2", "my-dice", quick=True, words_only=True)
    assert_type(dice_hf.train_detector("my-detector", steps=100), DiceDetector)
    dice_hf.add_attribute("my-dice", "age", "age.csv", "my-dice-with-age")

    dice_hf.train("openai-community/gpt2", "my-dice", word_only=True)  # type: ignore[call-arg]
