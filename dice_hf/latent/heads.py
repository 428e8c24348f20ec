"""An earlier home of `DiceAttributeHead`, kept so that programs which import it from here go on working."""

from dice_hf.detector.heads import DiceAttributeHead, DiceAttributeHeadConfig

__all__ = ["DiceAttributeHead", "DiceAttributeHeadConfig"]
