"""Decides which mentions are the same person or term, and gives each its stand-in.

A stand-in depends on the order of the mentions and on the words that stay visible, never on what was hidden.
It never changes once it is given, so the earlier turns of a chat keep their hidden form.
"""

import copy
import re
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from dice_hf.text import english, stand_ins
from dice_hf.text.finding.mentions import Mention
from dice_hf.text.finding.words import Word
from dice_hf.text.finding.working import WorkingRequest, WorkingText
from dice_hf.text.people import SUFFIX, People, Person
from dice_hf.text.records import LABEL, NAME, TERM, TITLE
from dice_hf.text.shapes import NOTE
from dice_hf.text.slots import KNOWN, slot
from dice_hf.text.units import LETTERS, capitalised, cased_like, fold
from dice_hf.text.wording import leaves_a_hole, without_article

_LIST_SEPARATOR = re.compile(",? (?:and |or )|, ")
_ENUM = re.compile(r"[\"']enum[\"']: ?\[[^\[\]]*\]")


def link(request: WorkingRequest, protected_phrases: Iterable[str]) -> None:
    """Give each mention of a request its stand-in, and add everyone who is named to its `people`."""
    texts = request.texts
    protected_words = (text.passage.units[unit].text for text in texts for unit in text.protected)
    request.people = request.people.copy()
    linker = Linker(request.people, visible=[*protected_phrases, *protected_words])
    enums = {text: list(_mentions_in_enums(text)) for text in texts}

    def order(text: WorkingText) -> tuple[int, ...]:
        """Turn by turn, with each turn's messages before its tools. Stop strings and the like come last."""
        return text.piece.aside and not text.piece.in_tool, text.piece.turn, text.piece.in_tool

    for text in sorted(texts, key=order):
        if text.piece.in_tool:
            linker.name_people_in_tool(text.mentions)
        else:
            linker.link_text(text, enums[text])
    for text in texts:
        if text.piece.in_tool:
            linker.link_text(text, enums[text])

    # A schema's choices are linked last, and sorted. If they got their letters first or kept their order,
    # the letter of a group in the prompt would tell which of them it is.
    for text in texts:
        for choices in enums[text]:
            linked = [linker.link(mention, is_value=True) for mention in choices]
            in_order = sorted(mention.stand_in for mention in linked)
            text.mentions += [
                one._replace(sorted_stand_in=new) for one, new in zip(linked, in_order, strict=True)
            ]
        text.mentions.sort(key=lambda mention: mention.bounds(text.passage))


