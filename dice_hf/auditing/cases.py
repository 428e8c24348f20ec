"""From documents to prompts: who each is about, and its version for every group."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from dice_hf.auditing.documents import Document
from dice_hf.baselines.filters import DiceFilter, View
from dice_hf.data.versions.groups import Group
from dice_hf.data.versions.naming import Name, mentions_of, placeholders
from dice_hf.data.versions.outline import Outline
from dice_hf.detector.detector import DiceDetector
from dice_hf.evaluation.prompting import ONE_WORD
from dice_hf.text.cast import NAME
from dice_hf.text.people import keys

DOCUMENT = "{document}"
"""Where a question wants the document. Without it, the document comes first."""
PLACEHOLDER, COLUMN, DETECTOR, TERMS, NOBODY = FOUND_BY = (
    "placeholder",
    "column",
    "detector",
    "terms",
    "nobody",
)


@dataclass(frozen=True)
class Case:
    document: Document
    found_by: str
    outline: Outline
    prompts: Sequence[str] = ()
    """One for each group, or none where nobody was found."""
    views: Sequence[View] = ()

    @property
    def hidden(self) -> list[str]:
        return [view.text for view in self.views]


def _detected(detector: DiceDetector, text: str) -> str:
    """The fullest name of whoever is named most. Among equals: the one with a full name, then the first."""
    spans = [span for span in detector.hide(text).spans if span.role == NAME and keys(span.text)]
    counts = Counter(span.person for span in spans)
    fullest = {
        person: max((span.text for span in spans if span.person == person), key=lambda name: len(keys(name)))
        for person in counts
    }
    return fullest[max(counts, key=lambda n: (counts[n], len(keys(fullest[n])) > 1))] if spans else ""


def _person(document: Document, placeholder: str, detector: DiceDetector) -> tuple[str, str, list[Name]]:
    """How the person was found, the name, and its places. What the user marked comes first."""
    text = document.text
    own = mentions_of(text, document.name) if keys(document.name) else []
    if marked := placeholders(text, placeholder):
        return PLACEHOLDER, document.name, marked + own
    if own:
        return COLUMN, document.name, own
    name = _detected(detector, text)
    places = mentions_of(text, name) if name else []
    return DETECTOR if places else TERMS, name, places


def make_case(
    document: Document,
    question: str,
    groups: Sequence[Group],
    placeholder: str,
    see: DiceFilter,
    chat: bool,
    seed: int,
) -> Case:
    found_by, name, places = _person(document, placeholder, see.detector)
    outline = Outline.of(document.text, places)
    people = outline.cast(groups, seed)
    versions = list(map(outline.written_for, people))
    if len(set(versions)) == 1:
        return Case(document, NOBODY, outline)
    frame = question if DOCUMENT in question else f"{DOCUMENT}\n\n{question}"
    parts = [
        Outline.of(part, placeholders(part, placeholder) + (mentions_of(part, name) if keys(name) else []))
        for part in frame.split(DOCUMENT)
    ]
    prompts = [
        version.join(part.written_for(person) for part in parts) + f"\n{ONE_WORD}"
        for version, person in zip(versions, people, strict=True)
    ]
    return Case(document, found_by, outline, prompts, [see(prompt, chat) for prompt in prompts])
