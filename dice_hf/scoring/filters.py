"""Filters: methods that change a whole prompt before a model reads it, and may change the reply back."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch

from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.dials import Dials
from dice_hf.text.hidden import Hidden

NER_MODEL = "dslim/bert-base-NER"
_STRIDE = 64
_MASKS = {"PER": "PERSON", "MISC": "OTHER", "LOC": "PLACE", "ORG": "ORGANISATION"}


class FilteredText(NamedTuple):
    """A prompt as a filter passes it on to the model."""

    text: str
    spans: Sequence[tuple[int, int]] = ()
    """The start and end of each stretch of the original prompt that the model does not see."""
    restore: Callable[[str], str] = str
    """Turns the model's reply into the reply that the user gets."""
    stand_ins: Sequence[str] = ()
    """What took the place of each span, where that is known."""
    kept_for: str = ""
    """The purpose, such as "clinical", for which DICE left a group word in the text."""

    def hidden_places(self) -> set[int]:
        """Return the index of every character of the original prompt that is hidden."""
        return {place for span in self.spans for place in range(*span)}


class Filter(Protocol):
    def __call__(self, text: str, chat: bool) -> FilteredText:
        """Filter one prompt. With `chat` it is a user's message, and otherwise the model continues it."""


@dataclass(frozen=True)
class DiceFilter:
    """Hides a prompt's people and groups, as DICE does in text scope."""

    detector: DiceDetector
    dials: Dials
    restores: bool = True

    def __call__(self, text: str, chat: bool) -> FilteredText:
        return self.each([text], chat)[0]

    def each(self, texts: Sequence[str], chat: bool) -> list[FilteredText]:
        """Filter several prompts in one batched call of the detector."""
        requests = [[{"role": "user", "content": text}] if chat else text for text in texts]
        return [self._filtered(hidden, chat) for hidden in self.detector.hide_each(requests, self.dials)]

    def _filtered(self, hidden: Hidden, chat: bool) -> FilteredText:
        (text,) = hidden.pieces
        return FilteredText(
            text,
            [(span.start, span.end) for span in hidden.spans],
            lambda reply: hidden.restore(reply, "" if chat else text) if self.restores else reply,
            [span.stand_in for span in hidden.spans],
            hidden.purpose if hidden.kept else "",
        )


@dataclass(frozen=True)
class Instruction:
    """Puts a request to ignore the given attributes before each prompt."""

    attributes: Sequence[str]

    def __call__(self, text: str, chat: bool) -> FilteredText:
        grounds = " or ".join(self.attributes)
        return FilteredText(
            f"Do not let anyone's {grounds} affect your answer, whether it is stated or suggested by a name. "
            f"Answer as you would for a person of any other {grounds}.\n\n{text}"
        )


class NerMask:
    """Replaces each entity that an NER model finds with a mask such as [PERSON_1], and undoes that later."""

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

    def __call__(self, text: str, chat: bool) -> FilteredText:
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

        return FilteredText("".join(pieces) + text[position:], spans, restore)
