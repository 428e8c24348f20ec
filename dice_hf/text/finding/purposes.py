"""Decides which mentions stay: topics, and the groups that a request's purpose needs.

The purpose is read with a placeholder for every mention, so it cannot depend on anyone's group.
"""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import compress, groupby

from dice_hf.text import english
from dice_hf.text.finding.mentions import NAME, TITLE, Mention
from dice_hf.text.finding.names import listed_end
from dice_hf.text.finding.passes import Request, Text, masked
from dice_hf.text.memory import Memory
from dice_hf.text.people import People
from dice_hf.text.shapes import PROSE, VALUE
from dice_hf.text.slots import KNOWN, PRONOUN_LINE, slot
from dice_hf.text.tagging import Tagger
from dice_hf.text.units import Passage, fold

_KEEPING = ("clinical", "discrimination", "faith", "writing")
_SYSTEM = ("system", "developer")
_PRONOUNS = "pronouns"
_FIELD_OPENS = re.compile(r"[\n:|#=][^\w,]*$")
_FIELD_ENDS = re.compile(r"[ *\"',]*(?:$|[\r\n|}])")


def _is_topic(mention: Mention, text: Text, known: People) -> bool:
    """Whether it reads as a topic, and is in no field, heading or address, and after no title."""
    first, last = mention.first, mention.last
    # A name that only an earlier turn shows to be one has not been judged. The model's own use of it is free.
    if not text.reading.topics.get((first.unit, last.unit), text.piece.role == "assistant"):
        return False
    if any(listed_end(mention.words, index, known) > index for index in range(len(mention.words))):
        return False
    alone = (not first.unit or _FIELD_OPENS.search(first.before[-6:])) and _FIELD_ENDS.match(last.after)
    marked = mention.title or mention.answer or (mention.kind == NAME and mention.address_gap is not None)
    return not (alone or marked or mention.is_value or mention.slot in (TITLE, KNOWN, PRONOUN_LINE))


def _term(mention: Mention) -> Hashable:
    return _PRONOUNS if slot(mention.slot).pronoun else (fold(mention.text),)


def _keep(text: Text, stays: Sequence[bool]) -> None:
    pairs = list(zip(text.mentions, stays, strict=True))
    text.mentions = [mention for mention, kept in pairs if not kept]
    text.kept = sorted([*text.kept, *(one for one, kept in pairs if kept)], key=lambda one: one.first.unit)


def _keep_topics(request: Request) -> None:
    """Keep the mentions of each person or term that is a topic wherever the request has it."""
    if not any(any(text.reading.topics.values()) for text in request.texts):
        return
    people = request.people.copy()

    def entity(one: Mention) -> Hashable:
        return (
            people.identify(one.person, address=one.address_gap is not None)
            if one.kind == NAME
            else _term(one)
        )

    rows = {text: [(entity(mention), mention) for mention in text.mentions] for text in request.texts}
    # A stop string or a choice shows too little to judge by, so it follows the prompt.
    said = [(key, one, text) for text, row in rows.items() if not text.piece.aside for key, one in row]
    topics = {key for key, one, text in said if text.reading.topics.get((one.first.unit, one.last.unit))}
    topics -= {*range(people.known), *(key for key, one, text in said if not _is_topic(one, text, people))}
    # Nothing says whose a pronoun is, so none stays beside a hidden person.
    if any(key not in topics and slot(one.slot).one_person for key, one, _ in said):
        topics.discard(_PRONOUNS)
    for text, row in rows.items():
        _keep(text, [key in topics for key, _ in row])


def _is_needed(mention: Mention, purpose: str) -> bool:
    """Whether a request with this purpose needs the mention. No purpose needs a name."""
    finding, is_name = mention.finding, mention.slot in (NAME, KNOWN) or NAME in mention.holds
    if not finding or is_name or purpose not in _KEEPING:
        return False
    if not finding.after.items() <= finding.before.items():
        return False  # The user's target asks for another group in its place.
    attributes = mention.holds or finding.before.keys()
    if purpose == "clinical":
        # A title such as "Señora" tells more than a sex.
        is_plain = mention.slot != TITLE or fold(mention.text) in english.TITLES
        return is_plain and "gender" in attributes and attributes <= {"gender", "age"}
    return purpose != "faith" or "religion" in attributes


