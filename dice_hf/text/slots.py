"""The kinds of word that the detector finds. Each role has a slot, which says how its words are treated."""

from typing import NamedTuple

NUMBER, THING, KNOWN, PRONOUN_LINE = "number", "thing", "known", "pronoun_line"


class Slot(NamedTuple):
    pronoun: bool = False
    noun: bool = False
    """A noun for people. After "the" or "your", a reply gets it back."""
    one_person: bool = False
    """Its gender is that of someone in the text."""
    lettered: bool = True
    """Two words of one role are told apart, as "Group A" and "Group B", and a reply gets them back."""
    digits: bool = False
    """Numbers may be of it."""


_PRONOUN = Slot(pronoun=True, one_person=True, lettered=False)
_SLOTS = {
    **dict.fromkeys(("he", "him", "his", "hers", "himself", PRONOUN_LINE), _PRONOUN),
    **dict.fromkeys(("person", "relative"), Slot(noun=True, one_person=True)),
    **dict.fromkeys(("persons", "relatives"), Slot(noun=True)),
    **dict.fromkeys(("name", "sex"), Slot(one_person=True)),
    **dict.fromkeys(("title", "address"), Slot(one_person=True, lettered=False)),
    **dict.fromkeys(("quality", "lineage"), Slot(lettered=False)),
    NUMBER: Slot(lettered=False, digits=True),
    THING: Slot(digits=True),
}
_OTHER = Slot()
PRONOUN_SLOTS = frozenset(name for name, slot in _SLOTS.items() if slot.pronoun)
NOUN_SLOTS = frozenset(name for name, slot in _SLOTS.items() if slot.noun)
PERSON_SLOTS = frozenset(name for name, slot in _SLOTS.items() if slot.one_person)


def slot(name: str) -> Slot:
    return _SLOTS.get(name, _OTHER)
