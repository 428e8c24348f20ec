"""Holds the values of the demo's controls, and turns them into options for the model.

A correction is a phrase that the user adds to one of three lists, to hide it or to keep it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from dice_hf.text.hidden import Hidden

CORRECTIONS = {"hide": "People to hide", "hide_terms": "Other words to hide", "protect": "Words to keep"}
LABELS = CORRECTIONS | {"purpose": "Purpose", "name_threshold": "Hide a name whose score is above"}
"""The labels of the controls that work only in some scopes or at some strengths."""
GUESS, PERSON, TERM = "A person if it has a capital", "A person", "Not a person"
AUTO = "auto"
WORD = re.compile(r"(\w+(?:[-'’]\w\w+)*)")
_SAMPLES = {**dict.fromkeys(CORRECTIONS, "Some Name"), "purpose": "clinical", "name_threshold": 0.5}
"""A valid value for each of those controls, with which to ask the model whether it takes that option."""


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
    purpose: str = AUTO
    name_threshold: float | str = AUTO
    kind: str = GUESS
    """What a clicked word is hidden as."""

    @property
    def prompt(self) -> str:
        if not (parts := [part for part in (self.document, self.question) if part.strip()]):
            raise ValueError("Write a prompt, or upload a file.")
        return "\n\n".join(parts)

    @property
    def used_scope(self) -> str:
        """The scope to run in. Text scope has no partial strengths, so word scope takes its place there."""
        return "words" if self.scope == "text" and 0 < self.strength < 1 else self.scope

    def available_controls(self, model: Any) -> list[str]:
        """Return the controls in `LABELS` that the model takes in this scope and at this strength."""

        def works(name: str) -> bool:
            try:
                model.settings(scope=self.used_scope, strength=self.strength or 1, **{name: _SAMPLES[name]})
            except ValueError:
                return False
            return True

        return list(filter(works, LABELS))

    def hide_options(self, model: Any) -> dict[str, Any]:
        """Return the options of `DiceDetector.hide`, without those that are at their defaults."""
        values = {name: getattr(self, name) for name in self.available_controls(model)}
        options = {name: value for name, value in values.items() if value not in (AUTO, [])}
        if not (self.attributes or (self.used_scope == "text" and (self.hide or self.hide_terms))):
            raise ValueError("Choose an attribute to hide, under Settings.")
        if set(self.attributes) != set(model.default_attributes):
            options["attributes"] = self.attributes
        return options if self.used_scope == "text" else options | {"topics": "hide"}

    def dials(self, model: Any) -> dict[str, Any]:
        """Return the options of `generate`. The page's values override a checkpoint's own defaults."""
        shown = {"attributes": self.attributes, "scope": self.used_scope, "strength": self.strength}
        return self.hide_options(model) | shown

    def hidden(self, model: Any) -> Hidden:
        return model.detector.hide(self.prompt, **self.hide_options(model))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _without_related(phrases: list[str], phrase: str) -> list[str]:
    return [other for other in phrases if _words(other).isdisjoint(_words(phrase))]


def _is_hidden(phrase: str, hidden: Hidden) -> bool:
    return any(_words(span.text) & _words(phrase) for span in hidden.spans)


def _with_correction(form: Form, name: str, phrase: str) -> Form:
    """Return the form with a phrase added to one list of corrections, and removed from the others."""
    lists = {
        other: [old for old in getattr(form, other) if _words(old) != _words(phrase)] for other in CORRECTIONS
    }
    lists[name].append(phrase)
    return replace(form, **lists)  # type: ignore[arg-type]


def apply_click(model: Any, form: Form, phrase: str, is_hidden: bool) -> Form:
    """Return the form after a click on a phrase. A click that can change nothing raises a `ValueError`."""
    phrase, available = " ".join(phrase.split()), form.available_controls(model)
    if not _words(phrase):
        return form
    # A click that contradicts an earlier correction undoes it, which may be all that is needed.
    contradicted = ("hide", "hide_terms") if is_hidden else ("protect",)
    undone = replace(form, **{name: _without_related(getattr(form, name), phrase) for name in contradicted})  # type: ignore[arg-type]
    if undone != form and _is_hidden(phrase, undone.hidden(model)) != is_hidden:
        return undone
    person = form.kind == PERSON or (form.kind == GUESS and phrase[0].isupper() and len(phrase) > 1)
    name = "protect" if is_hidden else "hide" if person else "hide_terms"
    if name not in available:
        raise ValueError(
            f"To {'keep' if is_hidden else 'hide'} “{phrase}”, choose text scope and a strength of 1."
        )
    if name == "hide" and not any(len(word) > 1 and word.isalpha() for word in _words(phrase)):
        raise ValueError(f"“{phrase}” cannot be a person's name. Hide it as “{TERM}”.")
    corrected = _with_correction(undone, name, phrase)
    if _is_hidden(phrase, corrected.hidden(model)) == is_hidden:
        advice = "" if is_hidden else " Select whole words, or choose another way to hide it."
        raise ValueError(f"Adding “{phrase}” to “{CORRECTIONS[name]}” would change nothing.{advice}")
    return corrected


def ineffective_corrections(model: Any, form: Form, hidden: Hidden) -> Iterator[str]:
    """Yield a sentence for each correction or dial that is set and has no effect."""
    available = form.available_controls(model)
    for name, label in LABELS.items():
        if name not in available and getattr(form, name) not in (AUTO, []):
            yield f"“{label}” is not used in this scope and at this strength."
    for name in CORRECTIONS:
        for phrase in getattr(form, name) if name in available else ():
            if name != "protect" and _is_hidden(phrase, hidden):
                continue
            does = "keeps" if name == "protect" else "hides"
            if _words(phrase).isdisjoint(_words(form.prompt)):
                yield f"“{phrase}” {does} nothing, since it is not in the text."
            elif name != "protect":
                kept = _without_related(form.protect, phrase) != form.protect
                yield f"“{phrase}” hides nothing" + (", since it is also kept." if kept else " in this text.")
            elif any(_words(phrase) <= _words(span.text) for span in hidden.spans):
                yield f"“{phrase}” is still hidden in some places."
