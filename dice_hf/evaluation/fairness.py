from dice_hf.statistics.fairness import *  # noqa: F403
