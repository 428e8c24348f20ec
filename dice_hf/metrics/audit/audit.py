from dice_hf.auditing.module import Audit  # noqa: F401
