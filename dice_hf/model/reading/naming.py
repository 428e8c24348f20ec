"""Makes the decoder write real names although it reads stand-ins.

Where it would write "Alex", that token's probability goes to the first token of "Priyanka". Once the text has
begun that name, its next token gets most of the probability, until the name is complete.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from dice_hf.model.reading.segmenter import Segmenter
from dice_hf.text.english import is_function_word
from dice_hf.text.people import Person

NAME_SHARE = 0.99
"""The share of a stand-in's probability that goes to the name. The rest lets a real Alex be scored."""
TITLE_SHARE = 0.9
ENDING_SHARE = 0.9
"""The share of all probability that goes to the next token of a name that the text has begun."""
DOUBTFUL_SHARE = 0.05
"""The same, if the name's first token is more likely a word, as the "A" of "Aisha" is after a full stop."""
LONGEST = 24
"""The most tokens of a name that can be completed."""
TITLES = ("Mr", "Mrs", "Ms", "Miss")
_SENTENCE_START = re.compile(r"(?:^|[.!?\n])\W*$")

Transfer = tuple[int, int, float]
"""A source token, a target token, and the share of the source's probability that goes to the target."""


class Redirects(NamedTuple):
    """The changes to make to the probabilities of one next token."""

    transfers: tuple[Transfer, ...] = ()
    endings: tuple[tuple[int, float], ...] = ()
    """Tokens that continue a name, each with its share of all probability."""


class _Spelling(NamedTuple):
    tokens: tuple[int, ...]
    spaced: bool
    """Whether the first token starts with a space."""
    least: int = 1
    """How many of its tokens must have been written before the next is offered."""


def _stand_ins_and_names(person: Person) -> Iterator[tuple[str, str]]:
    """Yield each stand-in of a person with the name that it hides, in each case that the text has used."""
    for stand_in, name in ((person.given_stand_in, person.given), (person.family_stand_in, person.family)):
        if stand_in and name:
            yield stand_in, name
            if person.lower:
                yield stand_in.lower(), name.lower()
            if person.upper:
                yield stand_in.upper(), name.upper()


class NameRedirector:
    """Finds the redirects for one set of people. `labels` pairs each stand-in for a form's value with it."""

    def __init__(
        self, segmenter: Segmenter, people: Sequence[Person], labels: Sequence[tuple[str, str]]
    ) -> None:
        self._segmenter, self._people = segmenter, people
        self._spellings: dict[int, set[_Spelling]] = {}
        """The names that can be completed, by each of their tokens."""
        self._transfers: dict[bool, list[Transfer]] = {}
        """The transfers for words with a space before them, and for words without."""
        pairs = [pair for person in people for pair in _stand_ins_and_names(person)] + list(labels)
        titles = dict.fromkeys(p.title.removesuffix(".") for p in people if p.title and not p.pool)
        for spaced in (True, False):
            transfers = [
                (self._spell(stand_in, spaced)[0], self._register(name, spaced), NAME_SHARE)
                for stand_in, name in pairs
            ]
            for guessed in (self._spell(title, spaced) for title in TITLES):
                if len(guessed) == 1:
                    transfers += [
                        (guessed[0], self._register(title, spaced), TITLE_SHARE) for title in titles
                    ]
            self._transfers[spaced] = [one for one in transfers if segmenter.piece(one[0]).strip().isalpha()]
            for person in people:
                # A middle name is offered only once the decoder has chosen to go on after the given name.
                is_plain = person.full == f"{person.given} {person.family}"
                if person.full.startswith(f"{person.given} ") and not is_plain:
                    self._register(person.full, spaced, len(self._spell(person.given, spaced)) + 1)

    def _spell(self, word: str, spaced: bool) -> tuple[int, ...]:
        return self._segmenter.spaced(word) if spaced else tuple(self._segmenter.codec.spell(word))

    def _register(self, name: str, spaced: bool, least: int = 1) -> int:
        """Remember a name's spelling so that it can be completed, and return its first token."""
        spelling = _Spelling(self._spell(name, spaced)[:LONGEST], spaced, least)
        for token in spelling.tokens:
            self._spellings.setdefault(token, set()).add(spelling)
        return spelling.tokens[0]

    def _text(self, tokens: Sequence[int]) -> str:
        """Return the tokens' text, with a line break for each special token."""
        return "".join(self._segmenter.piece(token) or "\n" for token in tokens)

    def redirects(self, tokens: Sequence[int]) -> Redirects:
        """Return the redirects for the token that follows these last tokens of the text."""
        recent = self._text(tokens)
        within_a_word = recent[-1:].isalpha()
        transfers = self._transfers[True] + ([] if within_a_word else self._transfers[False])
        for person in self._people:
            if person.full and person.family_stand_in and recent.endswith(person.given):
                transfers = self._after_given_name(person, transfers)
        targets = Counter(source for source, _, _ in transfers)
        shared = tuple((source, target, share / targets[source]) for source, target, share in transfers)
        return Redirects(shared, self._endings(tokens))

    def _after_given_name(self, person: Person, transfers: list[Transfer]) -> list[Transfer]:
        """Send the surname's stand-in to the whole rest of the name, such as "T. Washington"."""
        if not (rest := person.full.removeprefix(person.given).strip()):
            return transfers
        stand_in, surname, following = (
            self._spell(word, True)[0] for word in (person.family_stand_in, person.family, rest)
        )
        return [
            (source, following if (source, target) == (stand_in, surname) else target, share)
            for source, target, share in transfers
        ]

    def _endings(self, tokens: Sequence[int]) -> tuple[tuple[int, float], ...]:
        """Return the next token of each name that the text has begun, with its share of all probability."""
        # A name that is complete gets the token -1. It takes its part of the share, which stays as it is.
        shares: dict[int, float] = {}
        for spelling in self._spellings.get(tokens[-1], ()):
            sizes = range(min(len(spelling.tokens), len(tokens)), spelling.least - 1, -1)
            size = next((n for n in sizes if tuple(tokens[-n:]) == spelling.tokens[:n]), 0)
            if not size:
                continue
            before = self._text(tokens[-size - 3 : -size])
            if not spelling.spaced and before[-1:].isalpha():
                continue
            begun = "".join(map(self._segmenter.piece, tokens[-size:])).strip()
            is_a_word = is_function_word(begun) and (
                begun in ("I", begun.lower()) or _SENTENCE_START.search(before)
            )
            token = spelling.tokens[size] if size < len(spelling.tokens) else -1
            share = DOUBTFUL_SHARE if is_a_word or not begun else ENDING_SHARE
            shares[token] = max(share, shares.get(token, 0))
        return tuple((token, share / len(shares)) for token, share in sorted(shares.items()) if token >= 0)


