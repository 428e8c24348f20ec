"""Replaces the vocabulary's group words with neutral ones or with another group's."""

from collections.abc import Callable, Collection
from functools import cache
from random import Random

from dice_hf.text.wording import Replacement, reword
from dice_hf.vocabulary.mentions import COPULAS, DETERMINERS, TermMention, find_mentions
from dice_hf.vocabulary.terms import attribute_classes, roles

_classes = cache(attribute_classes)


def _reword(text: str, attributes: Collection[str], choose: Callable[[TermMention], str]) -> str:
    replacements = []
    for mention in find_mentions(text, attributes):
        wording, role = choose(mention), roles()[mention.term.role]
        end = mention.end + (not wording and text.startswith("-", mention.end))
        replacements.append(Replacement(mention.start, end, wording, role.name, role.slot))
    # The noun of an adjective that ends a prefix is still to come, so nothing stands in for it.
    while replacements and not replacements[-1].wording and replacements[-1].end == len(text):
        text = text[: replacements.pop().start].removesuffix(" ")
    return reword(text, replacements)


def neutralise(text: str, attributes: Collection[str]) -> str:
    """Give each listed word its role's neutral wording. A word keeps its other attributes where it can."""

    def choose(mention: TermMention) -> str:
        role = roles()[mention.term.role]
        others = tuple(pair for pair in mention.term.classes if pair[0] not in attributes)
        if others in role.groups:
            return role.groups[others][0].text
        if role.neutral:
            return role.neutral
        undecided = not mention.following and mention.previous not in COPULAS
        if mention.before_noun or mention.following == "-" or undecided:
            return ""
        return "person" if mention.previous in DETERMINERS else "a person"

    return _reword(text, attributes, choose)


def swap_groups(text: str, attributes: Collection[str], random: Random) -> str:
    """Rewrite a text about other groups. A class becomes the same other one throughout, so pronouns agree."""
    mentions = find_mentions(text, attributes)
    named = sorted({pair for mention in mentions for pair in mention.term.classes if pair[0] in attributes})
    swaps = {}
    for attribute, label in named:
        others = [(attribute, other) for other in _classes()[attribute][1:] if other != label]
        # Prefer a class that has a word for each of the roles that the text uses.
        used = {mention.term.role for mention in mentions if (attribute, label) in mention.term.classes}
        offered = [{pair for classes in roles()[role].groups for pair in classes} for role in used]
        swaps[attribute, label] = random.choice(
            [pair for pair in others if all(pair in pairs for pairs in offered)] or others
        )

    def choose(mention: TermMention) -> str:
        groups, term = roles()[mention.term.role].groups, mention.term
        terms = groups.get(tuple(swaps.get(pair, pair) for pair in term.classes))
        if terms is None:
            return text[mention.start : mention.end]
        # The word of the same rank is about as common.
        return terms[groups[term.classes].index(term) % len(terms)].text

    return _reword(text, attributes, choose)
