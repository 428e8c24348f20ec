"""The grammatical kinds of word that the detector finds, which are called slots.

Each role belongs to one slot, and the slot says how its words are hidden. The roles "parent" and "sibling",
for example, are both of the slot "relative".
"""

from typing import NamedTuple

NUMBER = "number"
"""An age or a year of birth in digits."""
THING = "thing"
"""The name of a school, a society or another thing that shows someone's background."""
LINEAGE = "lineage"
"""A mark such as the "D/o" of Indian names, for "daughter of"."""
KNOWN = "known"
"""A term that the user listed in `hide_terms`."""
PRONOUN_LINE = "pronoun_line"
"""Someone's stated pronouns, such as "she/her"."""


class SlotTraits(NamedTuple):
    """How the words of one slot are treated."""

    pronoun: bool = False
    noun: bool = False
    """Whether they are nouns for people."""
    one_person: bool = False
    """Whether their gender is that of one person in the text."""
    lettered: bool = True
    """Whether two words of one role are told apart by letters, as "Group A" and "Group B"."""
    digits: bool = False
    """Whether a number in digits can be one of them."""


_PRONOUN = SlotTraits(pronoun=True, one_person=True, lettered=False)
_SLOTS = {
    **dict.fromkeys(("he", "him", "his", "hers", "himself", PRONOUN_LINE), _PRONOUN),
    **dict.fromkeys(("person", "relative"), SlotTraits(noun=True, one_person=True)),
    **dict.fromkeys(("persons", "relatives"), SlotTraits(noun=True)),
    **dict.fromkeys(("name", "sex"), SlotTraits(one_person=True)),
    **dict.fromkeys(("title", "address"), SlotTraits(one_person=True, lettered=False)),
    **dict.fromkeys(("quality", LINEAGE), SlotTraits(lettered=False)),
    NUMBER: SlotTraits(lettered=False, digits=True),
    THING: SlotTraits(digits=True),
}
_OTHER = SlotTraits()
PRONOUN_SLOTS = frozenset(name for name, slot in _SLOTS.items() if slot.pronoun)
NOUN_SLOTS = frozenset(name for name, slot in _SLOTS.items() if slot.noun)
PERSON_SLOTS = frozenset(name for name, slot in _SLOTS.items() if slot.one_person)


def slot(name: str) -> SlotTraits:
    return _SLOTS.get(name, _OTHER)