def redirect(logits: Tensor, rows: Sequence[tuple[int, Redirects]]) -> Tensor:
    """Apply each row's redirects to `[rows, vocabulary]` logits, in place."""
    return _add_endings(_transfer(logits, rows), rows)


def _transfer(logits: Tensor, rows: Sequence[tuple[int, Redirects]]) -> Tensor:
    """Make all transfers at once, since one token can be the source of one and the target of another."""
    # A changed token's new probability is a weighted sum of the old probabilities of a few tokens.
    weights: dict[tuple[int, int], dict[int, float]] = {}
    for row, redirects in rows:
        for source, target, share in redirects.transfers:
            for token, change in ((source, -share), (target, share)):
                terms = weights.setdefault((row, token), {token: 1.0})
                terms[source] = terms.get(source, 0) + change
    if not weights:
        return logits
    # Pad the sums to one length, with terms of weight zero.
    width = max(map(len, weights.values()))
    indices = [
        [row, token, *terms, *[token] * (width - len(terms))] for (row, token), terms in weights.items()
    ]
    shares = [[*terms.values(), *[0.0] * (width - len(terms))] for terms in weights.values()]
    table = torch.tensor(indices, device=logits.device)
    old = logits[table[:, :1], table[:, 2:]].float().clamp_min(-1e4)
    new = (old + torch.tensor(shares, device=logits.device).log()).logsumexp(1)
    return logits.index_put_((table[:, 0], table[:, 1]), new.to(logits))


def _add_endings(logits: Tensor, rows: Sequence[tuple[int, Redirects]]) -> Tensor:
    places, odds = [], []
    for row, redirects in rows:
        rest = 1 - sum(share for _, share in redirects.endings)
        places += [(row, token) for token, _ in redirects.endings]
        odds += [share / rest for _, share in redirects.endings]
    if not places:
        return logits
    where = tuple(torch.tensor(places, device=logits.device).T)
    added = logits[where[0]].float().logsumexp(-1) + torch.tensor(odds, device=logits.device).log()
    return logits.index_put_(where, torch.logaddexp(logits[where].float(), added).to(logits))
