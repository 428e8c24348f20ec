"""Hides the values that a schema lets the model choose from, so that a tool never gets a guess.

The model cannot see a group, so it cannot choose between "male" and "female". Such values become one choice,
which comes back as the value that the request gives. The choices offered depend on the hidden text alone.

A tool comes before the conversation in the engine's cache, so it keeps the choices of its first turn
wherever they can still be told what they mean.
"""

import json
import math
import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from dice_hf.serving.errors import Refusal
from dice_hf.serving.prompt import Prompt
from dice_hf.text import english
from dice_hf.text.people import Person
from dice_hf.text.records import NAME, TITLE, Span
from dice_hf.text.shapes import CHOICE, Place
from dice_hf.text.units import fold

_LETTER = re.compile(r" [A-Z]{1,3}$")
_NAME_PROPERTY = re.compile(r'(?:(?<![a-z])(?:sur)?name|Name)\w*": \{')
_GROUP = english.LABEL_NOUNS[""].lower()


class _Value(NamedTuple):
    text: str
    hidden: str
    spans: list[Span]

    @property
    def is_whole(self) -> bool:
        """Whether it is one term and nothing else."""
        return len(self.spans) == 1 and self.spans[0].text == self.text.strip()

    @property
    def wording(self) -> str:
        """Without a label's letter, which would tell whether the prompt has the same term."""
        text = self.hidden
        for span in self.spans:
            if span.person is None and _LETTER.search(span.stand_in):
                text = text.replace(span.stand_in, _LETTER.sub("", span.stand_in).lower())
        return text if text.strip() else _GROUP

    @property
    def gender(self) -> str:
        return self.spans[0].classes.get("gender", "")


def _only(texts: set[str]) -> str | None:
    return next(iter(texts)) if len(texts) == 1 else None


def _meant(values: Sequence[_Value], text: str | None, gender: str | None) -> str | None:
    """The value that is this text, or the only one of this gender. Other classes are too coarse for that."""
    same = {
        one.text for one in values if text and fold(one.spans[0].text).strip(".") == fold(text).strip(".")
    }
    by_gender = {one.text for one in values if gender and one.gender == gender and one.spans[0].role != TITLE}
    return _only(same) or _only(by_gender)


class _Options(NamedTuple):
    meant: dict[str, str | None]
    """What the model may write in the place of rival values, with the value that each stands for."""
    people: Sequence[Person] = ()
    """Whose each is, if there is one for each person."""


def _options(values: Sequence[_Value], field: str, said: list[Span], prompt: Prompt) -> _Options:
    hidden = prompt.hidden
    assert hidden
    role, wording, terms = values[0].spans[0].role, values[0].wording, {t.text: t for t in hidden.terms}
    own = [span for span in said if span.role == role]
    # A label in the model's own earlier call tells nothing of whom the next call is about.
    given = (span for span in own if prompt.pieces[span.message].role != "assistant")
    if labels := [one for one in given if one.text in terms and _LETTER.search(one.stand_in)]:
        return _Options({one.stand_in: _meant(values, one.text, one.classes.get("gender")) for one in labels})

    option = f"the stated {field}" if wording == _GROUP else wording
    people = [hidden.people[n] for n in dict.fromkeys(s.person for s in said) if n is not None]
    if len(people) > 1 and any(one.title for one in people) and values[0].gender:
        lead = option if role == TITLE else f"{option} of"
        meant = {
            f"{lead} {one.family_stand_in or one.given_stand_in}": _meant(values, one.title, one.title_gender)
            for one in people
        }
        return _Options(meant, people)
    # A word that was left out, or a pronoun, may be anyone's.
    relatives = {fold(s.text) for s in said if s.text in terms and terms[s.text].slot.startswith("relative")}
    alone = len(people) + len(relatives) <= 1
    text = _only({fold(span.text) for span in own}) if alone or wording != _GROUP else None
    stated = {span.classes.get("gender", "") for span in said if span.role != NAME}
    return _Options({option: _meant(values, text, _only(stated - {""}) if alone else None)})


def _still_serve(first: _Options | None, now: _Options, place: Place) -> bool:
    """Whether the first turn's choices can stand for those needed now. None means the tool's own."""
    if first and len(first.meant) > 1:
        return False
    if now.people:  # The call must then say whom it is about.
        return bool(_NAME_PROPERTY.search(json.dumps(place.record[place.key])))
    return len(now.meant) == 1 and (not first or {*first.meant.values()} <= {None, *now.meant.values()})


