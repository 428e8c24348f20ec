"""Remembers what the tagger said of a text, so that a chat's earlier turns are not read again.

An entry is keyed by a hash of all that it depends on, and holds places and findings, never words. It makes
sense only beside the text that it came from.
"""

import hashlib
import pickle
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Protocol

from dice_hf.text.finding.mentions import NAME
from dice_hf.text.finding.passes import Reading, Text
from dice_hf.text.shapes import Piece
from dice_hf.text.units import Finding
from dice_hf.text.viewing.compounds import with_person

_OWN = "*"
"""Stands for a wording that is made from the word itself, such as "boatperson"."""


class Store(Protocol):
    def get(self, key: bytes) -> bytes | None: ...

    def put(self, key: bytes, value: bytes) -> None: ...


def _bare(finding: Finding, word: str) -> Finding:
    """Return the finding without its latent, or anything else from which the word could be told."""
    wording = _OWN if finding.wording == with_person(word) else finding.wording
    return finding._replace(wording=wording, source=None, example=finding.example * (finding.slot != NAME))


def _worded(finding: Finding, word: str) -> Finding:
    return finding._replace(wording=with_person(word) or "") if finding.wording == _OWN else finding


def _each(change: Callable[[Finding, str], Finding], reading: Reading, text: Text) -> Reading:
    findings, alone = (
        {unit: change(finding, text.passage.units[unit].text) for unit, finding in found.items()}
        for found in (reading.findings, reading.alone)
    )
    return replace(reading, findings=findings, alone=alone)


class Memory:
    """One caller's view of a store. `scope` holds all else that an entry depends on, such as the dials."""

    def __init__(self, store: Store, *scope: object) -> None:
        self._store, self._scope = store, hashlib.sha256(ascii(scope).encode()).digest()

    def _key(self, about: Piece | str) -> bytes:
        parts = about if isinstance(about, str) else (about.text, about.role, about.kind, about.lead)
        return hashlib.sha256(self._scope + ascii(parts).encode()).digest()

    def get(self, about: Piece | str) -> Any:
        return None if (kept := self._store.get(self._key(about))) is None else pickle.loads(kept)

    def put(self, about: Piece | str, value: object) -> None:
        self._store.put(self._key(about), pickle.dumps(value))

    def unread(self, pieces: Iterable[Piece]) -> int:
        """Count the characters of a request that would have to be read."""
        return sum(len(piece.text) for piece in pieces if self._store.get(self._key(piece)) is None)

    def recall(self, text: Text) -> bool:
        """Fill in the text's `reading` if it has been read before, and return whether it has."""
        if reading := self.get(text.piece):
            text.reading = _each(_worded, reading, text)
        return reading is not None

    def keep(self, text: Text) -> None:
        self.put(text.piece, _each(_bare, text.reading, text))