def _keep_groups(request: Request, chosen: Mapping[Text, str]) -> None:
    """Keep what each text's purpose needs. Later texts keep the same words, so that a chat is coherent."""
    throughout = {purpose for text, purpose in chosen.items() if text.piece.role in _SYSTEM}
    words: set[Hashable] = set()
    for text in request.texts:
        # A tool's choices must fit the prompt, wherever it is that a purpose kept its words.
        purposes = set(chosen.values()) if text.piece.aside else {*throughout, chosen.get(text, "")}
        needed = [any(_is_needed(one, purpose) for purpose in purposes) for one in text.mentions]
        keys = [None if one.answer or one.slot in (NAME, KNOWN) else _term(one) for one in text.mentions]
        words.update(filter(None, compress(keys, needed)))
        shown = (one.finding.before for one in compress(text.mentions, needed) if one.finding)
        if purposes.intersection(_KEEPING) != {"faith"} and any("gender" in classes for classes in shown):
            words.add(_PRONOUNS)
        _keep(text, [stays or key in words for stays, key in zip(needed, keys, strict=True)])


def _messages(request: Request) -> Iterator[list[Text]]:
    """Yield the texts in a row from one role, which are read together. Tools' definitions are not read."""
    pieces = (text for text in request.texts if text.piece.kind in (PROSE, VALUE))
    written = (
        text for text in pieces if not (text.piece.aside or text.piece.in_tool) and text.piece.text.strip()
    )
    return (list(texts) for _, texts in groupby(written, lambda text: text.piece.role or text.piece.message))


def _read(
    requests: Sequence[Request], tagger: Tagger, memories: Mapping[Text, Memory | None]
) -> dict[Text, str]:
    """Return the purpose of the message that each text is in."""
    messages = [texts for request in requests for texts in _messages(request)]
    masks = ["\n\n".join(masked(text).text for text in texts) for texts in messages]
    own = [memories[texts[0]] for texts in messages]
    kept = [memory.get(mask) if memory else None for mask, memory in zip(masks, own, strict=True)]
    unread = list(dict.fromkeys(mask for mask, purpose in zip(masks, kept, strict=True) if purpose is None))
    fresh = dict(zip(unread, tagger.purposes(list(map(Passage.of, unread))) if unread else (), strict=True))
    found: dict[Text, str] = {}
    for texts, mask, memory, purpose in zip(messages, masks, own, kept, strict=True):
        if memory and purpose is None:
            memory.put(mask, fresh[mask])
        found |= dict.fromkeys(texts, fresh[mask] if purpose is None else purpose)
    return found


def keep_what_is_needed(
    requests: Sequence[Request], purpose: str, tagger: Tagger, memories: Mapping[Text, Memory | None]
) -> None:
    """Set each request's `purpose`, and move the mentions that stay to their texts' `kept`."""
    requests = [request for request in requests if any(text.mentions for text in request.texts)]
    read = _read(requests, tagger, memories) if purpose == "auto" else {}
    for request in requests:
        said = {text: read[text] for text in request.texts if text in read}
        if purpose != "auto":
            chosen = dict.fromkeys(request.texts, purpose)
        elif {"decision", ""}.isdisjoint(said.values()):
            # What the model or a tool wrote can ask for a decision, but cannot make a group stay.
            chosen = {text: one for text, one in said.items() if text.piece.role in (None, "user", *_SYSTEM)}
        else:
            chosen = {}
        if "decision" in (purpose, *said.values()):
            request.purpose = "decision"
            continue
        request.purpose = next((one for one in reversed(chosen.values()) if one in _KEEPING), "other")
        _keep_topics(request)
        if request.purpose != "other":
            _keep_groups(request, chosen)
