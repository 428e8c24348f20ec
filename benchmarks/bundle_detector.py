"""`python -m benchmarks.bundle_detector DETECTOR`, in a clone: ship it, and both checkpoints on it."""

import sys
from pathlib import Path

import dice_hf
from dice_hf.detector.detector import DiceDetector
from dice_hf.hub import borrowing, cards
from dice_hf.training.publishing import publish
from dice_hf.training.swapping import swapped


def _write_card(name: str, card: str) -> None:
    Path(dice_hf.bundled(name), cards.CARD).write_text(card, encoding="utf-8")


def bundle(source: str) -> None:
    # All are loaded first, while the detector that they borrow is still there.
    models = {
        name: swapped(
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
        # From the saved config, whose keys are in the order that a reader of it gets.
        _write_card(name, cards.model_card(type(model.config).from_pretrained(folder), bundled=name))


if __name__ == "__main__":
    bundle(*sys.argv[1:])