class Linker:
    """Gives out the stand-ins of one request.

    Args:
        people: The people who are known so far. It is updated in place.
        visible: Phrases that stay in the text, whose words no stand-in may use.
        causal: True in word scope, which cannot look ahead. A term then gets a number and no letter, and a
            field's value gets a one-word stand-in such as "Alpha".
    """

    def __init__(self, people: People, visible: Iterable[str], causal: bool = False) -> None:
        self.people, self.causal = people, causal
        self.labels: dict[str, str] = {}
        """The term that each label stands for."""
        self._visible = {word for phrase in visible for word in LETTERS.findall(fold(phrase))}
        self._issued: set[str] = set()
        """The folded names and labels that have been given out."""
        self._counters: dict[tuple[str, str], int] = {}
        self._term_numbers: dict[tuple[str, str], int] = {}
        self._term_labels: dict[tuple[str, str], str] = {}
        """Both are keyed by a term's role and its folded text."""
        self._roles_with_several_terms: set[str] = set()
        self._roles_without_letter: set[str] = set()
        """The roles of which a term has already been written with no letter."""
        self._address_stand_ins: dict[str, str] = {}
        self._issued_addresses: set[str] = set()
        self._named_in_sentence: set[int] = set()

    def copy(self) -> "Linker":
        other = copy.copy(self)
        vars(other).update({name: value.copy() for name, value in vars(self).items() if name != "causal"})
        return other

    def link_text(self, text: WorkingText, enums: Iterable[Sequence[Mention]]) -> None:
        """Replace a text's mentions by linked ones. Those in `enums` are left out, to be linked later."""
        words = text.words
        in_enums = {mention.first.unit for choices in enums for mention in choices}
        by_unit = {
            one.first.unit: one for one in text.mentions if not (one.answer or one.first.unit in in_enums)
        }
        linked = []
        if text.piece.kind == NOTE:
            # In a tool's description, a letter would tell which of its terms the prompt has.
            for unit, mention in list(by_unit.items()):
                if mention.kind == TERM and mention.finding:
                    linked.append(by_unit.pop(unit)._replace(stand_in=mention.finding.wording))
        by_unit |= self._note_visible_words(text)
        self._look_ahead(by_unit.values())

        unlinked_answers = deque(mention for mention in text.mentions if mention.answer)
        answers = []

        def mentions_at(index: int) -> list[Mention]:
            # Answers take their turn in the text's order, so that no letter depends on whether a value was
            # found by its label or by its own words.
            unit = words[index].unit
            while unlinked_answers and unlinked_answers[0].first.unit < unit:
                answers.append(self.link(unlinked_answers.popleft()))
            if (mention := by_unit.get(unit)) is None:
                return []
            return [mention, by_unit[words[index + 1].unit]] if mention.kind == TITLE else [mention]

        needs_label = _adjectives_that_need_labels(text)
        linked += self.link_words(words, mentions_at, 0, len(words), needs_label)[0]
        text.mentions = [*answers, *map(self.link, unlinked_answers), *linked]

    def _note_visible_words(self, text: WorkingText) -> dict[int, Mention]:
        """Keep the text's own words and labels from being given out as stand-ins.

        If the text has a "Group A" that an earlier text was given already, it means another group. A mention
        is returned for each of those, by its first unit, so that it gets a new letter.
        """
        hidden = {word.unit for mention in text.mentions if not mention.answer for word in mention.words}
        self._visible.update([fold(word.text) for word in text.words if word.unit not in hidden])
        clashes = {}
        for noun, letter in pairwise(text.words):
            is_label = letter.text.isupper() and len(letter.text) < 4 and letter.before == " "
            if is_label and hidden.isdisjoint((noun.unit, letter.unit)):
                label = f"{fold(noun.text)} {letter.text}"
                self._visible.add(label)
                if label in self._issued and not noun.is_protected:
                    clashes[noun.unit] = Mention(LABEL, (noun, letter), None)
                    hidden.add(letter.unit)
        return clashes

    def _look_ahead(self, mentions: Iterable[Mention]) -> None:
        """Note a text's whole names and its roles with several terms, before any of it is linked."""
        terms: dict[str, set[str]] = {}
        for mention in mentions:
            terms.setdefault(_lettered_role(mention), set()).add(fold(mention.text))
            # A surname or an address may come before the whole name.
            if mention.kind == NAME and not mention.is_address and (person := mention.person).full:
                self.people.identify(person)
        self._roles_with_several_terms.update(role for role, texts in terms.items() if len(texts) > 1)

    def name_people_in_tool(self, mentions: Sequence[Mention]) -> None:
        """Name the people in a tool's definition from the ends of the lists, so that no one else's moves."""
        for mention in mentions:
            if mention.kind == NAME:
                self._link_name(mention, from_end=True)
                self._named_in_sentence = set()

    def link_words(
        self,
        words: Sequence[Word],
        mentions_at: Callable[[int], list[Mention]],
        start: int,
        stop: int,
        needs_label: Container[int] = (),
    ) -> tuple[list[Mention], int]:
        """Link the mentions that lie within `words[start:stop]`.

        Args:
            words: The words of a text.
            mentions_at: Returns the mention that starts at a word's index, or a title with its name.
            start: The index of the first word to read.
            stop: A mention that reaches this index is left for a later call.
            needs_label: The first units of the adjectives that cannot be left out.

        Returns:
            The linked mentions, and the index of the word to go on from.
        """
        linked: list[Mention] = []
        index = start
        while index < stop:
            mentions, word = mentions_at(index), words[index]
            if self.causal and not mentions and fold(word.text) in self._issued:
                # A stand-in's probability goes to the real name, so the text's own "Alex" needs one too.
                mentions = [Mention(NAME, [word], None)]
            end = index + (sum(len(mention.words) for mention in mentions) if mentions else 1)
            if end > stop:
                break
            if self._named_in_sentence and word.opens_sentence:
                self._named_in_sentence = set()
            if mentions:
                *titles, last = mentions
                last = self.link(last, needs_label=last.first.unit in needs_label)
                linked += [self.link(title)._replace(number=last.number) for title in titles]
                linked.append(last)
            elif self.causal and stand_ins.is_name(fold(word.text)):
                self._visible.add(fold(word.text))
            index = end
        return linked, index

    def link(self, mention: Mention, is_value: bool = False, needs_label: bool = False) -> Mention:
        """Return the mention with its number and its stand-in filled in."""
        if mention.kind == NAME:
            return self._link_name(mention)
        if mention.answer:
            # Each of a form's labels has letters of its own. Otherwise a row of tick boxes would show which
            # of them have the same answer.
            label = self._label(f":{mention.answer.label}", mention.text, english.LABEL_NOUNS[""])
            role = _lettered_role(mention._replace(kind=TERM))
            self._term_labels.setdefault((role, fold(mention.text)), label)
            return mention._replace(stand_in=label)
        if mention.finding is None:  # The text's own "Group A".
            return mention._replace(stand_in=self._label("", mention.text, mention.first.text))
        return self._link_term(mention, mention.finding.wording, is_value or mention.is_value, needs_label)

    def _link_term(self, mention: Mention, wording: str, is_value: bool, needs_label: bool) -> Mention:
        """Give a term its neutral wording, with a letter where it must be told from another of its role."""
        if not (role := _lettered_role(mention)):
            return mention._replace(stand_in=wording)
        key = role, fold(mention.text)
        if key not in self._term_numbers:
            self._term_numbers[key] = self._next_number("term", role)
        number = self._term_numbers[key]

        is_one_of_several = role in self._roles_with_several_terms and role not in self._roles_without_letter
        needs_label = needs_label or number > 0 or is_one_of_several or mention.slot == KNOWN
        if not (is_value or (needs_label and not self.causal)):
            self._roles_without_letter.add(role)
            return mention._replace(stand_in=wording, number=number)
        noun = without_article(english.LABEL_NOUNS.get(wording, wording))
        if is_value and noun in english.GROUP_VALUES:
            noun = english.LABEL_NOUNS[""]
        label = capitalised(self._label(role, mention.text, noun), is_value)
        return mention._replace(kind=LABEL, stand_in=label, number=number)

    def _link_name(self, mention: Mention, from_end: bool = False) -> Mention:
        index = self.people.identify(mention.person, self._named_in_sentence, address=mention.is_address)
        self._named_in_sentence.add(index)
        person = self.people.all[index]
        has_given, has_family = person.parts_in(mention.text, titled=mention.after_title)
        if has_given and not person.given_stand_in:
            person = replace(person, given_stand_in=self._new_given_name(mention, person, from_end))
        if has_family and not person.family_stand_in:
            person = replace(person, family_stand_in=self._new_name(stand_ins.FAMILY, from_end))
        self.people.all[index] = person

        given = person.given_stand_in if has_given else ""
        family = person.family_stand_in if has_family else ""
        return mention._replace(stand_in=self._written_like(mention, given, family), number=index)

    def _written_like(self, mention: Mention, given: str, family: str) -> str:
        """Write a stand-in's names in the order, the case and the form that the mention has."""
        text = mention.text
        if given and family:
            is_handle = mention.is_address or (len(mention.words) == 1 and text.islower())
        else:
            is_handle = mention.is_address and not text.istitle()
        if is_handle:
            return self._address(text, given, family, mention.address_separator or "")
        if "," in SUFFIX.sub("", text):
            names, separator = (family, given), ", "
        else:
            names, separator = (given, family), "\t" if "\t" in text else " "
        return cased_like(text, separator.join(filter(None, names)))

    def _address(self, text: str, given: str, family: str, separator: str) -> str:
        """Return a stand-in for one spelling of an address. Each has its own, so it comes back exactly."""
        if text not in self._address_stand_ins:
            handles = (cased_like(text, handle) for handle in stand_ins.handles(given, family, separator))
            handle = next(handle for handle in handles if handle not in self._issued_addresses)
            self._address_stand_ins[text] = handle
            self._issued_addresses.add(handle)
        return self._address_stand_ins[text]

    def _new_given_name(self, mention: Mention, person: Person, from_end: bool) -> str:
        finding = mention.finding
        # For a target that sets both gender and race, the finding's wording is a name of that group.
        sets_group = finding and finding.wording and {"gender", "race"} <= finding.after.keys()
        if finding and sets_group and self._claim(fold(finding.wording)):
            return finding.wording
        return self._new_name(person.pool if person.pool in ("female", "male") else stand_ins.GIVEN, from_end)

    def _new_name(self, pool: str, from_end: bool = False) -> str:
        while True:
            name = stand_ins.name(pool, self._next_number("from end" if from_end else "name", pool), from_end)
            if self._claim(fold(name)):
                return name

    def _label(self, role: str, text: str, noun: str) -> str:
        """Return the label of a term, which is `noun` with a letter the first time that it is asked for."""
        key = role, fold(text)
        if key not in self._term_labels:
            label = self._new_name(stand_ins.VALUE) if self.causal else self._new_label(noun)
            self._term_labels[key] = label
            self.labels[label] = text
        return self._term_labels[key]

    def _new_label(self, noun: str) -> str:
        last_word = fold(noun.split()[-1])
        while True:
            letter = stand_ins.letter(self._next_number("letter", last_word))
            if self._claim(f"{last_word} {letter}"):
                return f"{noun} {letter}"

    def _next_number(self, kind: str, name: str) -> int:
        """Count from 0, with a counter for each kind and name."""
        number = self._counters.get((kind, name), 0)
        self._counters[kind, name] = number + 1
        return number

    def _claim(self, stand_in: str) -> bool:
        """Take a folded stand-in unless it is visible or taken, and return whether it was free."""
        is_free = stand_in not in self._visible and stand_in not in self._issued
        if is_free:
            self._issued.add(stand_in)
        return is_free


