"""For `words/cache.py`, until it imports from `even_gender`."""

from dice_hf.model.even_gender import EvenGender as EvenGender
