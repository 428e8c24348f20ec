"""Finds where a name ends, from the detector's tags and from the names that are already known."""

import re
from collections.abc import Iterable, Iterator, Sequence

from dice_hf.text.english import is_function_word
from dice_hf.text.finding.words import Word
from dice_hf.text.people import People
from dice_hf.text.records import NAME
from dice_hf.text.slots import KNOWN
from dice_hf.text.tagging import PERSON
from dice_hf.text.units import LETTERS, fold, is_cased

MOST_WORDS = 8
"""The most words in a name. The bound lets word scope settle each name soon after it ends."""
_LIKELY_PERSON = 0.1
"""The probability of a person's name that is enough for a word that is known to be in someone's name."""
_WITHIN_A_NAME = re.compile(r"[-'’._+\t]| ['‘’]|,?[ \xa0]{1,3}|\.[-,] ?| {0,3}\r?\n[ \t]*")
_NICKNAME = re.compile(r"""\.? (?:"\w+"|“\w+”|'\w+'|‘\w+’|\(\w+\)) """)
_END_OF_MAILBOX = re.compile(r"\d*@(?!\s)")


def name_end(words: Sequence[Word], first: int, people: People) -> int:
    """Return the index after the last word of the name that starts at word `first`, or `first` if none does.

    A name in which the detector found a word takes in every word that the detector joins to it. Any other
    name reaches only as far as the words that are known from `people`.
    """
    head = words[first]
    if head.has_slot(KNOWN):
        return first
    end = first
    known: set[int] = set()
    while end < min(len(words), first + MOST_WORDS):
        word = words[end]
        if end > first:
            completes = _completes_known_name(words[first:end], word, people)
            is_joined = word.tag.joins and not word.is_protected
            if not ((completes or is_joined) and _may_join(words, first, end)):
                break
            if completes:
                known |= {end - 1, end}
        listed_end = listed_name_end(words, end, people)
        known.update(range(end, listed_end))
        if _means_known_person(word, people):
            known.add(end)
        end = max(listed_end, end + 1)
    if end - 1 > first and _is_nickname(words[end - 1]):  # A nickname counts only inside a name.
        end -= 1

    is_likely = head.tag.kind == PERSON or (head.tag.person >= _LIKELY_PERSON and not head.finding)
    may_start = head.has_slot(NAME) or first in known or (is_likely and not head.is_protected)
    if may_start and any(word.has_slot(NAME) for word in words[first:end]):
        return end
    return min(end, max(known) + 1) if first in known else first


def listed_name_end(words: Sequence[Word], first: int, people: People) -> int:
    """Return the end of the longest whole entry of `hide` that starts at word `first`, or `first`."""
    if not people.listed:
        return first
    end = first
    prefix: tuple[str, ...] = (fold(words[first].text),)
    while prefix in people.listed:
        following = first + len(prefix)
        if people.listed[prefix]:
            end = following
        if following == len(words) or not _may_join(words, first, following):
            break
        prefix += (fold(words[following].text),)
    # The verb "may" is no exact match of the name "May", unless the user listed it in lower case.
    is_ordinary = end == first + 1 and words[first].text.islower() and people.is_ordinary(prefix[0])
    if is_ordinary and not any(person.lower for person in people.called(prefix[0])):
        return first
    return first if all(word.is_protected for word in words[first:end]) else end


def in_an_address(first: Word, last: Word) -> bool:
    """Return whether these words are part of an e-mail address, a handle, a link or a file's name."""
    in_a_path = first.before.endswith("/") and first.text.islower()
    # An underscore on both sides is Markdown's emphasis.
    has_one_underscore = first.before.endswith("_") != last.after.startswith("_")
    has_at_sign = first.before.endswith("@") or _END_OF_MAILBOX.match(last.after) is not None
    return in_a_path or has_one_underscore or has_at_sign


def _is_nickname(word: Word) -> bool:
    return _NICKNAME.fullmatch(word.before + word.text + word.after) is not None


def _may_join(words: Sequence[Word], first: int, index: int) -> bool:
    """Return whether the punctuation before word `index` can be inside a name that starts at word `first`."""
    previous, word = words[index - 1], words[index]
    if word.has_slot(KNOWN):
        return False
    if word.before[-1:].isspace():  # A name does not run on into the e-mail address after it.
        gaps = (
            one.after for one in words[index : index + MOST_WORDS] if one.after not in (".", "_", "+", "-")
        )
        if _END_OF_MAILBOX.match(next(gaps, "")):
            return False
    after_abbreviation = word.before == ". " and len(previous.text) <= 4
    beside_nickname = _is_nickname(word) or (index - 1 > first and _is_nickname(previous))
    return after_abbreviation or beside_nickname or _WITHIN_A_NAME.fullmatch(word.before) is not None


def _means_known_person(word: Word, people: People) -> bool:
    """Return whether a word of someone's name means that person here, and not a place, a firm or a month."""
    if word.is_protected or not people.has_word(word.text):
        return False
    key = fold(word.text)
    if word.tag.person >= _LIKELY_PERSON or (in_an_address(word, word) and not is_function_word(key)):
        return True
    return word.tag.kind in ("", PERSON) and not (people.is_ordinary(key) or is_function_word(key))


def _completes_known_name(name: Sequence[Word], word: Word, people: People) -> bool:
    """Return whether `word` and the last word of `name` are two parts of one known person's name."""
    if not people.all:
        return False
    previous, gap = name[-1], word.before
    left, right = fold(previous.text), fold(word.text)
    if (previous.is_protected and word.is_protected) or any(fold(earlier.text) == right for earlier in name):
        return False
    if gap == ", ":  # As in "Baker, John".
        return any(
            left in person.surname_keys and right in person.given_keys for person in people.called(left)
        )
    letter, rest = sorted((left, right), key=len)
    if len(letter) == 1 and is_cased(letter):  # As in "J. Baker", "baker_j@" and "O'Brien".
        is_initial = gap in (".", "_", "'", "’") or (
            gap == ". " and letter == left and previous.text.isupper()
        )
        parts = (part for person in people.called(rest) for part in person.words)
        return is_initial and any(part != rest and part[0] == letter for part in parts)
    return gap != ". " and any({left, right} <= person.all_keys for person in people.called(left))


class UnspacedNames:
    """Finds listed names in scripts that put no space between words, so that they can be cut out as units."""

    def __init__(self, names: Iterable[str]) -> None:
        words = (word for name in names for word in LETTERS.findall(name))
        self.words = {word for word in words if not any(map(is_cased, word))}
        self._lengths = sorted(set(map(len, self.words)), reverse=True)

    def cuts(self, text: str) -> Iterator[int]:
        """Yield the start and the end of each name. Of several that start together, the longest is taken."""
        start = 0
        while self.words and start < len(text):
            candidates = (text[start : start + length] for length in self._lengths)
            name = next((candidate for candidate in candidates if candidate in self.words), "")
            if name:
                yield from (start, start + len(name))
            start += len(name) or 1
