"""Turns text with tagged people into labelled text, and puts other names in their places."""

from collections.abc import Iterator
from functools import cache
from itertools import groupby

from dice_hf.data import vocabulary
from dice_hf.data.documents.grammar import recased
from dice_hf.data.documents.labels import SOME, UNKNOWN, Part, name_part, respelled, unknown
from dice_hf.data.documents.persons import Namer
from dice_hf.data.documents.public import OUTSIDE, PERSON, UNSURE, Tagged
from dice_hf.data.mentions import find_mentions
from dice_hf.data.vocabulary import Term
from dice_hf.text.compounds import cuts
from dice_hf.text.units import LETTERS

_OF_PLACES = ("origin", "country", "name")


@cache
def _doubtful() -> dict[str, str]:
    """Words of any term, each with its slot: their sense here is not known."""
    roles = [*vocabulary.optional_roles().values(), *vocabulary.roles().values()]
    common = set(vocabulary.common_words()[:3000])
    return {
        word: role.slot
        for role in roles
        for term in role.terms
        for word in LETTERS.findall(term.text.lower())
        if word == term.text.lower() or word not in common
    }


def _other(word: str, kind: str, term: Term | None) -> Part:
    slot = _doubtful().get(word.lower())
    if kind == UNSURE:
        return unknown(word)
    if kind == OUTSIDE and term and term.role not in _OF_PLACES:
        return respelled(term, word)
    if kind == "MISC":
        # Nationalities and faiths are tagged so, and the vocabulary does not have them all.
        return unknown(word)
    if kind != OUTSIDE:
        return (
            word
            if slot in (None, "name") or (slot, kind[:3].upper()) == ("country", "LOC")
            else unknown(word)
        )
    if slot == "name" and word.islower() and word in vocabulary.ambiguous_words():
        return word
    return unknown(word) if slot or cuts(word) else word


def _name(text: str, namer: Namer, swap: bool) -> Iterator[Part]:
    words = list(LETTERS.finditer(text))
    first = vocabulary.listed().get(words[0][0].title()) or vocabulary.listed().get(words[0][0].lower())
    if first and first.role != "name" and len(words) > 1:
        yield respelled(first, words[0][0]) if first.role == "title" else unknown(words[0][0])
        yield text[words[0].end() : words[1].start()]
        yield from _name(text[words[1].start() :], namer, swap)
    elif swap:
        who = namer.character()
        parts = namer.full(who) if len(words) > 1 else namer.random.choice((who.given[:1], who.surname))
        yield from recased(parts, "lower" if text.islower() else "upper" if text.isupper() else None)
    else:
        yield name_part(text, SOME, UNKNOWN)


def labelled(tagged: Tagged, namer: Namer, swap: bool) -> list[Part]:
    text = tagged.text
    mentions = find_mentions(text, vocabulary.attribute_classes())
    terms = {place: mention.term for mention in mentions for place in range(mention.start, mention.end)}
    parts: list[Part] = []
    end = 0
    for kind, group in groupby(tagged.words, lambda word: word[2]):
        for start, stop, _ in group:
            word, gap = text[start:stop], text[end:start]
            last = parts[-1] if parts else ""
            if kind != PERSON or (word == "s" and gap in ("'", "’")):
                parts += [gap, _other(word, kind, terms.get(start))]
            elif isinstance(last, Term) and last.role == PERSON and gap in (" ", "-", ". ", ".", "'"):
                parts[-1] = Term(last.text + gap + word, PERSON, ())
            else:
                parts += [gap, Term(word, PERSON, ())]
            end = stop
    named = (_name(p.text, namer, swap) if isinstance(p, Term) and p.role == PERSON else [p] for p in parts)
    return [*(part for group in named for part in group), text[end:]]
