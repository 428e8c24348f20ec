"""Keeps what a request only asks about as knowledge, or cites."""

from collections.abc import Hashable, Sequence

from dice_hf.text.finding import Text
from dice_hf.text.mentions import NAME, TITLE, Mention
from dice_hf.text.names import stands_alone
from dice_hf.text.people import People
from dice_hf.text.slots import KNOWN, PRONOUN_LINE, slot
from dice_hf.text.units import fold

_PRONOUNS = "pronouns"


def _may_stay(mention: Mention) -> bool:
    """Whether it reads as a topic, and is in no field, heading or address, and after no title."""
    if not mention.topic or mention.kind == TITLE or mention.slot in (KNOWN, PRONOUN_LINE):
        return False
    in_a_field = mention.is_value or stands_alone(mention.first, mention.last)
    return not (in_a_field or mention.title or (mention.kind == NAME and mention.address_gap is not None))


def keep_topics(request: Sequence[Text], known: People) -> None:
    """Drop the mentions of each entity that is a topic wherever the request has it."""
    if not any(mention.topic for text in request for mention in text.mentions):
        return
    people = known.copy()

    def entity(mention: Mention) -> Hashable:
        if mention.kind == NAME:
            return people.identify(mention.person, address=mention.address_gap is not None)
        return _PRONOUNS if slot(mention.slot).pronoun else (fold(mention.text),)

    rows = [[(entity(mention), mention) for mention in text.mentions] for text in request]
    pairs = [pair for text, row in zip(request, rows, strict=True) if not text.piece.aside for pair in row]
    hidden = {*range(len(known.all)), *(key for key, mention in pairs if not _may_stay(mention))}
    # A stop string or a choice shows too little to judge by, so it follows the prompt.
    hidden |= {key for row in rows for key, _ in row} - {key for key, _ in pairs}
    # Nothing says whose a pronoun is, so none stays beside a hidden person.
    if any(key in hidden and slot(mention.slot).one_person for key, mention in pairs):
        hidden.add(_PRONOUNS)
    for text, row in zip(request, rows, strict=True):
        text.mentions = [mention for key, mention in row if key in hidden]
