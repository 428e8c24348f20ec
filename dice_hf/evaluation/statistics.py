from dice_hf.statistics.bootstrap import *  # noqa: F403
