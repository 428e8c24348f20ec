"""Joins tagged words into mentions: the names, titles and terms that are each hidden as one."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dice_hf.text import english
from dice_hf.text.finding.fields import Answer
from dice_hf.text.finding.names import in_an_address, name_end
from dice_hf.text.finding.words import Word
from dice_hf.text.people import People, Person
from dice_hf.text.records import LABEL, NAME, TERM, TITLE
from dice_hf.text.slots import KNOWN, LINEAGE, NUMBER, PRONOUN_LINE, PRONOUN_SLOTS, THING
from dice_hf.text.tagging import Finding
from dice_hf.text.units import Passage
from dice_hf.text.wording import Replacement

# What may stand between two words of one mention.
_AFTER_A_TITLE = (" ", ".", ". ")
_WITHIN_A_TERM = (" ", "\N{NO-BREAK SPACE}", "-", "/", "'", "’", "'s ", "’s ")
_WITHIN_A_THING = (", ", " & ", "&", ".", "., ", " #")
_WITHIN_AN_ADDRESS = (".", "_", "-", "+", "'")

_BEFORE_VALUE = re.compile(r"(?:[:=|]\** ?[\"']?|[,;\t>][\"']?)$")
_AFTER_VALUE = re.compile(r"[\"']?(?:$| ?[\r\n|}\t<]|[,;.]|\\n)")
_BEFORE_JSON_VALUE = re.compile(r"\":\s*$")
_STOP_WITHIN_SENTENCE = re.compile(r"""\.(?:[,;:)*<'’]|"[,}\]]| [a-z(|<–—-]|\t)""")
_STOP_AT_LINE_END = re.compile(r"\. *(?:[\r\n]|$)")
_FIELD_START = re.compile(r"[\n:#,|]\W*$")
_FORMS_OF_THEY = {forms[-1] for forms in english.PRONOUNS.values()}
_MOST_PRONOUNS_IN_A_LINE = 4


class Mention(NamedTuple):
    """Words that are hidden as one, because the detector found them or the user listed them."""

    kind: str
    """`NAME`, `TITLE`, `TERM` or `LABEL`."""
    words: Sequence[Word]
    finding: Finding | None
    """The finding that stands for all the words. It is None for a known name that the detector missed."""
    title: Word | None = None
    """For a name, the title before it."""
    after_title: bool = False
    """Whether a title or a rank such as "Dr." comes before it, so that a name of one word is a surname."""
    answer: Answer | None = None
    """Set if the mention is the whole answer to a form's label. `words` then holds it as one word."""
    answer_attributes: frozenset[str] = frozenset()
    """The attribute that the label asks for, any others that the answer shows, and `NAME` for a name."""

    # Linking sets the rest.
    stand_in: str = ""
    number: int = 0
    """The index of the person, or of the term among those of its role."""
    sorted_stand_in: str = ""
    """In a schema's list of choices, whose stand-ins are sorted: the one that is written in this place."""

    @property
    def first(self) -> Word:
        return self.words[0]

    @property
    def last(self) -> Word:
        return self.words[-1]

    @property
    def text(self) -> str:
        first, *rest = self.words
        return first.text + "".join([word.before + word.text for word in rest])

    @property
    def slot(self) -> str:
        return self.finding.entry.slot if self.finding and self.kind != NAME else self.kind

    @property
    def score(self) -> float:
        """The highest certainty among its words, or 1 if the detector saw nothing in any."""
        return max(word.finding.certainty if word.finding else word.tag.person for word in self.words) or 1.0

    @property
    def is_value(self) -> bool:
        """Whether it is the whole value of a field, a cell or a key."""
        return bool(_BEFORE_VALUE.search(self.first.before[-5:]) and _AFTER_VALUE.match(self.last.after[:3]))

    @property
    def is_address(self) -> bool:
        """Whether it is a name within an e-mail address, a handle, a link or a file's name."""
        return self.address_separator is not None

    @property
    def address_separator(self) -> str | None:
        """For a name in an address, the character between its words, or "" for one word. Otherwise None."""
        gaps = [word.before for word in self.words[1:]]
        if any(gap not in _WITHIN_AN_ADDRESS for gap in gaps):
            return None
        gap = next((gap for gap in gaps if gap != "'"), "")
        if gap in ("_", "+"):
            return gap
        if gap == "." and (len(self.first.text) > 1 or self.text.islower()):  # "J.Baker" may be prose.
            return gap
        if gap == "-" and (self.last.after in ("-", ".") or self.first.before.endswith("/")):
            return gap
        return gap if in_an_address(self.first, self.last) else None

    @property
    def person(self) -> Person:
        """What a name and its title say about the person."""
        name = " ".join(word.text for word in self.words) if self.is_address else self.text
        # After a title, the name's own gender is no evidence: think of "James" in "Mrs. James".
        evidence = self.title.finding if self.title else self.first.finding or self.finding
        gender = evidence.before.get("gender", "") if evidence else ""
        title = ""
        if self.title:
            title = self.title.text.title() + ("." if self.title.after.startswith(".") else "")
        return replace(
            Person.called(name, titled=self.after_title),
            genders=(gender,) if gender else (),
            pool=self.finding.after.get("gender", "") if self.finding else "",
            title=title,
            title_gender=gender if title else "",
        )

    def bounds(self, passage: Passage) -> tuple[int, int]:
        """Return its start and end in the passage's text."""
        if self.answer:
            return self.answer.start, self.answer.end
        return passage.places[self.words[0].unit][0], passage.places[self.words[-1].unit][1]

    def replacement(self, passage: Passage, wording: str | None = None) -> Replacement:
        """Return the replacement that writes `wording` in its place, or by default its stand-in.

        The replacement also covers any punctuation that would give the original away.
        """
        if wording is None:
            wording = self.sorted_stand_in or self.stand_in
        start, end = self.bounds(passage)
        text, slot, exact = passage.text, self.slot, True
        if self.answer:
            wording = _as_answer(wording, text, start, end)
        elif self.kind == TITLE:
            # Every title must look the same, whether or not it had a full stop and a space.
            end, wording = end + len(self.last.after), f"{wording}. "
        elif slot == TITLE:
            end, wording = end + self.last.after.startswith("."), f"{wording}."
        elif slot == NUMBER:
            is_hidden = self.finding and not self.finding.after and not wording.isdecimal()
            if is_hidden and _is_json_value(text, start):
                wording = "null"
        elif self.kind == NAME:
            end += self._owns_full_stop(text, end)
        else:
            exact = slot == PRONOUN_LINE or (self.kind == LABEL and wording[:1].isupper())
        return Replacement(start, end, wording, "", slot, exact)

    def _owns_full_stop(self, text: str, end: int) -> bool:
        """Return whether a full stop after a name belongs to its "Jr." or initial, and ends no sentence."""
        if len(self.last.text) > 1 and self.last.text.lower() not in ("jr", "sr"):
            return False
        fills_field = self.first.unit == 0 or _FIELD_START.search(self.first.before[-4:])
        ends_field = fills_field and _STOP_AT_LINE_END.match(text, end)
        return bool(ends_field or _STOP_WITHIN_SENTENCE.match(text, end))


def _is_json_value(text: str, start: int) -> bool:
    return _BEFORE_JSON_VALUE.search(text[max(0, start - 8) : start]) is not None


def _as_answer(wording: str, text: str, start: int, end: int) -> str:
    """Add the quotes or spaces that a label needs in the place of a form's answer."""
    if _is_json_value(text, start):
        wording = f'"{wording}"'
    if start == end:  # An answer that was left blank must look like any other.
        if text[start - 1 : start] == ":":
            wording = f" {wording}"
        if text[start - 1 : end + 1] == " |":
            wording = f"{wording} "
    return wording


def mentions_in(words: Sequence[Word], people: People) -> Iterator[Mention]:
    """Yield the mentions among a text's words, in order. A name of any of `people` is one too."""
    end = 0
    for index in [index for index, word in enumerate(words) if _may_start_mention(word, people)]:
        if index >= end and (found := mentions_at(words, index, people)):
            yield from found
            end = index + sum(len(mention.words) for mention in found)


def mentions_at(words: Sequence[Word], index: int, people: People) -> list[Mention]:
    """Return the mention that starts at this word, if one does. A title is returned with its name."""
    word = words[index]
    finding = word.tag.finding
    if not _may_start_mention(word, people):
        return []
    if finding and _may_be_title(word) and (name := _name_at(words, index + 1, people, title=word)):
        wording = finding.wording if finding.after else "Mx"
        return [Mention(TITLE, [word], finding.with_entry(slot=TITLE, wording=wording)), name]
    mention = (
        _name_at(words, index, people)
        or _pronoun_line_at(words, index)
        or _lineage_at(words, index)
        or _term_at(words, index, people)
    )
    return [mention] if mention else []


def _may_start_mention(word: Word, people: People) -> bool:
    """Rule out nearly every word quickly."""
    if word.tag.finding or word.tag.person or "/" in word.after:
        return True
    # One letter may be the initial of a known person.
    return bool(people.all) and (len(word.text) == 1 or people.has_word(word.text))


def _may_be_title(word: Word) -> bool:
    """Return whether a word would be a title if a name followed it, as "Mrs." and "Lady" would."""
    if word.has_slot("address"):
        return word.after == " " and word.text.istitle()
    return word.has_slot(TITLE) and word.after in _AFTER_A_TITLE


def _name_at(words: Sequence[Word], first: int, people: People, title: Word | None = None) -> Mention | None:
    if first >= len(words) or not (name := words[first : name_end(words, first, people)]):
        return None
    finding = next((word.finding for word in name if word.has_slot(NAME)), None)
    after_rank = (
        first > 0 and name[0].before in _AFTER_A_TITLE and words[first - 1].text.lower() in english.RANKS
    )
    return Mention(NAME, name, finding, title, after_title=title is not None or after_rank)


def _pronoun_line_at(words: Sequence[Word], first: int) -> Mention | None:
    """Find someone's stated pronouns, such as "she/her" or "(he/xe)"."""
    if "/" not in words[first].after[:2] or words[first].is_protected:
        return None
    line = [words[first]]
    for word in words[first + 1 : first + _MOST_PRONOUNS_IN_A_LINE]:
        if word.before.strip(" ") != "/" or word.is_protected:
            break
        line.append(word)
    pronouns = [word.finding for word in line if word.finding and word.finding.slot in PRONOUN_SLOTS]
    if len(line) < 2 or any(finding.after for finding in pronouns):
        return None

    # In running text, "he/she" and "his/her" are alternatives, and "she/Maria" is no pronoun line either.
    are_alternatives = len(pronouns) == len(line) and len({one.slot == "he" for one in pronouns}) == 1
    others = [
        word for word in line if not (word.has_slot(*PRONOUN_SLOTS) or word.text.lower() in _FORMS_OF_THEY)
    ]
    if are_alternatives or others:
        is_enclosed = line[0].before.rstrip(" \"'").endswith(("(", ":", "[")) and line[-1].after != " "
        may_be_pronouns = all(2 <= len(word.text) <= 4 and not word.finding for word in others)
        if not (pronouns and is_enclosed and may_be_pronouns):
            return None
    finding = pronouns[0] if pronouns else Finding.by_rule("he", PRONOUN_LINE)
    return Mention(
        TERM, line, finding.with_entry(role_name="he", slot=PRONOUN_LINE, wording=english.PRONOUN_LINE)
    )


def _lineage_at(words: Sequence[Word], first: int) -> Mention | None:
    """Find a mark such as "W/o", for "wife of". It is one term, whichever of its letters were found."""
    letters = words[first : first + 2]
    if len(letters) < 2 or letters[1].before != "/" or any(len(word.text) > 1 for word in letters):
        return None
    found = [word.finding for word in letters if word.has_slot(LINEAGE)]
    return (
        Mention(TERM, letters, found[0]) if found and not any(word.is_protected for word in letters) else None
    )


def _term_at(words: Sequence[Word], first: int, people: People) -> Mention | None:
    if not words[first].finding or words[first].has_slot(NAME):
        return None
    end = first + 1
    while end < len(words) and _continues_term(words[first], words[end - 1], words[end]):
        if _name_at(words, end, people):
            break
        end += 1
    term = words[first:end]
    return Mention(TERM, term, next((word for word in term if word.has_slot(THING)), term[0]).finding)


def _continues_term(first: Word, previous: Word, word: Word) -> bool:
    """Return whether a word belongs to the term that runs from `first` to `previous`."""
    last, finding, gap = previous.finding, word.finding, word.before
    if not (last and finding) or finding.slot in PRONOUN_SLOTS:
        return False
    if finding.role != last.role:
        wordings = {last.wording, finding.wording} - {""}
        # The name of a thing takes in its group words, as in "Black Student Union".
        is_in_a_thing = gap == " " and len(wordings) == 1 and THING in (last.slot, finding.slot)
        return is_in_a_thing or (gap == "/" and not wordings)  # The second is a code such as "B/M".
    # Neighbours of one role are one term, as in "African American", even where the line wraps.
    if gap in _WITHIN_A_TERM or (gap.lstrip(" \r") == "\n" and first.before == " "):
        return True
    after_abbreviation = gap == ". " and len(previous.text) < 4
    return finding.slot in (THING, KNOWN) and (gap in _WITHIN_A_THING or after_abbreviation)
