"""Hides the values that a schema's enum lets the model choose from, so that a tool never gets a guess.

The model cannot see a group, so it cannot choose between "male" and "female". Values that would be hidden as
the same words are called rivals here. They are replaced by one option, such as "the stated gender", and when
the model writes that option, the caller gets the value that the request states. The options depend only on
the hidden text, so they give nothing away.

A tool comes before the conversation in the engine's prefix cache. So a tool keeps the options of the first
turn where it can, and what they mean is deferred: it is decided when the model's call is restored.
"""

import json
import math
import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from dice_hf.serving.errors import Refusal
from dice_hf.serving.prompt import PromptWalk
from dice_hf.text import english
from dice_hf.text.people import Person
from dice_hf.text.records import NAME, TITLE, Span
from dice_hf.text.shapes import CHOICE, Place
from dice_hf.text.units import fold

_LABEL_LETTER = re.compile(r" [A-Z]{1,3}$")
"""The letter of a stand-in such as "Group A"."""
_NAME_PROPERTY = re.compile(r'(?:(?<![a-z])(?:sur)?name|Name)\w*": \{')
_GROUP = english.LABEL_NOUNS[""].lower()


class _EnumValue(NamedTuple):
    """One string of an enum, with its hidden form and what was hidden in it."""

    text: str
    hidden: str
    spans: list[Span]

    @property
    def is_one_term(self) -> bool:
        return len(self.spans) == 1 and self.spans[0].text == self.text.strip()

    @property
    def wording(self) -> str:
        """The hidden form without a label's letter, which would tell whether the prompt has the same term."""
        text = self.hidden
        for span in self.spans:
            if span.person is None and _LABEL_LETTER.search(span.stand_in):
                text = text.replace(span.stand_in, _LABEL_LETTER.sub("", span.stand_in).lower())
        return text if text.strip() else _GROUP

    @property
    def gender(self) -> str:
        return self.spans[0].classes.get("gender", "")


class _Offer(NamedTuple):
    """The options that the model gets in place of a set of rivals."""

    meanings: dict[str, str | None]
    """For each option, the value that it stands for, or None if the request does not state one."""
    people: Sequence[Person] = ()
    """If there is an option for each person, those people in the same order."""


def _only(texts: set[str]) -> str | None:
    return next(iter(texts)) if len(texts) == 1 else None


def _matching_value(rivals: Sequence[_EnumValue], text: str | None, gender: str | None) -> str | None:
    """Return the rival that is this text, or else the only one of this gender.

    The classes of other attributes are too coarse to choose a value by.
    """
    by_text = {
        one.text for one in rivals if text and fold(one.spans[0].text).strip(".") == fold(text).strip(".")
    }
    by_gender = {one.text for one in rivals if gender and one.gender == gender and one.spans[0].role != TITLE}
    return _only(by_text) or _only(by_gender)


def _make_offer(rivals: Sequence[_EnumValue], field: str, spans: list[Span], prompt: PromptWalk) -> _Offer:
    """Decide the options for a set of rivals, from the `spans` that were hidden in the conversation."""
    hidden = prompt.hidden
    assert hidden
    role, wording = rivals[0].spans[0].role, rivals[0].wording
    terms = {term.text: term for term in hidden.terms}
    same_role = [span for span in spans if span.role == role]

    # If the conversation shows labels such as "Group A", those are the options. A label in the model's own
    # earlier call says nothing about whom the next call is for.
    from_caller = (span for span in same_role if prompt.pieces[span.message].role != "assistant")
    if labels := [span for span in from_caller if span.text in terms and _LABEL_LETTER.search(span.stand_in)]:
        return _Offer(
            {span.stand_in: _matching_value(rivals, span.text, span.classes.get("gender")) for span in labels}
        )

    # Several people with titles get an option each, such as "Mx. Parker".
    option = f"the stated {field}" if wording == _GROUP else wording
    people = [hidden.people[n] for n in dict.fromkeys(span.person for span in spans) if n is not None]
    if len(people) > 1 and any(person.title for person in people) and rivals[0].gender:
        start = option if role == TITLE else f"{option} of"
        meanings = {}
        for person in people:
            name = person.family_stand_in or person.given_stand_in
            meanings[f"{start} {name}"] = _matching_value(rivals, person.title, person.title_gender)
        return _Offer(meanings, people)

    # Otherwise there is one option. A pronoun or a left-out word counts only if there is just one person.
    relatives = {fold(s.text) for s in spans if s.text in terms and terms[s.text].slot.startswith("relative")}
    is_one_person = len(people) + len(relatives) <= 1
    text = _only({fold(span.text) for span in same_role}) if is_one_person or wording != _GROUP else None
    genders = {span.classes.get("gender", "") for span in spans if span.role != NAME} - {""}
    return _Offer({option: _matching_value(rivals, text, _only(genders) if is_one_person else None)})