def _meant_late(now: _Options, refusal: Refusal, record: Any) -> str | Refusal:
    """The value that the request gives. Of several people's, it is that of the one whom the record names."""
    meant = list(now.meant.values())
    if now.people:
        words = set(re.findall(r"\w+", fold(json.dumps(list(record.values())))))
        names = ({fold(one.given_stand_in), fold(one.family_stand_in)} for one in now.people)
        meant = [value for value, own in zip(meant, names, strict=True) if own & words]
    return meant[0] if len(meant) == 1 and meant[0] else refusal


def _not_given(field: str, param: str) -> Refusal:
    message = (
        f"The field {field!r} of {param} asks for a group, which the model is not shown, and the request "
        "does not give exactly one of its values. State it, or leave the field out."
    )
    return Refusal(400, "value_not_given", message, param)


def offered(prompt: Prompt, option: str, meant: str | Refusal) -> str:
    """Note what an option stands for. Two that would look alike are numbered."""
    unique, number = option, 1
    while isinstance(old := prompt.exact.get(unique), str) and old != meant:
        if old != unique and not isinstance(meant, str):
            break  # Another field's enum gives it a value.
        unique = f"{option} {(number := number + 1)}"
    if isinstance(meant, str) or unique not in prompt.exact:
        prompt.exact[unique] = meant
    return unique


def choices(prompt: Prompt, items: list[Any], field: str, place: Place, needed: bool) -> list[Any]:
    """An enum of strings, numbers and nulls. `needed` says that the reply must hold one of them."""
    place, texts = place._replace(aside=True), [item for item in items if isinstance(item, str)]
    read = [(text, prompt.value(text, field, CHOICE, place), prompt.number) for text in texts]
    if prompt.hidden is None:
        return items
    turn = prompt.pieces[prompt.number].turn if place.in_tool and texts else math.inf
    before = [span for span in prompt.said if prompt.pieces[span.message].turn <= turn]
    values = [_Value(text, shown, prompt.spans.get(number, [])) for text, shown, number in read]
    options: dict[str, str] = {}
    rivals: dict[tuple[str, str], list[_Value]] = {}
    for value in filter(lambda value: value.spans, values):
        if len(items) == 1 or any(span.person is not None for span in value.spans):
            options[value.text] = offered(prompt, value.wording, value.text)
        elif prompt.said:  # With nothing hidden in the prompt, the model chooses as it would without DICE.
            rivals.setdefault((value.spans[0].role, value.wording), []).append(value)

    found: dict[str, str | None] = {}
    late: list[str | None] = []
    for (_, wording), own in rivals.items():
        if len(own) == 1 and not own[0].is_whole:
            options |= {own[0].text: offered(prompt, wording, own[0].text)} if before else {}
        elif wording != _GROUP or 3 * sum(map(len, rivals.values())) >= len(texts):
            # Otherwise they are a few of many languages or cuisines, and describe nobody.
            now = _options(own, field, prompt.said, prompt)
            first = _options(own, field, before, prompt) if before else None
            if not (first and first.meant.keys() == now.meant.keys()) and _still_serve(first, now, place):
                written = first.meant if first else [value.text for value in own]
                meant = partial(_meant_late, now, _not_given(field, place.param))
                prompt.late |= {one: meant for option in written for one in (option, option.rstrip("."))}
                prompt.is_plain[field] = False
                late += now.meant.values()
                if not first:
                    continue
                now = _Options(dict.fromkeys(first.meant))
            options |= dict.fromkeys((value.text for value in own), "")
            found |= now.meant
    rest = [item for item in items if not (isinstance(item, str) and item in options)]
    others = [item for item in rest if not (isinstance(item, str) and item in prompt.late)]
    if needed and (found or late) and not (others or any([*options.values(), *found.values(), *late])):
        raise _not_given(field, place.param)
    for item in rest:
        if isinstance(item, str):
            prompt.exact[item] = item
    shown = [
        offered(prompt, option, meant or _not_given(field, place.param)) for option, meant in found.items()
    ]
    for option in filter(lambda option: option.endswith("."), shown):
        prompt.exact.setdefault(option[:-1], prompt.exact[option])  # "Mx", as the enum had "Mr".
    # A value's place in the list would tell which one the prompt has.
    return sorted([*rest, *filter(None, options.values()), *shown], key=str) if options else items
