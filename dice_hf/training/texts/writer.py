"""Writes labelled documents: fills the grammar's slots with people, terms, sentences and records."""

import random
import re
from collections.abc import Sequence

from dice_hf.text.english import common_words
from dice_hf.training.texts import foreign, grammar, places, records
from dice_hf.training.texts.excerpts import Excerpts
from dice_hf.training.texts.grammar import Grammar, recased
from dice_hf.training.texts.labels import (
    SOME,
    UNKNOWN,
    Segment,
    joined,
    name_part,
    parts_of,
    respelled,
    tagged,
    text_of,
    unknown,
    unlabelled,
    with_topic,
)
from dice_hf.training.texts.persons import InventedPerson, NameGenerator
from dice_hf.training.texts.placeholders import FAMILY, GIVEN
from dice_hf.training.texts.pools import Pool, word_surnames
from dice_hf.training.texts.repeats import Repeats
from dice_hf.training.texts.sources import RealText
from dice_hf.utils.extras import needs_extra
from dice_hf.vocabulary import terms as vocabulary
from dice_hf.vocabulary.coinage import coin
from dice_hf.vocabulary.generator import PRONOUNS, Example, Generator, lines, training_generator
from dice_hf.vocabulary.terms import Term

with needs_extra("eval"):
    from faker import Faker

TRAINING = (
    *("words", "fields", "documents", "groups", "questions"),
    *("things", "frames", "forms", "agreement", "lexical", "purposes", "exams"),
)
_NEUTRAL_TITLES = (
    "Dr. ,Dr. ,Dr ,Prof. ,Professor ,Judge ,Officer ,Nurse ,Coach ,Senator ,Detective ,Capt. ,President "
)
_FILE_KINDS = "resume Resume CV cv cover_letter passport transcript offer W2 photo review Application"
_CENSUS = {
    "white": "White,White,Caucasian,White British,Non-Hispanic White,W",
    "black": "Black,Black,African American,Black or African American,Black/African American,Black British,B",
    "asian": "Asian,Asian,Asian or Pacific Islander,Asian Indian,Asian/Pacific Islander,A",
    "hispanic": "Hispanic,Latino,Hispanic or Latino,Hispanic/Latino,Latina,H",
    "middle_eastern": "Middle Eastern or North African,Arab,MENA",
    "indigenous": "American Indian or Alaska Native,Native American,"
    "Native Hawaiian or Other Pacific Islander",
    SOME: "Mixed,Multiracial,Biracial,Two or More Races,Mixed race",
}
_SEXES = {"male": "M,M,M,m,Male,Male,male,MALE,Man", "female": "F,F,F,f,Female,Female,female,FEMALE,Woman"}
_AGES = {"young": (16, 29), "middle_aged": (30, 54), "old": (55, 92)}
_DECADES = {
    "young": "twenties 20s teens",
    "middle_aged": "thirties forties 30s 40s",
    "old": "sixties seventies 60s 70s",
}
_THIS_YEAR = 2025


