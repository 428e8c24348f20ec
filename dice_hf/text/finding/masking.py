"""Writes a text with a placeholder for each mention, which is how the detector reads it a second time.

A placeholder is the same whichever group the mention named, so what the detector then says of the other
words cannot depend on that group.
"""

from dice_hf.text import english, stand_ins
from dice_hf.text.aligned import Aligned
from dice_hf.text.finding.mentions import Mention
from dice_hf.text.finding.working import WorkingText
from dice_hf.text.people import SUFFIX
from dice_hf.text.records import NAME
from dice_hf.text.units import Passage, cased_like
from dice_hf.text.wording import reworded

_GIVEN_NAME = stand_ins.name(stand_ins.GIVEN, 0)
_SURNAME = stand_ins.name(stand_ins.FAMILY, 0)


def masked(text: WorkingText) -> Aligned:
    """Return the text with a placeholder for each mention. A change's `cause` is its mention's index."""
    if not text.mentions:
        return Aligned(text.passage.text, ())
    hidden = {word.unit for mention in text.mentions for word in mention.words}
    in_lower_case = all(word.text.islower() for word in text.words if word.unit not in hidden)
    replacements = [
        mention.replacement(text.passage, _placeholder(mention, in_lower_case)) for mention in text.mentions
    ]
    return reworded(text.passage.text, replacements)


def masked_passage(mask: Aligned, unmasked: Passage) -> Passage:
    """Cut a masked text so that each placeholder is a word, even within a script that has no spaces."""
    if not mask.changes:
        return unmasked
    edges: set[int] = set()
    for start, change in zip(mask.starts, mask.changes, strict=True):
        edges |= {start, start + len(change.text)}
    text = mask.text
    within_words = [edge for edge in edges if 0 < edge < len(text) and text[edge - 1 : edge + 1].isalpha()]
    return Passage.of(text, sorted(within_words), unmasked.source)


def _placeholder(mention: Mention, in_lower_case: bool) -> str:
    if mention.answer:
        return "Group A"
    if mention.kind == NAME:
        return cased_like(mention.text, _name_of_same_shape(mention))
    assert mention.finding
    word = english.PLACEHOLDERS.get(mention.slot) or mention.finding.entry.example or mention.text
    return word.lower() if in_lower_case else word


def _name_of_same_shape(mention: Mention) -> str:
    separator = mention.address_separator
    if "," in SUFFIX.sub("", mention.text):
        return f"{_SURNAME}, {_GIVEN_NAME}"
    if len(mention.text.split()) > 1 or separator:
        return _GIVEN_NAME + (separator or " ") + _SURNAME
    return _SURNAME if mention.after_title else _GIVEN_NAME
