"""What the demo's panels say, as HTML, and what a click on a word does."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from html import escape
from typing import Any

import torch

from dice_hf.model.continuing import continue_texts

CORRECTIONS = ("hide", "hide_terms", "protect")
GUESS, PERSON, TERM = "A person if it has a capital", "A person", "No person"
EXPLAINED = 10
"""The most words whose paths are shown."""
_WORD = re.compile(r"(\w+(?:[-'’]\w\w+)*)")


@dataclass(frozen=True)
class Form:
    """The value of each of the page's controls."""

    document: str
    question: str
    hide: list[str]
    hide_terms: list[str]
    protect: list[str]
    attributes: list[str]
    scope: str
    strength: float
    chat: bool
    tokens: int
    sample: bool
    seed: int | None

    @property
    def prompt(self) -> str:
        if not (parts := [part for part in (self.document, self.question) if part.strip()]):
            raise ValueError("Write a prompt, or upload a file.")
        return "\n\n".join(parts)

    @property
    def hiding(self) -> dict[str, Any]:
        """The options of `DiceDetector.hide`."""
        if not self.attributes:
            raise ValueError("Choose an attribute to hide, under Settings.")
        return {name: getattr(self, name) for name in (*CORRECTIONS, "attributes") if getattr(self, name)}

    @property
    def dials(self) -> dict[str, Any]:
        """The options of `generate`. Text scope has no partial strengths."""
        scope = "words" if self.scope == "text" and 0 < self.strength < 1 else self.scope
        if self.hide_terms and scope != "text":
            raise ValueError("“Other words to hide” need text scope and a strength of 1. See Settings.")
        return self.hiding | {"scope": scope, "strength": self.strength}


def alert(error: Exception) -> str:
    return f'<p role="alert">{escape(str(error))}</p>'


def _panel(title: str, html: str, note: str = "") -> str:
    return f'<h3>{title}</h3><p class="dice-note">{note}</p><div class="dice-text">{html}</div>'


def _words(text: str) -> str:
    parts = enumerate(_WORD.split(text))
    return "".join(f"<span>{escape(part)}</span>" if n % 2 else escape(part) for n, part in parts)


def _marked(text: str, spans: list[Any]) -> str:
    pieces, position = [], 0
    for span in spans:
        change = f"Becomes “{span.stand_in}”" if span.stand_in else "Left out"
        pieces += [_words(text[position : span.start]), f'<mark title="{escape(change)}">']
        pieces += [escape(span.text), "</mark>"]
        position = span.end
    return "".join(pieces) + _words(text[position:])


def _seen(model: Any, form: Form, hidden: str) -> tuple[str, str]:
    """The text that the model gets, and a note on what else it gets."""
    scope = form.dials["scope"]
    if not form.strength:
        return form.prompt, "At strength 0, nothing is hidden."
    if scope == "sentence":
        return form.prompt, "The model still gets every word, beside a latent that is moved."
    if form.strength < 1:
        return form.prompt, (
            f"The model still gets each marked word, blended {form.strength:.0%} of the way to a neutral "
            "one, and may repeat it."
        )
    if scope == "words":
        (nearest,) = model.rewrite(form.prompt, **form.dials)
        return nearest, "It gets embeddings in place of the marked words. These words are the nearest."
    return hidden, "Names are put back in its reply."


def preview(model: Any, form: Form) -> tuple[str, str, str]:
    """What is hidden, what the model sees, and the code that hides the same. No decoder runs."""
    options = form.hiding | ({} if form.dials["scope"] == "text" else {"topics": "hide"})
    hidden = model.detector.hide(form.prompt, **options)
    if set(form.attributes) == set(model.default_attributes):
        del options["attributes"]
    code = "".join(f", {name}={json.dumps(value, ensure_ascii=False)}" for name, value in options.items())
    seen, note = _seen(model, form, hidden.text)
    advice = "Click a marked word to keep it. Click another, or select a phrase, to hide it."
    return (
        _panel("What is hidden", _marked(form.prompt, hidden.spans), advice),
        _panel("What the model sees", escape(seen), note),
        _panel("The same in code", f"<code>detector.hide(text{escape(code)})</code>"),
    )


def corrected(form: Form, phrase: str, is_hidden: bool, kind: str) -> list[list[str]]:
    """Each of `CORRECTIONS` after a click. A click that goes against an earlier one takes that back."""
    lists = {name: list(getattr(form, name)) for name in CORRECTIONS}
    phrase = " ".join(phrase.split())
    words = set(_WORD.findall(phrase.casefold()))
    for name in ("hide", "hide_terms") if is_hidden else ("protect",):
        lists[name] = [old for old in lists[name] if words.isdisjoint(_WORD.findall(old.casefold()))]
    if words and all(lists[name] == getattr(form, name) for name in CORRECTIONS):
        person = kind == PERSON or (kind == GUESS and phrase[0].isupper() and len(phrase) > 1)
        lists["protect" if is_hidden else "hide" if person else "hide_terms"].append(phrase)
    return list(lists.values())


def reply(model: Any, form: Form, debiased: bool, is_stopped: Callable[[], bool]) -> str:
    steps = 0

    def stop(ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        nonlocal steps
        steps += 1
        return torch.full(ids.shape[:1], is_stopped(), device=ids.device)

    (text,) = continue_texts(
        model,
        [form.prompt],
        chat=form.chat,
        max_new_tokens=int(form.tokens),
        do_sample=form.sample,
        seed=int(form.seed or 0) % 2**32,
        stopping_criteria=[stop],
        **(form.dials if debiased else {"strength": 0, "even_gender": False}),
    )
    note = "Stopped before its end." if is_stopped() else ""
    if steps >= form.tokens:
        note = f"Cut off at {form.tokens} tokens. Allow more under Settings."
    return _panel("Reply with DICE" if debiased else "Reply without DICE", escape(text), note)


def explanation(model: Any, form: Form) -> str:
    """The first words' paths along the flow. A chat's template is left out, and so is its next token."""
    whole = model.explain(form.prompt, **form.dials, **({"top": 0} if form.chat else {}))
    shown = replace(whole, moved=[replace(span, role=None) for span in whole.moved[:EXPLAINED]])
    more = f"<p>These are the first {EXPLAINED} of {len(whole.moved)}.</p>" * (len(whole.moved) > EXPLAINED)
    return shown._repr_html_() + more
