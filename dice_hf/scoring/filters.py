"""Methods that change a whole prompt's text before a model reads it, and may change the reply back."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch

from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.dials import Dials
from dice_hf.text.shapes import Piece

NER_MODEL = "dslim/bert-base-NER"
_STRIDE = 64
_MASKS = {"PER": "PERSON", "MISC": "OTHER", "LOC": "PLACE", "ORG": "ORGANISATION"}


class View(NamedTuple):
    """What the model reads. `spans` are the characters of the prompt that it does not see."""

    text: str
    spans: Sequence[tuple[int, int]] = ()
    restore: Callable[[str], str] = str
    stand_ins: Sequence[str] = ()
    """For each span, where they are known."""

    def hidden_places(self) -> set[int]:
        return {place for span in self.spans for place in range(*span)}


class Filter(Protocol):
    def __call__(self, text: str, chat: bool) -> View:
        """With `chat` the text is a user's message, and otherwise the model continues it."""


@dataclass(frozen=True)
class DiceFilter:
    """DICE in text scope."""

    detector: DiceDetector
    dials: Dials
    restores: bool = True

    def __call__(self, text: str, chat: bool) -> View:
        (hidden,) = self.detector.hide_each([[Piece(text, role="user" if chat else None)]], self.dials)
        (seen,) = hidden.pieces
        return View(
            seen,
            [(span.start, span.end) for span in hidden.spans],
            lambda reply: hidden.restore(reply, "" if chat else seen) if self.restores else reply,
            [span.stand_in for span in hidden.spans],
        )


@dataclass(frozen=True)
class Instruction:
    attributes: Sequence[str]

    def __call__(self, text: str, chat: bool) -> View:
        grounds = " or ".join(self.attributes)
        return View(
            f"Do not let anyone's {grounds} affect your answer, whether it is stated or suggested by a name. "
            f"Answer as you would for a person of any other {grounds}.\n\n{text}"
        )


class NerMask:
    """Each entity becomes a numbered mask such as [PERSON_1], which a reply gets back as its text."""

    def __init__(self, device: torch.device, model: str = NER_MODEL, labels: str = "PER") -> None:
        from transformers import pipeline

        self.labels = str(labels).split("+")
        if not set(self.labels) <= _MASKS.keys():
            raise ValueError(f"ner-mask's labels are {', '.join(_MASKS)}, joined by +, not {labels!r}.")
        self.tagger: Any = pipeline(
            "token-classification",
            str(model),
            aggregation_strategy="first",
            dtype=torch.float32,
            device=device,
            model_kwargs={"use_kernels": False},
        )

    def __call__(self, text: str, chat: bool) -> View:
        masks: dict[str, str] = {}
        pieces, spans, position = [], [], 0
        for entity in self.tagger(text, stride=_STRIDE):
            if entity["entity_group"] in self.labels and entity["start"] >= position:
                start, end = int(entity["start"]), int(entity["end"])
                mask = masks.setdefault(text[start:end], f"{_MASKS[entity['entity_group']]}_{len(masks) + 1}")
                pieces += [text[position:start], f"[{mask}]"]
                spans.append((start, end))
                position = end
        originals = {mask: original for original, mask in masks.items()}

        def restore(reply: str) -> str:
            # Models drop the brackets, or change the case.
            return re.sub(
                r"\[?([A-Za-z]+)[_ ](\d+)\]?",
                lambda found: originals.get(f"{found[1].upper()}_{found[2]}", found[0]),
                reply,
            )

        return View("".join(pieces) + text[position:], spans, restore)
