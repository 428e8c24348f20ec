"""An earlier home of `DiceCache`, kept so that programs which import it from here go on working."""

from dice_hf.model.words.cache import DiceCache

__all__ = ["DiceCache"]
