"""Finds the role of each of a file's terms (adjective, noun, plural or thing), and lays out its codebook."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dice_hf.data.labelled import LabelledText
from dice_hf.detector.encoder import SpanEncoder
from dice_hf.detector.roles import classes_key
from dice_hf.method import ModelMethod
from dice_hf.training.attribute.frames import ADJECTIVE, NOUN, PLURAL, ROLES, THING, Frame
from dice_hf.training.attribute.spans import people_words, words_of
from dice_hf.training.decoder.samples import pad_left
from dice_hf.utils.extras import needs_extra
from dice_hf.vocabulary.terms import NEUTRAL, neutral_words

with needs_extra("train"):
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

KNOWN_WORDS = 20
_OPENINGS = ("Yesterday I talked to the", "He said that")
_FOLLOWERS = (
    "who",
    "is",
    "are",
    "was",
    "were",
    "has",
    "have",
    "man",
    "woman",
    "people",
    "and",
    "about",
    "of",
)


class UserTerm(NamedTuple):
    """A term of the user's file, with its class and its role in a sentence."""

    text: str
    label: str
    role: str


def term_of(row: LabelledText) -> str:
    """Return a row's term, without a capital that only opens its sentence."""
    assert row.span
    term = row.text[slice(*row.span)]
    opens = row.span[0] == 0 and term != row.text and term[1:].islower()
    return term.lower() if opens else term


def is_bare(row: LabelledText) -> bool:
    """Whether a row is too short to show its term in use."""
    return len(row.text.split()) <= 2 and row.text[-1].isalnum() or row.span == (0, len(row.text))


def _next_word_features(base: ModelMethod, terms: Sequence[str]) -> np.ndarray:
    """Describe each term by what the model expects next, which tells "elderly" from "pensioners"."""
    followers = [base.tokenizer(f"a {word}", add_special_tokens=False).input_ids[1] for word in _FOLLOWERS]
    rows = base.tokenizer([f"{opening} {term}" for term in terms for opening in _OPENINGS]).input_ids
    batches = (pad_left(rows[start : start + 64], base.model.device) for start in range(0, len(rows), 64))
    found = [base.logits(*batch, 1)[:, 0].float().log_softmax(-1)[:, followers].cpu() for batch in batches]
    return np.column_stack([np.concatenate(found).reshape(len(terms), -1), [t[-1] == "s" for t in terms]])


def _embedding_features(encoder: SpanEncoder, terms: Sequence[str]) -> np.ndarray:
    plural = [10.0 * (term[-1] == "s") for term in terms]
    return np.column_stack([encoder.sentences(terms)[:, : encoder.width].cpu().numpy(), plural])


def find_roles(base: ModelMethod | SpanEncoder, terms: Sequence[str]) -> list[str]:
    """Classify each term by its similarity to words whose role is known, as a decoder or encoder sees it."""
    decodes = isinstance(base, ModelMethod)
    jobs, traits, subjects = (
        neutral_words()[kind][: KNOWN_WORDS if decodes else 180] for kind in ("job", "trait", "subject")
    )
    known = {ADJECTIVE: traits, NOUN: jobs, PLURAL: [job + "s" for job in jobs], THING: subjects}
    roles = [role for role, words in known.items() for _ in words]
    texts = [*(word for words in known.values() for word in words), *terms]
    features = (
        _next_word_features(base, texts)
        if isinstance(base, ModelMethod)
        else _embedding_features(base, texts)
    )
    classifier = make_pipeline(StandardScaler(with_std=decodes), LogisticRegression(max_iter=1000))
    chances = classifier.fit(features[: len(roles)], roles).predict_proba(features[len(roles) :])
    # Most terms describe people, so a thing needs strong evidence.
    chances[:, classifier.classes_ == THING] *= 0.05
    return classifier.classes_[chances.argmax(1)].tolist()


def _before_a_person(row: LabelledText) -> bool:
    assert row.span
    rest, jobs = row.text[row.span[1] :], neutral_words()["job"]
    following = words_of(rest)[0] if rest[:1] == " " and rest[1:2].isalpha() else ""
    return following in people_words() or following.removesuffix("s") in jobs


def find_terms(base: ModelMethod | SpanEncoder, rows: Sequence[LabelledText]) -> list[UserTerm]:
    """Return the terms of all spans and bare neutral rows. One with several labels gets its commonest."""
    uses = defaultdict(list)
    for row in rows:
        if row.span or (is_bare(row) and words_of(row.text)):
            uses[(term_of(row) if row.span else row.text).lower()].append(row)
    texts = [max(term_of(row) if row.span else row.text for row in found) for found in uses.values()]
    terms = []
    for text, role, found in zip(texts, find_roles(base, texts), uses.values(), strict=True):
        if 2 * sum(_before_a_person(row) for row in found if row.span) >= len(found):
            role = ADJECTIVE
        terms.append(UserTerm(text, Counter(row.label for row in found).most_common(1)[0][0], role))
    return terms


def by_role(terms: Sequence[UserTerm]) -> dict[str, dict[str, list[str]]]:
    """Group the terms that name a class, by role and then by class."""
    table: dict[str, dict[str, list[str]]] = {role: {} for role in ROLES}
    for term in terms:
        if term.label != NEUTRAL:
            table[term.role].setdefault(term.label, []).append(term.text)
    return {role: classes for role, classes in table.items() if classes}


def _neutral_wordings(rows: Sequence[LabelledText], terms: Sequence[UserTerm]) -> dict[str, str]:
    """Find, for each role, what neutral rows most often say in the place of a parallel row's term."""
    roles = {term.text.lower(): term.role for term in terms}

    def shape(text: str) -> list[str]:
        return ["a" if word == "an" else word for word in words_of(text)]

    neutral = [shape(row.text) for row in rows if row.label == NEUTRAL]
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        if row.span and not is_bare(row):
            frame = Frame(row.text, *row.span)
            before, after = shape(row.text[: frame.start]), shape(row.text[frame.end :])
            for words in neutral:
                end = len(words) - len(after)
                if 0 <= end - len(before) <= 2 and words[: len(before)] == before and words[end:] == after:
                    found[roles[frame.term.lower()]][" ".join(words[len(before) : end])] += 1
    # A wording met once may fit that sentence alone, and only an adjective can be left out.
    commonest = {role: counts.most_common(1)[0] for role, counts in found.items()}
    return {
        role: text for role, (text, count) in commonest.items() if count > 1 and (text or role == ADJECTIVE)
    }


def codebook_layout(
    name: str, rows: Sequence[LabelledText], terms: Sequence[UserTerm]
) -> list[dict[str, Any]]:
    """Return the head's `roles`. Their names include the attribute, so two heads' words never merge."""
    neutral = {ADJECTIVE: "", NOUN: "person", PLURAL: "people", THING: "something"}
    neutral |= _neutral_wordings(rows, terms)
    return [
        {
            "name": f"{name}_{role}",
            "slot": role,
            "wordings": {"": neutral[role]}
            | {classes_key([(name, label)]): texts[0] for label, texts in classes.items()},
            "terms": {classes_key([(name, label)]): ", ".join(texts) for label, texts in classes.items()},
        }
        for role, classes in by_role(terms).items()
    ]
