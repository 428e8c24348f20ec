from dice_hf.endpoint import *  # noqa: F403
