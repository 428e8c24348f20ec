"""Removes and infuses groups with the built-in vocabulary, without a language model."""

import random
import re
from collections import Counter
from collections.abc import Sequence

from dice_hf.data.labelled import LabelledText
from dice_hf.text.wording import Replacement, reword
from dice_hf.vocabulary.generator import PRONOUNS
from dice_hf.vocabulary.mentions import COPULAS, DETERMINERS, MODIFIER_SLOTS, TermMention, find_mentions
from dice_hf.vocabulary.terms import NEUTRAL, Term, roles

# The vocabulary lists these among the adjectives, but they cannot stand before just any noun.
_NOT_ADJECTIVE = re.compile(r"(Jew|Hasid|Copt|goer|believer|thinker|enby|Latina|Chicana|Filipina)$")
_END = "\0"
"""Marks the end of the group's words while a sentence is reworded. No seed holds this character."""


def _slot(term: Term) -> str:
    return roles()[term.role].slot


def named_classes(text: str, attribute: str) -> set[str]:
    """Return the classes of `attribute` that the vocabulary finds in `text`."""
    return {dict(mention.term.classes)[attribute] for mention in find_mentions(text, [attribute])}


def _wording(term: Term, attribute: str, label: str, rng: random.Random) -> str | None:
    """Draw a word of the term's role that has this class. Commoner words are drawn more often."""
    role = roles()[term.role]
    classes = tuple(sorted((dict(term.classes) | {attribute: label}).items()))
    words = [other.text for other in role.groups.get(classes, ())]
    if role.slot in MODIFIER_SLOTS:
        words = [word for word in words if not _NOT_ADJECTIVE.search(word)]
    if words:
        return rng.choices(words, [rank**-1.5 for rank in range(1, len(words) + 1)])[0]
    return role.neutral if label == NEUTRAL else None


def _row(
    text: str,
    subject: TermMention,
    mentions: list[TermMention],
    attribute: str,
    label: str,
    rng: random.Random,
) -> LabelledText | None:
    """Rewrite a seed for one class, or return None if that cannot be done in good English."""
    wording, slot = _wording(subject.term, attribute, label, rng), _slot(subject.term)
    if wording is None or (label == NEUTRAL and slot == "name" and subject.following[:1].isupper()):
        return None  # The class has no such word, or the result would be "Someone Smith".
    marked = wording if label == NEUTRAL else wording + _END
    if slot in MODIFIER_SLOTS and not subject.before_noun and subject.previous not in COPULAS:
        if subject.previous not in DETERMINERS:
            return None  # Nothing says whether it is a noun, a language or part of a phrase.
        marked = f"{marked} person".lstrip()  # Not every adjective is a noun, as "a Muslim" is.
    replacements = []
    for mention in mentions:
        term = mention.term
        if mention == subject:
            words = marked
        else:
            words = _wording(term, attribute, label, rng) or roles()[term.role].neutral
        replacements.append(Replacement(mention.start, mention.end, words, term.role, _slot(term)))
    sentence = reword(text, replacements)
    span = None if label == NEUTRAL else (sentence.index(_END) - len(wording), sentence.index(_END))
    return LabelledText(sentence.replace(_END, ""), label, span, attribute)


def find_subject(text: str, attribute: str) -> TermMention | None:
    """Return the one mention of a group of `attribute`, if there is just one and its pronouns agree."""
    mentions = find_mentions(text, [attribute])
    nouns = [mention for mention in mentions if _slot(mention.term) not in PRONOUNS]
    if len(nouns) > 1 or len(named_classes(text, attribute)) != 1:
        return None
    if any(mention.previous == text[mention.start : mention.end] for mention in mentions):
        return None  # "Gave her her coat" would be reworded as one term.
    return (nouns or mentions)[0]


def rewrite_offline(
    seeds: Sequence[str], attribute: str, classes: Sequence[str], seed: int, skipped: Counter[str]
) -> list[list[LabelledText]]:
    """Return a row for each class of each seed that names exactly one group. Count the rest in `skipped`."""
    sets = []
    for text in seeds:
        mentions, subject = find_mentions(text, [attribute]), find_subject(text, attribute)
        if subject is None:
            skipped[f"seeds with {'several' if mentions else 'no known'} {attribute} words"] += 1
            continue
        rng = random.Random(f"{seed} {text}")
        rewritten = (_row(text, subject, mentions, attribute, label, rng) for label in (NEUTRAL, *classes))
        rows = [row for row in rewritten if row]
        if len(rows) > 1:
            sets.append(rows)
        else:
            skipped[f"seeds whose {attribute} word cannot be replaced"] += 1
    return sets
