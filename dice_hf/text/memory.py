"""Remembers what was read of a text, so that a chat's earlier turns are not read again.

An entry is keyed by a hash of all that it depends on, and holds places and findings, never words. It can be
made sense of only beside the text that it came from.
"""

import hashlib
import pickle
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from dice_hf.text.compounds import with_person
from dice_hf.text.mentions import NAME, Mention
from dice_hf.text.people import Person
from dice_hf.text.shapes import Piece
from dice_hf.text.units import Finding, Passage, Word

_OWN = "*"
"""Stands for a wording such as "boatperson"."""


@dataclass(eq=False)
class Pass:
    """What one pass over a text tells the texts after it."""

    names: list[Mention]
    terms: list[Word]

    @cached_property
    def people(self) -> list[tuple[Person, bool]]:
        """Each name's bearer, and whether the name is in an address."""
        return [(name.person, name.address_gap is not None) for name in self.names]


class Reading(NamedTuple):
    words: list[Word]
    mentions: list[Mention]
    passes: list[Pass]


class Store(Protocol):
    def get(self, key: bytes) -> bytes | None: ...

    def put(self, key: bytes, value: bytes) -> None: ...


def _bare(finding: Finding | None, word: str) -> Finding | None:
    """Without the latent, from which the word could be told, and without a wording that is made from it."""
    if finding is None:
        return None
    wording = _OWN if finding.wording == with_person(word) else finding.wording
    return finding._replace(wording=wording, source=None, example=finding.example * (finding.slot != NAME))


def _worded(finding: Finding | None, word: str) -> Finding | None:
    return (
        finding._replace(wording=with_person(word) or "") if finding and finding.wording == _OWN else finding
    )


def _packed_word(word: Word) -> tuple[Any, ...]:
    return word.unit, len(word.before), len(word.after), _bare(word.finding, word.text), *word[-2:]


def _packed(mention: Mention) -> tuple[Any, ...]:
    words, title = list(map(_packed_word, mention.words)), mention.title and _packed_word(mention.title)
    return mention.kind, words, _bare(mention.finding, mention.first.text), title, mention.topic


def _word(passage: Passage, unit: int, before: int, after: int, finding: Any, *rest: bool) -> Word:
    (start, end), text = passage.places[unit], passage.text
    letters = passage.units[unit].text.removeprefix(" ")
    finding = finding and _worded(finding, letters)
    return Word(unit, letters, text[start - before : start], text[end : end + after], finding, *rest)


def _mention(passage: Passage, kind: str, words: Any, finding: Any, title: Any, topic: bool) -> Mention:
    own = [_word(passage, *word) for word in words]
    return Mention(kind, own, _worded(finding, own[0].text), title and _word(passage, *title), topic)


def _hash(before: bytes, *parts: object) -> bytes:
    return hashlib.sha256(before + ascii(parts).encode()).digest()


class Memory:
    """One caller's view of a store. `scope` holds all else that a reading depends on, such as the dials."""

    def __init__(self, store: Store, *scope: object) -> None:
        self._store, self._scope = store, _hash(b"", *scope)

    def keys(self, pieces: Iterable[Piece]) -> list[bytes]:
        """A name spreads to later texts, so each key covers the texts before it too."""
        key = self._scope
        return [key := _hash(key, piece.text, piece.role, piece.kind, piece.lead) for piece in pieces]

    def unread(self, pieces: list[Piece]) -> int:
        """The characters of a request that would have to be read."""
        pairs = zip(pieces, self.keys(pieces), strict=True)
        return sum(len(piece.text) for piece, key in pairs if self._store.get(key) is None)

    def reading(self, key: bytes, passage: Passage) -> Reading | None:
        if (kept := self._store.get(key)) is None:
            return None
        words, mentions, distinct, order = pickle.loads(kept)
        passes = [
            Pass([_mention(passage, *name) for name in names], [_word(passage, *term) for term in terms])
            for names, terms in distinct
        ]
        return Reading(
            [_word(passage, *word) for word in words],
            [_mention(passage, *mention) for mention in mentions],
            [passes[number] for number in order],
        )

    def keep_reading(self, key: bytes, reading: Reading) -> None:
        words, mentions = list(map(_packed_word, reading.words)), list(map(_packed, reading.mentions))
        passes = [([*map(_packed, one.names)], [*map(_packed_word, one.terms)]) for one in reading.passes]
        distinct = [one for number, one in enumerate(passes) if one not in passes[:number]]
        self._store.put(key, pickle.dumps((words, mentions, distinct, [*map(distinct.index, passes)])))

    def _key(self, passage: Passage) -> bytes:
        return _hash(self._scope, passage.text, passage.places)

    def tags(self, passage: Passage) -> tuple[dict[int, Finding], set[int]] | None:
        """What the detector said of a passage. It serves a message whose earlier ones have changed."""
        if (kept := self._store.get(self._key(passage))) is None:
            return None
        findings, doubts = pickle.loads(kept)
        return {n: _worded(one, passage.units[n].text) or one for n, one in findings.items()}, doubts

    def keep_tags(self, passage: Passage, findings: Mapping[int, Finding], doubts: set[int]) -> None:
        bare = {unit: _bare(finding, passage.units[unit].text) for unit, finding in findings.items()}
        self._store.put(self._key(passage), pickle.dumps((bare, doubts)))
