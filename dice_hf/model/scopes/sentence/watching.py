"""Finds the people in a text that the decoder reads as it stands, so that their pronouns can be put right."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dice_hf.detector.detector import DiceDetector
from dice_hf.model.reading.even_gender import GENDER
from dice_hf.model.reading.inputs import Input, Inputs
from dice_hf.model.reading.reader import TokenReader
from dice_hf.model.reading.segmenter import Segmenter
from dice_hf.model.settings import Settings
from dice_hf.text.finding.mentions import Mention
from dice_hf.text.tagging import Entry
from dice_hf.text.units import Unit


class _Unchanged(Inputs):
    def __call__(
        self,
        units: Sequence[Unit],
        tokens: Sequence[int],
        span: range,
        token_count: int,
        moved: Mapping[int, Entry],
        parts: Sequence[Mention],
    ) -> list[tuple[Input, ...]]:
        return super().__call__(units, tokens, span, token_count, {}, ())


class Watcher(TokenReader):
    """Its views hold the words that word scope would move, and its inputs are the text's own tokens."""

    def __init__(self, detector: DiceDetector, segmenter: Segmenter, settings: Settings) -> None:
        # The LoRA plays gender down whatever the target.
        target = settings.target if "gender" in settings.target.attributes else GENDER
        # The call's flow options are sentence scope's, which may differ from those that the detector needs.
        watching = replace(settings, target=target, stand_ins=False, flow=detector.dials().flow)
        super().__init__(segmenter, detector.runner(watching), lambda _: None, watching)
        self._inputs = _Unchanged(segmenter, lambda _: None, settings.strength)
