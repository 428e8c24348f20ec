"""`rewrite` without stand-ins: each moved word becomes its neutral wording, and any name "someone"."""

from collections.abc import Sequence

from dice_hf.detector.runner import FlowRunner
from dice_hf.model.reading.segmenter import Segmenter, is_movable
from dice_hf.model.settings import Settings
from dice_hf.text.scripts import check_readable
from dice_hf.text.units import window
from dice_hf.text.wording import Replacement, reword


def rewrite_words(
    segmenter: Segmenter, runner: FlowRunner, texts: Sequence[str], settings: Settings
) -> list[str]:
    """Return the texts with each word replaced as word scope would move it."""
    rows = [segmenter.located(text) for text in texts]
    for text in texts:
        check_readable(text, settings.allow_unreadable)
    windows = {
        (row, n): window(units, n)
        for row, (units, _) in enumerate(rows)
        for n in range(len(units))
        if is_movable(units, n) and not settings.protection.keeps(window(units, n))
    }
    moves = runner.words(list(windows.values()))
    changes: list[list[Replacement]] = [[] for _ in texts]
    for (row, n), move in zip(windows, moves, strict=True):
        if move:
            entry = move.entry
            changes[row].append(Replacement(*rows[row][1][n], entry.wording, entry.role_name, entry.slot))
    return [reword(text, found) for text, found in zip(texts, changes, strict=True)]
