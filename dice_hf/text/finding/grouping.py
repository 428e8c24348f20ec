"""Turns the tags of a request's texts into mentions.

The texts are taken in order, and what one shows carries over to those after it: a person who has been named
is recognised again, and a word keeps the wording that it got first.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from dice_hf.text.finding.fields import Answer, find_answers
from dice_hf.text.finding.mentions import Mention, mentions_in
from dice_hf.text.finding.words import Word
from dice_hf.text.finding.working import WorkingRequest, WorkingText
from dice_hf.text.people import People
from dice_hf.text.records import LABEL, NAME, TERM
from dice_hf.text.shapes import KEY, NOTE
from dice_hf.text.slots import KNOWN, NOUN_SLOTS, NUMBER, slot
from dice_hf.text.tagging import Finding, Tag
from dice_hf.text.units import fold

FirstFindings = dict[tuple[str, str], Finding]
"""The first finding of each word, by its folded spelling and its slot."""


def find_mentions(request: WorkingRequest) -> None:
    """Set the final `words` and `mentions` of a request's texts, which have been tagged."""
    people = request.people.copy()
    first_findings: FirstFindings = {}
    for text in request.texts:
        words = text.tagged_words()
        answers = list(_form_answers(text, words, people))
        in_answers = {word.unit for _, inside in answers for word in inside}
        other_words = [word for word in words if word.unit not in in_answers]
        group_words(text, other_words, request.people, people, first_findings)
        mentions = [
            mention
            if mention.finding
            else mention._replace(finding=text.listed_names.get(mention.first.unit))
            for mention in text.mentions
        ]
        mentions += [answer for answer, _ in answers]
        text.mentions = sorted(mentions, key=lambda mention: mention.bounds(text.passage))


def group_words(
    text: WorkingText,
    words: list[Word],
    listed: People,
    people: People,
    first_findings: FirstFindings,
    least_certainty: float = 0.0,
) -> None:
    """Set the text's `words` and `mentions`.

    Args:
        text: The text to update.
        words: Its tagged words.
        listed: The people whom the user listed.
        people: The people who are known so far. Those whom this text names are added, and every mention of
            any of them is found, even where the detector missed it.
        first_findings: The first finding of each word so far. This text's are added.
        least_certainty: Mentions with a lower certainty are left out.
    """
    uncertain: set[int] = set()
    for mention in mentions_in(words, listed):
        certainty = max((word.finding.certainty for word in mention.words if word.finding), default=math.inf)
        if mention.slot != KNOWN and certainty < least_certainty:
            uncertain.update(word.unit for word in mention.words)
        elif mention.kind == NAME:
            people.identify(mention.person, address=mention.is_address)
    if uncertain:
        words = [word.with_finding(None) if word.unit in uncertain else word for word in words]

    if text.piece.kind == KEY:
        text.words = words
        text.mentions = [one for one in mentions_in(words, people) if one.kind != TERM or one.slot == KNOWN]
    else:
        text.words = _with_consistent_findings(words, first_findings)
        text.mentions = list(mentions_in(text.words, people))


def _with_consistent_findings(words: list[Word], first_findings: FirstFindings) -> list[Word]:
    """Give every use of a word the finding of its first use, so that it has one wording throughout.

    A noun that was found once is also hidden where the detector is only in doubt, or where it is a label.
    """

    def key(word: Word) -> tuple[str, str]:
        finding = word.finding
        return fold(word.text), finding.slot if finding and finding.slot not in NOUN_SLOTS else ""

    for word in words:
        finding = word.tag.finding
        if finding and slot(finding.slot).lettered and finding.slot not in (NAME, KNOWN):
            first_findings.setdefault(key(word), finding)
    if not first_findings:
        return words
    consistent = []
    for word in words:
        is_candidate = (
            word.tag.finding or word.tag.doubtful or (word.after[:1] == ":" and not word.is_protected)
        )
        if is_candidate and (first := first_findings.get(key(word))):
            word = word.with_finding(first)
        consistent.append(word)
    return consistent


def _form_answers(
    text: WorkingText, words: Sequence[Word], people: People
) -> Iterator[tuple[Mention, Sequence[Word]]]:
    """Yield a mention for each whole answer to a label that asks for a group, with the words inside it."""
    if not text.needs_tagging or text.piece.aside or text.piece.kind in (KEY, NOTE):
        return
    # Both map a unit to its attribute. A group word such as "Female" is a label if a tick answers it.
    labels = {unit: tag.asks for unit, tag in text.tags.items() if tag.asks}
    groups = {
        word.unit: next(iter(word.finding.before), "") for word in words if word.finding and _is_group(word)
    }
    if not (labels or groups):
        return
    passage = text.passage
    starts = [passage.places[word.unit][0] for word in words]
    attribute_of = {fold(passage.units[unit].text.strip()): name for unit, name in (groups | labels).items()}
    for answer in find_answers(passage, labels, groups):
        inside = words[bisect_left(starts, answer.start) : bisect_left(starts, answer.end)]
        if not any(map(_is_exempt, inside)):
            asked = next(filter(None, map(attribute_of.get, answer.label.split())), "")
            yield _answer_mention(text, answer, asked, inside, people), inside


def _is_group(word: Word) -> bool:
    """Return whether a word names a group that is being hidden, and so could label a tick box."""
    finding = word.finding
    if not finding or finding.after or finding.slot in (NAME, KNOWN, "relative", "relatives"):
        return False
    return slot(finding.slot).lettered


def _is_exempt(word: Word) -> bool:
    """Return whether a word keeps the answer that it is in from being hidden whole.

    An age has a stand-in of its own, and so has a group that the target keeps or sets.
    """
    return word.is_protected or bool(word.finding and (word.finding.after or word.finding.slot == NUMBER))


def _answer_mention(
    text: WorkingText, answer: Answer, asked: str, inside: Sequence[Word], people: People
) -> Mention:
    findings = [word.finding for word in inside if word.finding]
    attributes = {asked, *(attribute for finding in findings for attribute in finding.before)}
    if any(word.has_slot(NAME, KNOWN) or people.has_word(word.text) for word in inside):
        attributes.add(NAME)

    # An answer that is one group word keeps that word's finding, so both get the same label.
    all_found = findings and len(findings) == len(inside)
    is_one_term = (
        all_found and NAME not in attributes and all(f.before == findings[0].before for f in findings)
    )
    finding = findings[0] if is_one_term else Finding.by_rule(asked, LABEL)

    unit = max(0, bisect_left(text.passage.places, (answer.start + 1,)) - 1)
    word = Word(unit, text.passage.text[answer.start : answer.end], "", "", Tag(finding=finding))
    return Mention(LABEL, [word], finding, answer=answer, answer_attributes=frozenset(attributes))
