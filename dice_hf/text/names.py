"""Where a name begins and ends.

The detector says which words are names or titles. This joins them into whole names, and finds the later
mentions of a name that is known. Where a detector knows given names alone, it guesses the surname too.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

from dice_hf.text.people import SUFFIX, People
from dice_hf.text.units import Word, fold
from dice_hf.text.wording import AFTER_A_VERB, PRONOUN_SLOTS, is_function_word

LONGEST = 8
"""Words in a name. The bound lets a causal reader settle each name soon after it ends."""
_INNER = ("-", "'", "’")
_SPACES = (" ", "  ", "\N{NO-BREAK SPACE}")
_ADDRESS = (".", "_")
_ABBREVIATION = re.compile(r"[A-Za-z]\.[a-z]\.[ ,]")
_OPENS = re.compile(r"(?:[.!?]\s|\n)\W{0,2}$")


def opens_sentence(word: Word) -> bool:
    return not word.unit or _OPENS.search(word.before[-4:]) is not None


def without_abbreviations(words: Sequence[Word]) -> list[Word]:
    """The last letter of "e.g." or "p.m." looks like an initial of the name after it."""
    kept = list(words)
    for index, (last, word) in enumerate(pairwise(words), 1):
        pair = last.text + word.before + word.text + word.after[:2]
        if _ABBREVIATION.fullmatch(pair) and not _has_slot(last, "name"):
            kept[index] = word._replace(finding=None)
    return kept


def _together(first: Word, second: Word, people: People) -> bool:
    """Whether two neighbours are words of one known name."""
    joined = second.before in (" ", *_INNER, *_ADDRESS) or (second.before == ". " and len(first.text) == 2)
    other = fold(second.text)
    return (
        joined and other != fold(first.text) and any(other in p.all_keys for p in people.called(first.text))
    )


def _is_known(words: Sequence[Word], index: int, people: People) -> bool:
    """Whether the word is part of a known name here: "the van" is not, after "Anna van der Berg"."""
    word, key = words[index], fold(words[index].text)
    owners = people.called(key)
    if not owners or not word.free:
        return False
    if word.before.endswith(("@", "/")) or word.after.startswith("@"):
        return True
    if not (people.is_ordinary(key) or is_function_word(key)):
        return True
    # An initial and a surname may spell a word: "S. Tone".
    if not any(key in person.all_keys for person in owners):
        return False
    following = words[index + 1] if index + 1 < len(words) else None
    if (index and _together(words[index - 1], word, people)) or (
        following and _together(word, following, people)
    ):
        return True
    if all(key in person.particles for person in owners):
        return False
    opens = opens_sentence(word)
    if word.text[0].islower():
        return not is_function_word(key) and (opens or any(person.lower for person in owners))
    return not (opens and following and word.after == " " and following.text.lower() in AFTER_A_VERB)


def _is_surname(word: Word, people: People) -> bool:
    return any(fold(word.text) in person.surname_keys for person in people.called(word.text))


def _is_complete(word: Word, people: People) -> bool:
    """Whether everyone who is called so has a surname already."""
    owners = people.called(word.text)
    return bool(owners) and all(person.family for person in owners)


def _has_slot(word: Word, slot: str) -> bool:
    return word.finding is not None and word.finding.slot == slot


def _is_initial(word: Word) -> bool:
    return len(word.text) == 1 and word.text.isupper()


def _could_be_surname(word: Word) -> bool:
    claimed = word.finding is not None and word.finding.slot in (*PRONOUN_SLOTS, "title")
    return word.text[0].isupper() and not claimed and not is_function_word(word.text)


def _is_given(word: Word) -> bool:
    return word.finding is not None and "gender" in word.finding.before


def _comma_joins(words: Sequence[Word], first: int, end: int) -> bool:
    """As in "Baker, John". In a list, a given name comes before the comma too."""
    listed = first and words[first].before == ", " and _has_slot(words[first - 1], "name")
    titled = first and _has_slot(words[first - 1], "title") and len(words[first].before) < 3
    return _is_given(words[end]) and not (listed or titled or any(map(_is_given, words[first:end])))


def _has_middle_initial(words: Sequence[Word], first: int) -> bool:
    """As in "Anna T. Lincoln", where the shape tells more than the last word does."""
    if first + 2 >= len(words) or not _is_initial(initial := words[first + 1]):
        return False
    return initial.before == " " and initial.after == ". " and _could_be_surname(words[first + 2])


def _found_end(words: Sequence[Word], first: int, people: People) -> int:
    def vouched(index: int) -> bool:
        return index < len(words) and (_has_slot(words[index], "name") or _is_known(words, index, people))

    end = first + 1
    while end < min(len(words), first + LONGEST) and words[end].free:
        last, word = words[end - 1], words[end]
        if SUFFIX.fullmatch(word.before + word.text) and (word.text[0].isupper() or vouched(end)):
            return end + 1
        capital = word.text[0].isupper() and not is_function_word(word.text)
        if word.before in _INNER:
            goes_on = vouched(end) or word.before != "-" or (capital and len(word.text) > 1)
        elif word.before == ", ":
            goes_on = _has_slot(word, "name") and _comma_joins(words, first, end)
        elif word.before in _SPACES or (word.before in (".", ". ") and _is_short(last)):
            # A miss between two found words, or right after a lone one, is the likelier error.
            between = word.after in (" ", ". ") and vouched(end + 1) and (capital or _is_initial(word))
            likely = _is_given(last) or not people.is_ordinary(fold(word.text))
            second = end == first + 1 and likely and _could_be_surname(word)
            guessed = second or (end <= first + 2 and _has_middle_initial(words, first))
            goes_on = (
                vouched(end) or (between and not word.finding) or (guessed and not _is_complete(last, people))
            )
        else:
            slip = word.before == "." and word.text[0].isupper() and word.after.startswith(" ")
            goes_on = word.before in _ADDRESS and (vouched(end) or word.after.startswith("@")) and not slip
        if not goes_on:
            break
        end += 1
    return end


def _is_short(word: Word) -> bool:
    return len(word.text) == 1 or word.text.lower() == "st"


def _name_end(words: Sequence[Word], first: int, people: People) -> int:
    return (_found_end if people.whole_names else _guessed_end)(words, first, people)


def _guessed_end(words: Sequence[Word], first: int, people: People) -> int:
    """One capitalised word may follow without being vouched for. A second is as often a job title."""
    end, has_surname = first + 1, _is_surname(words[first], people)
    while end < min(len(words), first + LONGEST) and words[end].free:
        last, word = words[end - 1], words[end]
        alike = word.text[0].isupper() == words[first].text[0].isupper()
        vouched = _is_known(words, end, people) or (alike and _has_slot(word, "name"))
        if word.text[0].isupper() and SUFFIX.fullmatch(word.before + word.text):
            return end + 1
        if word.before in _INNER:
            goes_on = vouched or (word.text[0].isupper() and len(word.text) > 1)
        elif word.before == " " or (_is_initial(last) and word.before in (".", ". ")):
            initial = _is_initial(word) and word.after[:1] in (".", *_INNER) and not has_surname
            goes_on = vouched or initial or (not has_surname and _could_be_surname(word))
            has_surname |= not initial and (not vouched or _is_surname(word, people))
        else:
            # "Helen.Oscar came" is two people.
            slip = word.before == "." and word.text[0].isupper() and word.after.startswith(" ")
            address = word.before in _ADDRESS and (vouched or word.after.startswith("@")) and not slip
            goes_on = address or _together(last, word, people)
        if not goes_on:
            break
        end += 1
    return end


def find_name(words: Sequence[Word], index: int, people: People) -> tuple[int, int] | None:
    """The first word of the name that starts at `index`, after any title, and the word after its last."""
    word = words[index]
    following = words[index + 1] if index + 1 < len(words) and words[index + 1].free else None
    if following and _has_slot(word, "title") and word.after in (" ", ".", ". "):
        named = _has_slot(following, "name") or _is_known(words, index + 1, people)
        if named or _could_be_surname(following):
            return index + 1, _name_end(words, index + 1, people)
    if _has_slot(word, "name") or _is_known(words, index, people):
        return index, _name_end(words, index, people)
    if following and word.free and len(word.text) == 1 and _is_surname(following, people):
        # "J. Baker" and "O'Brien": one letter is no word by which a name is known.
        owners = people.called(following.text)
        initial = word.after == ". " and any(person.given[:1] == word.text for person in owners)
        prefix = word.after in _INNER and any(fold(p.family[:1]) == fold(word.text) for p in owners)
        if initial or prefix:
            return index, _name_end(words, index + 1, people)
    return None