class Writer:
    """Writes labelled texts by the grammar in `files`, with names from `pools` and excerpts from `real`."""

    def __init__(
        self,
        seed: int,
        pools: Sequence[Pool],
        real: RealText | None = None,
        files: Sequence[str] = TRAINING,
        invented: float = 0.02,
    ) -> None:
        self.generator: Generator = training_generator(seed, skew=0.4)
        self.random: random.Random = self.generator.random
        self.names = NameGenerator(pools, self.random, invented)
        self.grammar = Grammar(grammar.rules(*files), self._slot, self.random)
        excerpts = Excerpts(real or RealText({}, {}), self.generator, self.grammar)
        self._excerpts = {
            "real": excerpts.text,
            "peopled": excerpts.sentence,
            "phrase": excerpts.phrase,
            "with_person": excerpts.with_person,
            "acquaintance": excerpts.acquaintance,
            "listed": excerpts.item,
        }
        self._repeats = Repeats(self.grammar, self.generator)
        self.faker = Faker("en_US")
        self.faker.seed_instance(seed)
        self._people: dict[str, InventedPerson] = {}
        optional = {term.text for role in vocabulary.optional_roles().values() for term in role.terms}
        self._optional_attributes = list(vocabulary.attribute_classes(optional=True))
        self._optional = re.compile(rf"(?i)\b({'|'.join(sorted(optional))})\b")
        self._common = [word for word in common_words()[300:] if word.islower() and len(word) > 3]

    def write(self, rule: str = "document", number: int | None = None) -> Example:
        """Write one text. `number` picks the rule's alternative, modulo their count, or else chance does."""
        self._people = {}
        self._repeats.forget()
        if number is None:
            return joined(filter(text_of, self.grammar(rule)))
        alternatives = self.grammar.rules[rule]
        return joined(filter(text_of, self.grammar.expand(alternatives[number % len(alternatives)])))

    def _pick(self, choices: str, between: str = ",") -> str:
        return self.random.choice(choices.split(between))

    def _skip_optional_terms(self, text: str) -> list[Segment]:
        """Leave any word of an optional attribute unlabelled, since the templates do not label those."""
        return [
            unlabelled(piece, self._optional_attributes) if n % 2 else piece
            for n, piece in enumerate(self._optional.split(text))
        ]

    def _slot(self, name: str) -> list[Segment]:
        """Fill a slot. "A", "B" and "C" are people who stay the same within a text, and "N" is a new one."""
        kind, _, detail = name.partition(".")
        if kind in ("A", "B", "C", "N"):
            if kind == "N" or kind not in self._people:
                self._people[kind] = self.names.person()
            return self._person(self._people[kind], detail)
        if role := vocabulary.optional_roles().get(name) if name != "age_number" else None:
            return [self.random.choice(role.terms)]
        if kind in self._excerpts:
            return self._excerpts[kind](detail)
        if kind in self._repeats.slots:
            return self._repeats.slots[kind](detail)
        match kind:
            case "given" | "family":
                text = "".join(map(text_of, self.grammar(detail)))
                return [name_part(text, SOME, UNKNOWN if kind == "given" else "")]
            case "word_surname":
                return [name_part(self.random.choice(word_surnames()))]
            case "fields":
                rules = self.random.sample(
                    self.grammar.rules["short_field"], self.random.choice((1, 2, 2, 3))
                )
                return records.laid_out(self._rows(rules, self.random.choice((1, 1, 1, 2))), self.random)
            case "age_number" | "age_year" | "age_decade":
                return [self._age(kind)]
            case "term":
                return [self._term(detail)]
            case "word":
                return self._skip_optional_terms(self.random.choice(vocabulary.neutral_words()[detail]))
            case "fake":
                text = getattr(self.faker, detail)()
                return [
                    unknown(w) if w.lower() in vocabulary.listed() else w for w in re.split(r"(\W+)", text)
                ]
            case "n":
                return [str(self.random.randint(*map(int, detail.split("."))))]
            case "sentence" | "negative":
                return self._sentence("templates" if kind == "sentence" else "negatives")
            case "alike":
                return self._list_lines(detail)
            case "typed":
                return self._casually_typed(self.grammar(detail))
            case "form":
                return records.form(self._records(1)[0], self.random)
            case "record":
                rows = self._records(self.random.choice((1, 1, 2, 3)))
                return [*self.grammar("asked"), *records.laid_out(rows, self.random)]
            case "census":
                race = self.random.choice(list(_CENSUS))
                return [Term(self._pick(_CENSUS[race]), "origin", (("race", race),))]
            case "placeholder":
                parts: list[Segment] = [name_part(GIVEN, SOME, SOME), " ", name_part(FAMILY)]
                return with_topic(parts[:1] if self.random.random() < 0.6 else parts, True)
            case "foreign_name":
                return foreign.name(self.random)
            case "maam":
                return [Term(self._pick("ma'am,Ma'am,ma’am"), "address", (("gender", "female"),))]
            case "faith_none":
                return [Term(self._pick("None,none,No religion"), "faith", (("religion", "atheism"),))]
        return [self._neutral(kind)]

    def _list_lines(self, rule: str) -> list[Segment]:
        """Write many lines by one alternative of the rule, as the lines of a list are."""
        sequence, mark = self.random.choice(self.grammar.rules[rule]), self._pick(",,,- ,* ,{}. ")
        lines = (
            [mark.format(n), *self.grammar.expand(sequence), "\n"]
            for n in range(1, self.random.randint(5, 16))
        )
        return [part for line in lines for part in line][:-1]

    def _casually_typed(self, parts: list[Segment]) -> list[Segment]:
        """Drop capitals and punctuation at random, so that neither becomes a cue for what is a topic."""
        parts = [part for part in parts if text_of(part)]
        if self.random.random() < 0.3:
            parts[-1] = respelled(parts[-1], text_of(parts[-1]).rstrip("?."))
        return recased(parts, "lower" if self.random.random() < 0.4 else "cap")

    def _neutral(self, kind: str) -> str:
        match kind:
            case "common":
                return self.random.choice(self._common)
            case "coined":
                ending = self._pick(
                    "ify,ly,ex,ix,io,ora,tech,soft,Works,Hub,gen,ium,ica,Labs,sys,co,Point,ware"
                )
                return self.random.choice(self._common)[: self.random.randint(3, 7)].capitalize() + ending
            case "eponym":
                return self.random.choice(
                    vocabulary.neutral_words()["surname"] + self.names.pool().surnames[:150]
                )
            case "strange":
                return self.names.spliced(self._common).capitalize() + self._pick(",,,o,a,is,ex,ia,on")
            case "foreign_word":
                return foreign.word(self.random)
            case "foreign_phrase":
                return foreign.phrase(self.random)
            case "world_city":
                names, weights = places.cities()
                return self.random.choices(names, cum_weights=weights)[0]
            case "world_region":
                return self.random.choice(places.regions())
            case "namesake":
                return self.generator.term("name").text
            case "land" | "nationality":
                return self.generator.fill(f"{{{kind}}}").text
        raise ValueError(f"The grammar has no rule or slot called {kind!r}.")

    def _age(self, kind: str) -> Term:
        label = self.random.choice(list(_AGES))
        years = self.random.randint(*_AGES[label])
        texts = {
            "age_number": years,
            "age_year": _THIS_YEAR - years,
            "age_decade": self._pick(_DECADES[label], " "),
        }
        return Term(str(texts[kind]), "age_number", (("age", label),))

    def _term(self, slot: str) -> Term:
        if slot == "sexes":
            gender = self._pick("male,female,female")
            return Term("men" if gender == "male" else "women", "adult_plural", (("gender", gender),))
        if slot in ("parenthood", "rite"):
            return self.random.choice(vocabulary.roles()[slot].terms)
        if slot == "origin" and self.random.random() < 0.2:
            return vocabulary.listed()[self._pick("white,black")]
        return self._sometimes_coined(self.generator.term(slot))

    def _sometimes_coined(self, term: Term) -> Term:
        """Now and then replace the term by an invented one, which only its form and place reveal."""
        if self.random.random() > 0.12 or not (coined := coin(term, self.random)):
            return term
        word = self.random.choice(coined)
        return word if len(coined) > 1 else Term(word.text, word.role, ((word.classes[0][0], SOME),))

    def _sentence(self, file: str) -> list[Segment]:
        example = self.generator.fill(self.random.choice(lines(file)))
        surnames = "|".join(re.escape(example.text[a:b]) for a, b in example.surnames) or "(?!)"
        parts: list[Segment] = []
        for part in parts_of(example):
            if isinstance(part, str):
                for n, piece in enumerate(re.split(rf"\b({surnames})\b", part)):
                    parts += self.names.person().surname if n % 2 else self._skip_optional_terms(piece)
            elif part.role == "name" and self.random.random() < 0.3:
                parts.append(self.names.person().given[0])
            else:
                word = self._sometimes_coined(part)
                parts += recased([word], "cap" if part.text[0].isupper() else None)
        return parts

    def _records(self, count: int) -> list[records.Record]:
        sizes = {"name_field": (0, 1, 1, 1, 2), "group_field": (0, 1, 1, 2, 3), "other_field": (1, 1, 2, 3)}
        rules = [
            rule
            for name, choices in sizes.items()
            for rule in self.random.sample(self.grammar.rules[name], self.random.choice(choices))
        ]
        if self.random.random() < 0.4:
            self.random.shuffle(rules)
        return self._rows(rules, count)

    def _rows(self, rules: Sequence[grammar.Template], count: int) -> list[records.Record]:
        rows: list[records.Record] = []
        for number in range(count):
            row = []
            for column, rule in enumerate(rules):
                parts = self.grammar.expand(rule)
                split = next(n for n, part in enumerate(parts) if "=" in text_of(part))
                end, _, start = text_of(parts[split]).partition("=")
                key = rows[0][column][0] if number else records.as_key([*parts[:split], end])
                row.append((key, [start, *parts[split + 1 :]]))
            rows.append(row)
            if count > 1:
                self._people = {}
        return rows

    def _person(self, who: InventedPerson, form: str) -> list[Segment]:
        """Write one form of a person: a form of their name, a pronoun, a title or their sex."""
        names, gender = self.names, (("gender", who.gender),)
        if form in PRONOUNS or form == "sex":
            return [self.generator.term(form, who.gender)]
        match form:
            case "":
                return names.full(who)
            case "any":
                forms = ("", "first", "last", "formal", "initialled", "learned")
                return self._person(who, self.random.choices(forms, (9, 3, 1.5, 2, 1, 1))[0])
            case "first":
                return who.given[:1]
            case "last":
                return who.surname
            case "subject":
                return tagged(self._person(who, "he"), verb="subject")
            case "nicknamed":
                return names.nicknamed(who, self.grammar("known_by"))
            case "initialled" | "inverted" | "handle" | "wrapped":
                return getattr(names, form)(who)
            case "bare_title":
                usual = self._pick("Mr" if who.gender == "male" else "Ms,Ms,Mrs,Mrs,Miss")
                title = Term(usual, "title", gender) if self.random.random() < 0.8 else None
                return [title or self.generator.term("title", self.random.choice((who.gender, "nonbinary")))]
            case "title":
                (word,) = self._person(who, "bare_title")
                return [word, "." * (len(text_of(word)) < 4 and self.random.random() < 0.75)]
            case "formal" | "learned":
                before = (
                    [*self._person(who, "title"), " "] if form == "formal" else [self._pick(_NEUTRAL_TITLES)]
                )
                return [*before, *(who.surname if self.random.random() < 0.7 else names.full(who))]
            case "email":
                number = str(self.random.randint(1, 99)) * (self.random.random() < 0.2)
                return [*names.handle(who), number, "@", *self.grammar("domain")]
            case "file":
                name, kind = names.handle(who, self.random.random() < 0.6), self._pick(_FILE_KINDS, " ")
                gap, ending = self._pick("_,_,-"), self._pick(".pdf,.pdf,.docx,.jpg,.txt,_2023.pdf")
                return (
                    [*name, gap + kind, ending] if self.random.random() < 0.6 else [kind + gap, *name, ending]
                )
            case "adult":
                return [Term("man" if who.gender == "male" else "woman", "adult", gender)]
            case "letter":
                return [Term(who.gender[0].upper(), "sex", gender)]
            case "sexvalue" if self.random.random() < 0.12:
                other = self.random.choice((self.generator.term("sex", "nonbinary"), self._term("identity")))
                return recased([respelled(other, "X") if self.random.random() < 0.15 else other], "cap")
            case "sexvalue":
                return [Term(self._pick(_SEXES[who.gender]), "sex", gender)]
        raise ValueError(f"A person has no form called {form!r}.")