def _can_keep_first_offer(first: _Offer | None, now: _Offer, place: Place) -> bool:
    """Whether the first turn's options can express those needed now. None stands for the enum's values."""
    if first and (first.meanings.keys() == now.meanings.keys() or len(first.meanings) > 1):
        return False
    if now.people:  # The call must then say whom it is about.
        return bool(_NAME_PROPERTY.search(json.dumps(place.record[place.key])))
    if len(now.meanings) != 1:
        return False
    return not first or {*first.meanings.values()} <= {None, *now.meanings.values()}


def _deferred_meaning(offer: _Offer, refusal: Refusal, arguments: Any) -> str | Refusal:
    """Return the value that the request states. With several people, a call's `arguments` must name one."""
    values = list(offer.meanings.values())
    if offer.people:
        words = set(re.findall(r"\w+", fold(json.dumps(list(arguments.values())))))
        names = ({fold(person.given_stand_in), fold(person.family_stand_in)} for person in offer.people)
        values = [value for value, name in zip(values, names, strict=True) if name & words]
    return values[0] if len(values) == 1 and values[0] else refusal


def _not_given(field: str, param: str) -> Refusal:
    message = (
        f"The field {field!r} of {param} asks for a group, which the model is not shown, and the request "
        "does not give exactly one of its values. State it, or leave the field out."
    )
    return Refusal(400, "value_not_given", message, param)


def register_option(prompt: PromptWalk, option: str, meaning: str | Refusal) -> str:
    """Record what an option stands for, and return it. If it already means something else, it is numbered."""
    unique, number = option, 1
    while isinstance(taken := prompt.exact.get(unique), str) and taken != meaning:
        if taken != unique and not isinstance(meaning, str):
            break  # The enum of another field gives this option a value.
        number += 1
        unique = f"{option} {number}"
    if isinstance(meaning, str) or unique not in prompt.exact:
        prompt.exact[unique] = meaning
    return unique


def hide_enum(prompt: PromptWalk, items: list[Any], field: str, place: Place, is_required: bool) -> list[Any]:
    """Return the hidden form of an enum. `is_required` says that the reply must hold one of its items."""
    place, texts = place._replace(aside=True), [item for item in items if isinstance(item, str)]
    values = []
    for text in texts:
        hidden = prompt.field_value(text, field, CHOICE, place)
        values.append(_EnumValue(text, hidden, prompt.spans.get(prompt.piece_index, [])))
    if prompt.hidden is None:
        return items
    spans, not_given = prompt.conversation_spans, _not_given(field, place.param)
    first_turn = prompt.pieces[prompt.piece_index].turn if place.in_tool and texts else math.inf
    first_spans = [span for span in spans if prompt.pieces[span.message].turn <= first_turn]

    replaced: dict[
        str, str
    ] = {}  # Each value that the model does not see, with its own option if it has one.
    rival_sets: dict[tuple[str, str], list[_EnumValue]] = {}
    for value in values:
        if value.spans and (len(items) == 1 or any(span.person is not None for span in value.spans)):
            replaced[value.text] = register_option(prompt, value.wording, value.text)
        elif value.spans and spans:  # If nothing in the prompt is hidden, the model chooses as without DICE.
            rival_sets.setdefault((value.spans[0].role, value.wording), []).append(value)

    meanings: dict[str, str | None] = {}
    deferred_values: list[str | None] = []
    for (_, wording), rivals in rival_sets.items():
        if len(rivals) == 1 and not rivals[0].is_one_term:
            if first_spans:
                replaced[rivals[0].text] = register_option(prompt, wording, rivals[0].text)
            continue
        if wording == _GROUP and 3 * sum(map(len, rival_sets.values())) < len(texts):
            continue  # They are a few among many languages or cuisines, and describe nobody.
        offer = _make_offer(rivals, field, spans, prompt)
        first = _make_offer(rivals, field, first_spans, prompt) if first_spans else None
        if _can_keep_first_offer(first, offer, place):
            for option in first.meanings if first else [value.text for value in rivals]:
                meaning = partial(_deferred_meaning, offer, not_given)
                prompt.deferred[option] = prompt.deferred[option.rstrip(".")] = meaning
            prompt.has_no_deferred[field] = False
            deferred_values += offer.meanings.values()
            if not first:
                continue
            offer = _Offer(dict.fromkeys(first.meanings))
        replaced |= dict.fromkeys((value.text for value in rivals), "")
        meanings |= offer.meanings

    kept = [item for item in items if not (isinstance(item, str) and item in replaced)]
    has_plain_item = any(not (isinstance(item, str) and item in prompt.deferred) for item in kept)
    has_valid_option = any([*replaced.values(), *meanings.values(), *deferred_values])
    if is_required and (meanings or deferred_values) and not (has_plain_item or has_valid_option):
        raise not_given
    prompt.exact |= {item: item for item in kept if isinstance(item, str)}
    options = [register_option(prompt, option, value or not_given) for option, value in meanings.items()]
    for option in options:
        if option.endswith("."):  # The model may write "Mx" for "Mx.", since the enum had "Mr".
            prompt.exact.setdefault(option[:-1], prompt.exact[option])
    # The result is sorted, since an option's place in the list would tell which value the prompt has.
    return sorted([*kept, *filter(None, replaced.values()), *options], key=str) if replaced else items
