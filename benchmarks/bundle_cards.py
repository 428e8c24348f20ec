"""Writes the bundled model cards again, from their configs and the present templates.

Run it in a clone as `python -m benchmarks.bundle_cards`. It loads no weights.
"""

from pathlib import Path

import dice_hf
from dice_hf.detector.configuration import DiceDetectorConfig
from dice_hf.hub import cards, storage
from dice_hf.hub.migration import CHECKPOINT, DETECTOR


def bundled_card(name: str) -> str:
    """Generate the card of a bundled checkpoint, or of the `"detector"`."""
    saved = storage.read_config(Path(dice_hf.bundled(name)), CHECKPOINT, DETECTOR)
    if saved["model_type"] == DETECTOR:
        return cards.detector_card(DiceDetectorConfig(**saved), bundled=name)
    return cards.model_card(dice_hf.DiceConfig(**saved), bundled=name)


def main() -> None:
    for name in ("detector", *dice_hf.bundled_names()):
        Path(dice_hf.bundled(name), cards.CARD).write_text(bundled_card(name), encoding="utf-8")


if __name__ == "__main__":
    main()
