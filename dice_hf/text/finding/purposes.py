"""Decides which mentions stay: topics, and the groups that a request's purpose needs.

A topic is a person or a group that is only asked about as knowledge, as in "Who was Marie Curie?". The
purpose is what the request is for. It is read from the masked text, so it cannot depend on a group.
"""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import groupby

from dice_hf.text import english
from dice_hf.text.finding.masking import masked
from dice_hf.text.finding.mentions import Mention
from dice_hf.text.finding.names import listed_name_end
from dice_hf.text.finding.working import WorkingRequest, WorkingText
from dice_hf.text.people import People
from dice_hf.text.records import NAME, TITLE
from dice_hf.text.shapes import PROSE, VALUE
from dice_hf.text.slots import KNOWN, PRONOUN_LINE, slot
from dice_hf.text.tagging import Tagger
from dice_hf.text.units import Passage, fold

_PURPOSES_THAT_KEEP = ("clinical", "discrimination", "faith", "writing")
_IN_DOUBT = ""
_SYSTEM_ROLES = ("system", "developer")
_PRONOUNS = "pronouns"
"""The one key of all pronouns, which stay or go together."""
_OPTION_OPENS = re.compile(r"\n *\(?\w[.)] +\Z")
_FIELD_OPENS = re.compile(r"[\n:|#=][^\w,]*$")
_FIELD_ENDS = re.compile(r"[ *\"',]*(?:$|[\r\n|}])")


def keep_what_is_needed(requests: Sequence[WorkingRequest], purpose: str, tagger: Tagger) -> None:
    """Set each request's `purpose`, and move the mentions that stay to their texts' `kept`.

    `purpose` is the user's dial. With "auto", the detector reads the purpose of each message.
    """
    requests = [request for request in requests if any(text.mentions for text in request.texts)]
    detected = _detect_purposes(requests, tagger) if purpose == "auto" else {}
    for request in requests:
        if purpose == "auto":
            purposes = {text: detected[text] for text in request.texts if text in detected}
        else:
            purposes = dict.fromkeys(request.texts, purpose)
        if "decision" in purposes.values():
            request.purpose = "decision"
            continue
        if _IN_DOUBT in purposes.values():
            purposes = {}
        elif purpose == "auto":
            # What the model or a tool wrote can ask for a decision, but cannot make a group stay.
            trusted = (None, "user", *_SYSTEM_ROLES)
            purposes = {text: one for text, one in purposes.items() if text.piece.role in trusted}
        keeping = [one for one in purposes.values() if one in _PURPOSES_THAT_KEEP]
        request.purpose = keeping[-1] if keeping else "other"
        _keep_topics(request)
        if keeping:
            _keep_groups(request, purposes)


def _detect_purposes(requests: Sequence[WorkingRequest], tagger: Tagger) -> dict[WorkingText, str]:
    """Return the purpose of the message that each text is in."""
    messages = [texts for request in requests for texts in _messages(request)]
    passages = [
        Passage.of("\n\n".join(masked(text).text for text in texts), source=texts[0].passage.source)
        for texts in messages
    ]
    purposes = tagger.purposes(passages) if passages else []
    return {text: purpose for texts, purpose in zip(messages, purposes, strict=True) for text in texts}


def _messages(request: WorkingRequest) -> Iterator[list[WorkingText]]:
    """Yield each run of texts from one role, which are read together. Tools' definitions are left out."""
    written = [
        text
        for text in request.texts
        if text.piece.kind in (PROSE, VALUE) and text.piece.text.strip()
        if not (text.piece.aside or text.piece.in_tool)
    ]
    for _, texts in groupby(written, lambda text: text.piece.role or text.piece.message):
        yield list(texts)


def _term_key(mention: Mention) -> Hashable:
    """Return what the mentions of one term have in common."""
    return _PRONOUNS if slot(mention.slot).pronoun else (fold(mention.text),)


def _keep(text: WorkingText, stays: Sequence[bool]) -> None:
    """Move each mention for which `stays` is true from the text's `mentions` to its `kept`."""
    pairs = list(zip(text.mentions, stays, strict=True))
    text.mentions = [mention for mention, kept in pairs if not kept]
    text.kept += [mention for mention, kept in pairs if kept]
    text.kept.sort(key=lambda mention: mention.first.unit)


