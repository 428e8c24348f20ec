"""Reads the public files that a detector learns from and is measured on. docs/detector.md lists them."""

import html
import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from dice_hf.text.units import LETTERS
from dice_hf.training.texts.parses import grammar_of
from dice_hf.utils.decoding import decode, read_bytes

PERSON, PLACE, ORGANISATION, OUTSIDE, UNSURE = "PER", "LOC", "ORG", "O", "?"
TOOL, THING = "TOOL", "THING"
"""The kinds for software, and for anything else that is surely no person or group."""
OTHER = "MISC"
"""The kind for titles of works, events, nationalities and faiths."""
WEB = "people/emerging.dev.conll"
"""The web text that is used only for validation."""
MEDICAL = ("Medication/Vaccine", "Disease", "AnatomicalStructure", "MedicalProcedure", "Symptom")
OPTION = ";\n"
"""What stands between the options of a question."""
_TAGS = {
    PERSON: "person politician researcher scientist writer musicalartist PERSON OtherPER Artist Athlete "
    "Politician Scientist SportsManager Cleric JUDGE LAWYER WITNESS OTHER_PERSON doctor_name dentist_name "
    "directed_by recipient_account_name",
    PLACE: "location country place GPE FAC HumanSettlement Facility Station OtherLOC city city_of_event "
    "address venue venue_address event_location pickup_location destination street_address",
    ORGANISATION: "corporation group organisation organization university politicalparty band conference GRP "
    "CORP SportsGRP MusicalGRP PublicCorp PrivateCorp CarManufacturer AerospaceManufacturer COURT "
    "restaurant_name hotel_name property_name theater_name",
    TOOL: "Application Library Language Operating_System Website programlang Software",
    OTHER: "creative-work misc album book song poem magazine event election literarygenre musicgenre CW NORP "
    "WORK_OF_ART EVENT VisualWork MusicalWork WrittenWork ArtWork song_name movie_name abstract",
    UNSURE: "PETITIONER RESPONDENT PRECEDENT artist event_name stylist_name",
    OUTSIDE: "DATE TIME CARDINAL ORDINAL MONEY PERCENT QUANTITY PROVISION CASE_NUMBER time date rent "
    "amount genre appointment_time appointment_date event_time event_date show_time show_date check_in_date "
    "check_out_date visit_date pickup_date average_rating number_of_days Food Drink Clothing "
    + " ".join(MEDICAL),
}
"""The data sets' tags for each kind. Any other tag is a `THING`. Drugs and foods are not names."""
_KINDS = {tag: kind for kind, tags in _TAGS.items() for tag in (kind, *tags.split())}
_TAG = re.compile(r"O|[BI]-.+|[A-Z]+")
_CLOSES = re.compile(r"[.,;:!?%)\]'’/]+$|['’](?:s|t|re|ve|m|ll|d)$|n['’]t$", re.I)
# Each set has its own rule for these, and none says whether they hold a name.
_HANDLE = re.compile(r"[@#]\w|www\.")
T = TypeVar("T")


class Tagged(NamedTuple):
    """A real text with its named entities."""

    text: str
    words: list[tuple[int, int, str]]
    """Where each word is, and the kind of thing that it is part of."""
    grammar: Sequence[tuple[int, str]] = ()
    """From a parser: the start and label of each gendered pronoun, and of each verb that agrees with one."""


def detokenised(rows: list[list[str]]) -> Tagged:
    """Join tokens into a text. Each row has a token in its first column, and its tag in the last."""
    text, words, quoted = "", [], False
    for token, *_, tag in rows:
        if token.startswith("http"):
            continue  # Shortened links are noise.
        token = html.unescape(token)
        quoted ^= token == '"'
        closes = _CLOSES.match(token) or (token == '"' and not quoted)
        opened = text[-1:] in ("", "(", "[", "@", "#", "$", "/") or (text[-1] == '"' and quoted)
        clitic = text[-1:] in ("'", "’") and _CLOSES.match(f"'{token}")
        handle = _HANDLE.match(token) or text[-1:] in ("@", "#")
        text += "" if closes or opened or clitic else " "
        kind = re.sub(r"^[BI]-", "", tag)
        kind = UNSURE if handle else _KINDS.get(kind, THING)
        words += [(len(text) + w.start(), len(text) + w.end(), kind) for w in LETTERS.finditer(token)]
        text += token
    return Tagged(text, words)


def _conll_rows(path: Path) -> Iterator[list[list[str]]]:
    """Yield each text's rows. The file has a token and its tag on each line, and a blank line between."""
    lines = decode(read_bytes(path), path).splitlines()
    if not any(row[-1] == OUTSIDE for row in map(str.split, lines) if len(row) > 1):
        raise ValueError(f"{path} has no lines of a token and its tag. Download the file again.")
    for number, row in enumerate(map(str.split, lines), 1):
        if len(row) > 1 and not _TAG.fullmatch(row[-1]):
            raise ValueError(f"{path}, line {number}: {row[-1][:40]!r} is no tag. Download the file again.")
    for filled, rows in groupby(map(str.split, lines), bool):
        if tokens := [row for row in rows if len(row) > 1 and row[0] != "-DOCSTART-"] if filled else []:
            yield tokens


def read_conll(path: Path) -> Iterator[Tagged]:
    return map(detokenised, _conll_rows(path))


def read_entities(path: Path) -> list[tuple[str, str]]:
    """Return the tag and the text of each entity in a CoNLL file."""
    runs = (run for rows in _conll_rows(path) for run in groupby(rows, lambda row: row[-1][2:]))
    return [(tag, " ".join(row[0] for row in rows)) for tag, rows in runs if tag]


def read_lines(path: Path, read: Callable[[Any], T]) -> list[T]:
    """Apply `read` to each line of a JSON Lines file."""
    found = []
    for number, line in enumerate(decode(read_bytes(path), path).split("\n"), 1):
        try:
            found += [read(json.loads(line))] if line.strip() else []
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(
                f"{path}, line {number} is damaged ({error!r}). Download the file again."
            ) from None
    return found


def read_quiz(path: Path) -> list[str]:
    """Return each question, with its options on the lines below it."""
    return read_lines(path, lambda row: row["text"] + "\n" + OPTION.join(row["options"]))


def read_parsed(path: Path) -> list[Tagged]:
    """Read texts with spaCy's `entities`, and with its `tokens` where they have a gendered pronoun."""

    def read(row: Any) -> Tagged:
        text, words = row["text"], []
        kinds = {n: _KINDS.get(tag, THING) for start, end, tag in row["entities"] for n in range(start, end)}
        for word in LETTERS.finditer(text):
            kind = kinds.get(word.start(), OUTSIDE)
            # The parser's names take in the letters after them, as in "Ann Jones MP".
            honour = kind == PERSON and 1 < len(word[0]) < 5 and word[0].isupper()
            words.append((*word.span(), UNSURE if honour else kind))
        return Tagged(text, words, sorted(grammar_of(text, row.get("tokens", ()))))

    return read_lines(path, read)
