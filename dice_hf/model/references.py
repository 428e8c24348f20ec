"""An earlier home of `DiceLogitsProcessor`, kept so that programs which import it from here go on working."""

from dice_hf.model.processor import DiceLogitsProcessor

__all__ = ["DiceLogitsProcessor"]