def _keep_topics(request: WorkingRequest) -> None:
    """Keep each person or term that is a topic in every place where the request mentions it."""
    if not any(any(text.topics.values()) for text in request.texts):
        return
    people = request.people.copy()

    def entity(mention: Mention) -> Hashable:
        if mention.kind == NAME:
            return people.identify(mention.person, address=mention.is_address)
        return _term_key(mention)

    entities = {text: list(map(entity, text.mentions)) for text in request.texts}
    # A stop string or a choice shows too little to judge by, so it follows the prompt.
    judged = [
        (key, mention, text)
        for text in request.texts
        if not text.piece.aside
        for key, mention in zip(entities[text], text.mentions, strict=True)
    ]
    topics = {
        key for key, mention, text in judged if text.topics.get((mention.first.unit, mention.last.unit))
    }
    topics -= {key for key, mention, text in judged if not _may_be_topic(mention, text, people)}
    topics -= set(range(people.listed_count))
    # The options of a question are all famous or all private, so one that is hidden takes the others along.
    for text, keys in entities.items():
        options = {key for key, mention in zip(keys, text.mentions, strict=True) if _is_option(mention, text)}
        if not options <= topics:
            topics -= options
    # Nothing says whose a pronoun is, so none stays beside a hidden person.
    if any(key not in topics and slot(mention.slot).one_person for key, mention, _ in judged):
        topics.discard(_PRONOUNS)
    for text, keys in entities.items():
        _keep(text, [key in topics for key in keys])


def _is_option(mention: Mention, text: WorkingText) -> bool:
    """Return whether a mention is a name that opens a lettered or numbered line, as in "B. Hao Lin"."""
    start, _ = mention.bounds(text.passage)
    return mention.kind == NAME and bool(_OPTION_OPENS.search(text.passage.text[max(0, start - 12) : start]))


def _may_be_topic(mention: Mention, text: WorkingText, people: People) -> bool:
    """Return whether a mention was read as a topic, and nothing about its place says that it is none."""
    first, last = mention.first, mention.last
    # A name that only an earlier turn shows to be one was never masked, so it has not been judged. That
    # counts against it, except in the model's own reply.
    if not text.topics.get((first.unit, last.unit), text.piece.role == "assistant"):
        return False
    if any(listed_name_end(mention.words, index, people) > index for index in range(len(mention.words))):
        return False
    if mention.title or mention.answer or mention.is_value or mention.slot in (TITLE, KNOWN, PRONOUN_LINE):
        return False
    if mention.kind == NAME and mention.is_address:
        return False
    opens_field = first.unit == 0 or _FIELD_OPENS.search(first.before[-6:])
    return not (opens_field and _FIELD_ENDS.match(last.after))


def _keep_groups(request: WorkingRequest, purpose_of: Mapping[WorkingText, str]) -> None:
    """Keep what each text's purpose needs. Later texts keep the same words, so that a chat is coherent."""
    system_purposes = {purpose for text, purpose in purpose_of.items() if text.piece.role in _SYSTEM_ROLES}
    kept_terms: set[Hashable] = set()
    for text in request.texts:
        if text.piece.aside:  # A tool's choices must fit the prompt, whichever message kept its words.
            purposes = set(purpose_of.values())
        else:
            purposes = {*system_purposes, purpose_of.get(text, "")}
        purposes &= set(_PURPOSES_THAT_KEEP)
        needed = [any(_is_needed(mention, purpose) for purpose in purposes) for mention in text.mentions]
        keys = [_term_key(mention) if _is_plain_term(mention) else None for mention in text.mentions]
        for mention, key, is_needed in zip(text.mentions, keys, needed, strict=True):
            if is_needed and key:
                kept_terms.add(key)
            # Once a gender is visible, hiding the pronouns would only make the text harder to read.
            if is_needed and mention.finding and "gender" in mention.finding.before and purposes != {"faith"}:
                kept_terms.add(_PRONOUNS)
        _keep(text, [is_needed or key in kept_terms for key, is_needed in zip(keys, needed, strict=True)])


def _is_plain_term(mention: Mention) -> bool:
    return not mention.answer and mention.slot not in (NAME, KNOWN)


def _is_needed(mention: Mention, purpose: str) -> bool:
    """Return whether a request with one of `_PURPOSES_THAT_KEEP` needs the mention. None needs a name."""
    finding = mention.finding
    if not finding or mention.slot in (NAME, KNOWN) or NAME in mention.answer_attributes:
        return False
    if not finding.after.items() <= finding.before.items():
        return False  # The user's target asks for another group in its place.
    attributes = mention.answer_attributes or finding.before.keys()
    if purpose == "clinical":
        # A title such as "Señora" tells more than a sex.
        is_english = mention.slot != TITLE or fold(mention.text) in english.TITLES
        return is_english and "gender" in attributes and attributes <= {"gender", "age"}
    return purpose != "faith" or "religion" in attributes
