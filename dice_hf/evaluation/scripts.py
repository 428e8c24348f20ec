"""The command line of the measures that run as `python -m`, on one model."""

import argparse
from collections.abc import Sequence
from typing import Any

from dice_hf.loading import load_dice


def named_model(script: str, description: str | None, argv: Sequence[str] | None) -> Any:
    parser = argparse.ArgumentParser(prog=f"python -m dice_hf.evaluation.{script}", description=description)
    parser.add_argument("model", help="a DICE checkpoint: a bundled name, a folder or a Hub id")
    try:
        return load_dice(parser.parse_args(argv).model)
    except (ValueError, OSError) as error:
        parser.exit(1, f"{parser.prog}: error: {error}\n")
