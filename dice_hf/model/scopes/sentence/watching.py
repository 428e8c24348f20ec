"""Finds the people in a text that the decoder reads unchanged, so that their pronouns can be corrected."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dice_hf.detector.detector import DiceDetector
from dice_hf.model.reading.even_gender import GENDER
from dice_hf.model.reading.inputs import DecoderInput, InputBuilder
from dice_hf.model.reading.reader import TokenReader
from dice_hf.model.reading.segmenter import Segmenter
from dice_hf.model.settings import Settings
from dice_hf.text.finding.mentions import Mention
from dice_hf.text.tagging import Entry
from dice_hf.text.units import Unit


class _UnchangedInputs(InputBuilder):
    def build(
        self,
        units: Sequence[Unit],
        tokens: Sequence[int],
        span: range,
        token_count: int,
        moved: Mapping[int, Entry],
        mentions: Sequence[Mention],
    ) -> list[tuple[DecoderInput, ...]]:
        return super().build(units, tokens, span, token_count, {}, ())


class WatchingReader(TokenReader):
    """A reader whose views hold the words that word scope would move, but which feeds the text as it is."""

    def __init__(self, detector: DiceDetector, segmenter: Segmenter, settings: Settings) -> None:
        # The LoRA plays gender down whatever the target, so pronouns always need correcting.
        target = settings.target if "gender" in settings.target.attributes else GENDER
        # The call's flow options are sentence scope's, which may differ from those that the detector needs.
        watching = replace(settings, target=target, stand_ins=False, flow=detector.dials().flow)
        super().__init__(segmenter, detector.runner(watching), lambda _: None, watching)
        self._builder = _UnchangedInputs(segmenter, lambda _: None, settings.strength)
