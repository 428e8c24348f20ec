"""Keeps what the detector said of each text, so that the earlier turns of a chat are not read again.

An entry is stored under a salted hash of the text, the caller's key and the dials. It holds tags by their
place in the text and never the text's words, so it means nothing without the text that it came from.
"""

import hashlib
import pickle
import secrets
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from cachetools import LRUCache

from dice_hf.text.records import NAME
from dice_hf.text.shapes import Piece
from dice_hf.text.tagging import Tag, Tagger
from dice_hf.text.units import Passage
from dice_hf.text.viewing.compounds import with_person

_OVERHEAD = 400
"""The bytes that an entry takes besides its value."""
_FROM_WORD = "*"
"""Stored in place of a wording that is made from the word itself, such as "boatperson"."""


class TagCache:
    """Holds up to `megabytes`, and drops what has gone unused for longest. Threads may share one."""

    def __init__(self, megabytes: float) -> None:
        self._entries = LRUCache[bytes, bytes](megabytes * 1e6, lambda value: len(value) + _OVERHEAD)
        self._lock, self._salt = threading.Lock(), secrets.token_bytes()

    def memory(self, *scope: object) -> "CallerCache | None":
        """Return one caller's part of the cache, or None if the cache is turned off."""
        return CallerCache(self, self._salt, *scope) if self._entries.maxsize else None

    def get(self, key: bytes) -> bytes | None:
        with self._lock:
            return self._entries.get(key)

    def put(self, key: bytes, value: bytes) -> None:
        with self._lock:
            if self._entries.getsizeof(value) <= self._entries.maxsize:
                self._entries[key] = value


class CallerCache:
    """The entries of a cache that belong to one `scope`, such as a caller's key and dials."""

    def __init__(self, cache: TagCache, *scope: object) -> None:
        self._cache, self._scope = cache, hashlib.sha256(ascii(scope).encode()).digest()

    def _hash(self, key: object) -> bytes:
        return hashlib.sha256(self._scope + ascii(key).encode()).digest()

    def get(self, key: object) -> Any:
        stored = self._cache.get(self._hash(key))
        return None if stored is None else pickle.loads(stored)

    def put(self, key: object, value: object) -> None:
        self._cache.put(self._hash(key), pickle.dumps(value))

    def mark_read(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            self.put(("read", piece.text), True)

    def unread(self, pieces: Iterable[Piece]) -> int:
        """Count the characters of a request that the detector has yet to read, to judge how long it takes."""
        return sum(len(piece.text) for piece in pieces if not self.get(("read", piece.text)))


class CachedTagger:
    """Wraps a tagger, and asks it only about the passages that their caller has not sent before.

    Args:
        tagger: The tagger that reads.
        memories: The memory of the caller of each source in the batch, or None where nothing is kept.
    """

    def __init__(self, tagger: Tagger, memories: Sequence[CallerCache | None]) -> None:
        self._tagger, self._memories = tagger, memories

    def is_ordinary(self, word: str) -> bool:
        return self._tagger.is_ordinary(word)

    def purposes(self, passages: Sequence[Passage]) -> list[str]:
        return self._answers("purpose", passages, self._tagger.purposes)

    def tag(self, passages: Sequence[Passage]) -> list[dict[int, Tag]]:
        def read(unread: Sequence[Passage]) -> list[dict[int, Tag]]:
            return list(map(_without_words, unread, self._tagger.tag(unread)))

        return list(map(_with_words, passages, self._answers("tags", passages, read)))

    def _answers(
        self, question: str, passages: Sequence[Passage], read: Callable[[Sequence[Passage]], Sequence[Any]]
    ) -> list[Any]:
        """Return the stored answer for each passage. The others are read in one call, and stored."""
        memories = [self._memories[passage.source] for passage in passages]
        # The same text may be cut into other units, where it holds a listed name.
        keys = [(question, passage.text, [unit.start for unit in passage.units]) for passage in passages]
        answers = [memory.get(key) if memory else None for memory, key in zip(memories, keys, strict=True)]
        if unread := [index for index, answer in enumerate(answers) if answer is None]:
            for index, answer in zip(unread, read([passages[index] for index in unread]), strict=True):
                answers[index] = answer
                if memory := memories[index]:
                    memory.put(keys[index], answer)
        return answers


def _without_words(passage: Passage, tags: dict[int, Tag]) -> dict[int, Tag]:
    """Return the tags without their latents, or anything else from which a word could be told."""
    bare = dict(tags)
    for unit, tag in tags.items():
        if finding := tag.finding:
            if finding.wording == with_person(passage.units[unit].text):
                finding = finding.with_entry(wording=_FROM_WORD)
            if finding.slot == NAME:
                finding = finding.with_entry(example="")
            bare[unit] = tag._replace(finding=replace(finding, path=None))
    return bare


def _with_words(passage: Passage, tags: dict[int, Tag]) -> dict[int, Tag]:
    """Put back the wordings that `_without_words` took out."""
    worded = dict(tags)
    for unit, tag in tags.items():
        if tag.finding and tag.finding.wording == _FROM_WORD:
            wording = with_person(passage.units[unit].text)
            worded[unit] = tag._replace(finding=tag.finding.with_entry(wording=wording))
    return worded
