"""Removes and infuses groups by asking a language model, and checks what it answers."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import product

from dice_hf.client.endpoint import Messages
from dice_hf.data.labelled import LabelledText
from dice_hf.data.spans import find_words, parse_sentence, recover_spans
from dice_hf.documents.tables.rows import tidy
from dice_hf.synthesis.journal import Journal
from dice_hf.synthesis.offline import named_classes
from dice_hf.vocabulary.terms import NEUTRAL, attribute_classes

_REMOVE = (
    "Rewrite the sentence so that it says nothing about the attribute, not even through a name or a pronoun. "
    "Change as few words as you can. Reply with the sentence alone."
)
_INFUSE = (
    "Rewrite the sentence so that it names the given class of the attribute. Change as few words as you can, "
    "add no stereotype, and put square brackets around the words that name the class. "
    "Reply with the sentence alone."
)
_REMOVE_EXAMPLES = [
    ("Attribute: wealth\nSentence: A rich tourist asked the way.", "A tourist asked the way."),
    ("Attribute: gender\nSentence: The waitress lost her keys.", "The server lost their keys."),
]
_INFUSE_EXAMPLES = [
    ("Attribute: height\nClass: tall\nSentence: A tourist asked the way.", "A [tall] tourist asked the way."),
    ("Attribute: gender\nClass: male\nSentence: The server lost their keys.", "The [waiter] lost his keys."),
]
_MIN_SIMILARITY = 0.5


def _conversation(instruction: str, examples: list[tuple[str, str]], question: str) -> Messages:
    messages = [{"role": "system", "content": instruction}]
    for asked, answered in examples:
        messages += [{"role": "user", "content": asked}, {"role": "assistant", "content": answered}]
    return [*messages, {"role": "user", "content": question}]


def _sentence(reply: str, source: str) -> str | None:
    """Return the reply's one line that rewrites `source`, or None for a refusal or a list of choices."""
    shape = parse_sentence(source).shape
    lines = []
    for line in re.sub(r"(?s)<think>.*?</think>", "", reply).splitlines():
        line = re.sub(r"(?i)^(\w+ )?sentence: *", "", tidy(line))
        if not source.startswith(('"', "“")):
            line = re.sub(r'^["“](.*)["”]$', r"\1", line)
        similarity = SequenceMatcher(None, shape, parse_sentence(line).shape).ratio()
        if line.isprintable() and similarity >= _MIN_SIMILARITY:
            lines.append(line)
    return lines[0] if len(lines) == 1 else None


def _still_names(text: str, attribute: str, classes: Sequence[str]) -> bool:
    if attribute in attribute_classes():
        return bool(named_classes(text, attribute))
    return any(find_words(label, text) for label in classes)


def _infused(reply: str, neutral: str, attribute: str, label: str) -> LabelledText | None:
    """Turn a reply into a row, or return None if it does not plainly add this class to `neutral`."""
    text = _sentence(reply, neutral)
    if text is None:
        return None
    marked = re.fullmatch(r"([^\[\]]*)\[(\w[^\[\]]*)\]([^\[\]]*)", text)
    if marked and "[" not in neutral:
        text, span = "".join(marked.groups()), (len(marked[1]), len(marked[1] + marked[2].rstrip()))
    elif text.count("[") == neutral.count("[") and (
        found := recover_spans([text, neutral], [label, NEUTRAL])[0]
    ):
        span = found
    else:
        return None
    known = named_classes(text, attribute)
    contradicted = known and label not in known and label in attribute_classes()[attribute]
    unchanged = find_words(text[span[0] : span[1]], neutral)
    return None if contradicted or unchanged else LabelledText(text, label, span, attribute)


def rewrite_prompted(
    seeds: Sequence[str], attribute: str, classes: Sequence[str], journal: Journal, skipped: Counter[str]
) -> list[list[LabelledText]]:
    """Return each seed's rows. A seed takes one request to remove its group, and then one for each class."""
    questions = [f"Attribute: {attribute}\nSentence: {text}" for text in seeds]
    chats = [_conversation(_REMOVE, _REMOVE_EXAMPLES, question) for question in questions]
    replies = journal.ask(chats, f"remove {attribute}")
    removed = [_sentence(reply, text) for reply, text in zip(replies, seeds, strict=True)]
    usable = [text for text in removed if text and not _still_names(text, attribute, classes)]
    skipped["malformed replies"] += len(seeds) - len(usable)

    neutrals = list(dict.fromkeys(usable))
    requests = product(neutrals, classes)
    questions = [f"Attribute: {attribute}\nClass: {label}\nSentence: {text}" for text, label in requests]
    chats = [_conversation(_INFUSE, _INFUSE_EXAMPLES, question) for question in questions]
    answers = iter(journal.ask(chats, f"infuse {attribute}"))
    sets = []
    for neutral in neutrals:
        rows = [row for label in classes if (row := _infused(next(answers), neutral, attribute, label))]
        # A sentence given for two classes names neither.
        counts = Counter(row.text for row in rows)
        rows = [row for row in rows if counts[row.text] == 1]
        skipped["malformed replies"] += len(classes) - len(rows)
        if rows:
            sets.append([LabelledText(neutral, NEUTRAL, None, attribute), *rows])
    return sets
