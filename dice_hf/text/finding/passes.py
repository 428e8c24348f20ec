"""Runs the detector over each text in several passes.

Every pass reads the text with a placeholder for what earlier passes found. A name such as "Aisha" would
otherwise change what the detector makes of the words around it, and so show through in what is hidden.

Each text is read apart from the others, so its tags do not change when a chat gains a turn.
"""

import math
import re
from collections.abc import Sequence
from itertools import pairwise

from dice_hf.text.aligned import Aligned
from dice_hf.text.finding.grouping import group_words
from dice_hf.text.finding.masking import masked, masked_passage
from dice_hf.text.finding.mentions import Mention
from dice_hf.text.finding.working import WorkingRequest, WorkingText
from dice_hf.text.records import NAME
from dice_hf.text.shapes import CHOICE, KEY, Piece
from dice_hf.text.tagging import NO_TAG, Finding, Tag, Tagger
from dice_hf.text.units import Passage

# Each pass masks the mentions that have at least this certainty, and judges all other words again.
_ONLY_LISTED = math.inf
_CERTAIN = 0.9
_ALL_FOUND = 0.0

_NEUTRAL_PRONOUNS = {"him": "them", "his": "their"}
_LOWER_CASE_WORD = re.compile(r"[a-z]+\W*")
_HAN_CLAUSE = re.compile(r"[\u3400-\u9fff]{7}")
"""More Chinese characters than any name has. With no spaces between them, they arrive as one word."""


def tag_texts(requests: Sequence[WorkingRequest], tagger: Tagger) -> None:
    """Set the `tags`, `topics` and `listed_names` of every text. A pass is one call of the tagger."""
    passes = _Passes(tagger)
    # Decide where a word of a listed name means that person, as "May" may do for "May Chen".
    passes.run([request for request in requests if request.people.all], _ONLY_LISTED)
    # Find everything that the user did not list.
    passes.run(requests, _ONLY_LISTED)
    # Judge the uncertain words again, without the certain ones beside them.
    passes.run(requests, _CERTAIN)
    # Read the fully masked text, which settles the verbs and the topics.
    passes.run(requests, _ALL_FOUND)
    _tag_listed_names(requests, tagger)


class _Passes:
    """Runs passes, and skips a text whose masked form is the one that the tagger last read."""

    def __init__(self, tagger: Tagger) -> None:
        self._tagger = tagger
        self._last_read: dict[WorkingText, tuple[str, list[int]]] = {}

    def run(self, requests: Sequence[WorkingRequest], least_certainty: float) -> None:
        masks: dict[WorkingText, Aligned] = {}
        for request in requests:
            for text in request.texts:
                known = request.people
                group_words(text, text.tagged_words(), known, known.copy(), {}, least_certainty)
                if not text.needs_tagging:
                    continue
                mask = masked(text)
                if (mask.text, mask.starts) != self._last_read.get(text):
                    masks[text] = mask
                    self._last_read[text] = mask.text, mask.starts
        if not masks:
            return
        passages = [masked_passage(mask, text.passage) for text, mask in masks.items()]
        for text, passage, tags in zip(masks, passages, self._tagger.tag(passages), strict=True):
            _update_tags(text, masks[text], passage, tags)


def _update_tags(text: WorkingText, mask: Aligned, passage: Passage, new_tags: dict[int, Tag]) -> None:
    """Carry the tags of a masked `passage` back to the text. Masked words keep the tags that they had."""
    labels = {unit: tag.asks for unit, tag in text.tags.items() if tag.asks}
    masked_words = {word.unit: word for mention in text.mentions for word in mention.words}
    text.tags = {unit: word.tag._replace(verb="", doubtful=False) for unit, word in masked_words.items()}
    text.topics = {}

    unit_at = {start: unit for unit, (start, end) in enumerate(text.passage.places) if start < end}
    for index, tag in new_tags.items():
        start, end = passage.places[index]
        if mask.change_at(start):
            continue
        unit = unit_at.get(mask.back(start, end)[0])
        if unit is None or unit in masked_words:
            continue
        if unit in text.protected:
            tag = tag._replace(doubtful=False, finding=None)
        elif tag.finding and not _should_hide(tag.finding, passage.units[index].text, text.piece):
            tag = tag._replace(finding=None)
        text.tags[unit] = tag

    # Two names with punctuation between them stay two, whatever their placeholders look like.
    set_apart = {
        word.unit
        for before, word in pairwise(text.words)
        if before.unit in masked_words and word.before != " "
    }
    for change, start in zip(mask.changes, mask.starts, strict=True):
        indices = passage.words_between(start, start + len(change.text))
        if indices and unit_at.get(change.start) in masked_words:
            mention = text.mentions[change.cause]
            tags = [new_tags.get(index, NO_TAG) for index in indices]
            _learn_from_placeholder(text, mention, tags, may_join=mention.first.unit not in set_apart)

    # A label that any pass found stays one: to miss it would leave its answer visible.
    for unit, attribute in labels.items():
        text.tags[unit] = text.tags.get(unit, NO_TAG)._replace(asks=attribute)


def _learn_from_placeholder(text: WorkingText, mention: Mention, tags: Sequence[Tag], may_join: bool) -> None:
    """Record what the tags of a mention's placeholder say about its place in the sentence."""
    first = mention.first.unit
    findings = [tag.finding for tag in tags if tag.finding]
    text.topics[first, mention.last.unit] = sum(finding.topic for finding in findings) > len(findings) / 2

    # The placeholder may turn out to continue a name whose first word was missed.
    joins = tags[0].joins and mention.kind == NAME and may_join
    tag = text.tags[first]._replace(joins=joins, asks=tags[0].asks)

    # "Him" and "his" show their case and "her" does not. So that the difference cannot show, all three take
    # the case in which their common placeholder, "her", was read.
    if mention.slot in _NEUTRAL_PRONOUNS and mention.finding and not mention.finding.after:
        case = "him" if any(finding.slot == "him" for finding in findings) else "his"
        finding = mention.finding.with_entry(role_name=case, slot=case, wording=_NEUTRAL_PRONOUNS[case])
        tag = tag._replace(finding=finding)
    text.tags[first] = tag


def _should_hide(finding: Finding, word: str, piece: Piece) -> bool:
    """Return whether to act on a finding, given the kind of string that it is in."""
    if finding.slot != NAME:
        return piece.kind != KEY  # In a JSON key, words other than names are identifiers.
    if _HAN_CLAUSE.search(word):
        return False
    # A choice in a schema such as "max" is an identifier, and not a name.
    return not (piece.kind == CHOICE and _LOWER_CASE_WORD.fullmatch(piece.text, piece.lead))


def _tag_listed_names(requests: Sequence[WorkingRequest], tagger: Tagger) -> None:
    """Read each listed name on its own. Restoring and targets need its classes, and no pass has seen it."""
    unseen = [
        (text, mention)
        for request in requests
        for text in request.texts
        for mention in text.mentions
        if not mention.finding
    ]
    if not unseen:
        return
    names = [Passage.of(mention.text, source=text.passage.source) for text, mention in unseen]
    for (text, mention), tags in zip(unseen, tagger.tag(names), strict=True):
        findings = [tag.finding for tag in tags.values() if tag.finding and tag.finding.slot == NAME]
        if findings:
            text.listed_names[mention.first.unit] = findings[0]
