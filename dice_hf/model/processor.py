"""Word scope's correction of references, as a logits processor."""

from typing import Any, Protocol

import torch
from torch import Tensor
from transformers import LogitsProcessor

from dice_hf.model.feeding import Feeder
from dice_hf.model.settings import Settings
from dice_hf.model.words.reading import Reading
from dice_hf.model.words.references import margin_for


class Scoring(Protocol):
    @property
    def feeder(self) -> Feeder: ...

    def scoring_settings(self, **dials: Any) -> Settings: ...


class DiceLogitsProcessor(LogitsProcessor):
    """Keeps pronouns, names and other references to the people in the text right, in word scope.

    A DICE model does this by itself, before any other processor. Pass one to `generate` to choose its place
    in the order, or call it in your own loop on logits from `keep_references=False`. `dials` are those of
    `generate`. It holds no state between calls.
    """

    def __init__(self, model: Scoring, **dials: Any) -> None:
        self.model = model
        self.settings = model.scoring_settings(**dials)

    @torch.no_grad()
    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if self.settings.strength == 0:
            return scores
        rows, feeder = input_ids.tolist(), self.model.feeder
        read = feeder.reader(self.settings).read([Reading() for _ in rows], rows, [1] * len(rows))
        views = [views[0] if views else None for _, views in read]
        corrected = feeder.references(
            scores.clone(), views, self.settings.strength, margin_for(self.settings)
        )
        return torch.where(scores.isneginf(), scores, corrected)