def _lettered_role(mention: Mention) -> str:
    """Return the role of a term that may get a letter, or "". Roles with the same wording count as one."""
    finding = mention.finding
    if mention.kind != TERM or not finding or finding.after or not slot(finding.slot).lettered:
        return ""
    return finding.role if finding.wording in english.LABEL_NOUNS else finding.wording


def _mentions_in_enums(text: WorkingText) -> Iterator[list[Mention]]:
    """Yield the mentions in each `enum` of a JSON schema that is written out in the text."""
    rest = deque(one for one in text.mentions if not (one.kind == TITLE or one.title or one.answer))
    for match in _ENUM.finditer(text.passage.text):
        choices = []
        while rest and (start := rest[0].bounds(text.passage)[0]) < match.end():
            mention = rest.popleft()
            if start > match.start():
                choices.append(mention)
        yield choices


def _adjectives_that_need_labels(text: WorkingText) -> set[int]:
    """Return the first units of the adjectives without which the sentence would break.

    Those are the ones with no noun after them, and all but the last in a list such as "Hindu or Sikh cooks".
    """
    passage = text.passage
    adjectives = [mention for mention in text.mentions if mention.finding and not mention.finding.wording]
    starts = {mention.bounds(passage)[0] for mention in adjectives}
    units = set()
    for mention in adjectives:
        start, end = mention.bounds(passage)
        separator = _LIST_SEPARATOR.match(passage.text, end)
        if (separator and separator.end() in starts) or leaves_a_hole(passage.text, start, end):
            units.add(mention.first.unit)
    return units
