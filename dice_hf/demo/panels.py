"""Writes the HTML of the demo's panels. All text from the user or the model is escaped here."""

import json
from collections.abc import Callable
from dataclasses import replace
from html import escape
from typing import Any

import torch

from dice_hf.demo.form import AUTO, WORD, Form, ineffective_corrections
from dice_hf.demo.runs import interruptible
from dice_hf.model.continuing import continue_texts
from dice_hf.text.hidden import Hidden
from dice_hf.text.scripts import UnreadableTextError

MAX_EXPLAINED = 10
"""The explanation shows the paths of at most this many words."""


def alert(problem: Exception | str) -> str:
    if isinstance(problem, UnreadableTextError):  # Its own advice names an option that the page lacks.
        problem = (
            f"This text seems to be in {problem.language}, and the detector reads English. Translate it."
        )
    return f'<p role="alert">{escape(str(problem))}</p>'


def status(text: str) -> str:
    return f'<p role="status">{text}</p>'


def _panel(title: str, html: str, note: str = "") -> str:
    return f'<h3>{title}</h3><p class="dice-note">{escape(note)}</p><div class="dice-text">{html}</div>'


def _clickable_words(text: str) -> str:
    """Wrap each word in a span, so that it can be clicked."""
    parts = enumerate(WORD.split(text))
    return "".join(f"<span>{escape(part)}</span>" if n % 2 else escape(part) for n, part in parts)


def _marked(text: str, hidden: Hidden) -> str:
    """Return the text with what is hidden highlighted, and what the purpose kept underlined."""
    marks = [(span, "u", f"Kept, since the purpose is {hidden.purpose}") for span in hidden.kept]
    for span in hidden.spans:
        change = f"Becomes “{span.stand_in}”" if span.stand_in else "Left out"
        marks.append((span, "mark", f"{change} (score {span.score:.2f})"))
    pieces, position = [], 0
    for span, tag, title in sorted(marks, key=lambda mark: mark[0].start):
        pieces.append(_clickable_words(text[position : span.start]))
        pieces.append(f'<{tag} title="{escape(title)}">{escape(span.text)}</{tag}>')
        position = span.end
    return "".join(pieces) + _clickable_words(text[position:])


def _model_input(model: Any, form: Form, hidden: Hidden) -> tuple[str, str]:
    """Return the text that the model gets, and a note on what else it gets."""
    if not form.strength:
        return form.prompt, "At strength 0, nothing is hidden."
    if form.used_scope == "sentence":
        return form.prompt, "The model still gets every word, beside a latent that is moved."
    if form.strength < 1:
        return form.prompt, (
            f"The model still gets each marked word, blended {form.strength:.0%} of the way to a neutral "
            "one, and may repeat it."
        )
    if form.used_scope == "words":
        (nearest,) = model.rewrite(form.prompt, **form.dials(model))
        return nearest, "It gets embeddings in place of the marked words. These words are the nearest."
    if not (hidden.spans or hidden.kept):
        return hidden.text, "Nothing was found."
    source = "read from the text" if form.purpose == AUTO else "chosen under Settings"
    kept = ", ".join(dict.fromkeys(f"“{span.text}”" for span in hidden.kept)) or "nothing"
    return hidden.text, f"Purpose: {hidden.purpose} ({source}). Kept for it: {kept}."


def preview(model: Any, form: Form) -> tuple[str, str, str, str]:
    """Return what is hidden, what the model sees, the same in code, and the corrections that do nothing."""
    hidden, available = form.hidden(model), form.available_controls(model)
    options = form.hide_options(model).items()
    code = "".join(f", {name}={json.dumps(value, ensure_ascii=False)}" for name, value in options)
    seen, note = _model_input(model, form, hidden)
    advice = {
        "protect": "Click a marked word to keep it.",
        "hide_terms": "Click another, or select a phrase, to hide it.",
    }
    advised = " ".join(text for name, text in advice.items() if name in available)
    return (
        _panel("What is hidden", _marked(form.prompt, hidden), advised),
        _panel("What the model sees", escape(seen), note),
        _panel("The same in code", f"<code>detector.hide(text{escape(code)})</code>"),
        "".join(map(alert, ineffective_corrections(model, form, hidden))),
    )


def reply(model: Any, form: Form, debiased: bool, is_stopped: Callable[[], bool]) -> str:
    """Generate a reply with or without DICE, and return its panel."""
    steps = 0

    def stop(ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        nonlocal steps
        steps += 1
        return torch.full(ids.shape[:1], is_stopped(), device=ids.device)

    # Once the reply has begun, it ends after a whole token and is shown.
    with interruptible(model, lambda: not steps and is_stopped()):
        (text,) = continue_texts(
            model,
            [form.prompt],
            chat=form.chat,
            max_new_tokens=int(form.tokens),
            do_sample=form.sample,
            seed=int(form.seed or 0) % 2**32,
            stopping_criteria=[stop],
            **(form.dials(model) if debiased else {"strength": 0, "even_gender": False}),
        )
    note = "Stopped before its end." if is_stopped() else ""
    if steps >= form.tokens:
        note = f"Cut off at {form.tokens} tokens. Allow more under Settings."
    return _panel("Reply with DICE" if debiased else "Reply without DICE", escape(text), note)


def explanation(model: Any, form: Form, is_stopped: Callable[[], bool]) -> str:
    """Show how the first few words moved along the flow. For a chat, the next token is not shown."""
    with interruptible(model, is_stopped):
        whole = model.explain(form.prompt, **form.dials(model), **({"top": 0} if form.chat else {}))
    shown = replace(whole, moved=[replace(span, role=None) for span in whole.moved[:MAX_EXPLAINED]])
    more = f"<p>These are the first {MAX_EXPLAINED} of {len(whole.moved)}.</p>"
    return shown._repr_html_() + (more if len(whole.moved) > MAX_EXPLAINED else "")
