"""Makes a detector the bundled one, and swaps it into both bundled checkpoints.

Run it in a clone, as `python -m benchmarks.bundle_detector DETECTOR`.
"""

import sys
from pathlib import Path

import dice_hf
from dice_hf.detector.detector import DiceDetector
from dice_hf.hub import borrowing, cards
from dice_hf.training.publishing import publish
from dice_hf.training.swapping import load_with_detector


def _write_card(name: str, card: str) -> None:
    Path(dice_hf.bundled(name), cards.CARD).write_text(card, encoding="utf-8")


def bundle(source: str) -> None:
    # The checkpoints borrow the bundled detector's weights, so they are loaded before it is replaced.
    models = {
        name: load_with_detector(
            dice_hf.bundled(name),
            DiceDetector.from_pretrained(source),
            f"dice-hf swap-detector {name} --output {name}",
        )
        for name in dice_hf.bundled_names()
    }
    detector = DiceDetector.from_pretrained(source)
    publish(detector, Path(dice_hf.bundled("detector")), overwrite=True)
    _write_card("detector", cards.detector_card(detector.config, bundled="detector"))
    for name, model in models.items():
        publish(model, folder := Path(dice_hf.bundled(name)), overwrite=True)
        borrowing.borrow(folder)
        # The card is made from the saved config, so that its keys come in the order of config.json.
        _write_card(name, cards.model_card(type(model.config).from_pretrained(folder), bundled=name))


if __name__ == "__main__":
    bundle(*sys.argv[1:])
