"""Measures how much longer hiding, restoring and reading files take on ten times the input.

Run it as `python -m benchmarks.growth`. It exits with 1 if any ratio of times is over `ALLOWED`.
"""

import argparse
import gc
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from transformers.utils import logging

from benchmarks import growing_files
from benchmarks.growing_files import Case
from benchmarks.growing_texts import SHAPES
from dice_hf.loading import load_dice

ALLOWED = 12
CHARACTERS = 1500
"""The size of a text at scale 1."""
_PIECE = 4
"""The characters in each piece of a stream."""


@cache
def _model() -> Any:
    return load_dice("gpt2", device="cpu")


def _hide(shape: str, scale: int, _: Path) -> Callable[[], object]:
    source, dials = SHAPES[shape](scale * CHARACTERS)
    return partial(_model().detector.hide, source, **dials)


def _rewrite(shape: str, size: int, scope_dials: dict[str, Any], scale: int, _: Path) -> Callable[[], object]:
    text, dials = SHAPES[shape](scale * size)
    # Only a stand-in can hide a known name.
    dials = dials if scope_dials.get("stand_ins", True) else {"protect": dials.get("protect")}
    return partial(_model().rewrite, text, **dials, **scope_dials)


def _restore(shape: str, streamed: bool, scale: int, folder: Path) -> Callable[[], object]:
    """Restore a reply that repeats the prompt and guesses each pronoun. Building the tables is timed too."""
    hidden: Any = _hide(shape, scale, folder)()
    reply = " ".join(hidden.pieces).replace(" they ", " he ")
    if not streamed:
        return partial(hidden.restore, reply)

    def stream() -> str:
        restorer = hidden.restorer()
        pieces = [restorer.feed(reply[n : n + _PIECE]) for n in range(0, len(reply), _PIECE)]
        return "".join(pieces) + restorer.finish()

    return stream


# For each way to rewrite: the size of its texts, its dials, and the shapes that it is run on.
_REWRITES: dict[str, tuple[int, dict[str, Any], list[str]]] = {
    "text scope": (CHARACTERS, {"scope": "text"}, ["one sentence"]),
    "word scope": (CHARACTERS, {"scope": "words", "stand_ins": True}, ["one sentence"]),
    "no stand-ins": (
        CHARACTERS,
        {"scope": "words", "stand_ins": False},
        ["one sentence", "many people", "no spaces", "one word", "white space", "entries"],
    ),
    # The decoder writes each distinct sentence again, which is slow.
    "sentence scope": (CHARACTERS // 5, {"scope": "sentence"}, ["one sentence", "many people"]),
}
CASES: dict[str, Case] = {
    **{f"hide: {shape}": partial(_hide, shape) for shape in SHAPES},
    **{
        f"rewrite, {name}: {shape}": partial(_rewrite, shape, size, dials)
        for name, (size, dials, shapes) in _REWRITES.items()
        for shape in shapes
    },
    **{
        f"restore: {shape}": partial(_restore, shape, False)
        for shape in ("one person", "many people", "white space", "JSON", "chat")
    },
    **{f"restore, streamed: {shape}": partial(_restore, shape, True) for shape in ("one sentence", "CSV")},
    **growing_files.CASES,
}


def seconds(case: Case, scale: int) -> float:
    """Return the CPU time of one call on a fresh input."""
    with TemporaryDirectory() as folder:
        call = case(scale, Path(folder))
        # Without this, whichever call sets off a full collection would pay for scanning torch's objects.
        gc.collect()
        gc.freeze()
        try:
            began = time.process_time()
            call()
            return time.process_time() - began
        finally:
            gc.unfreeze()


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="run only the cases with this in their name"
    )
    parser.add_argument(
        "--repeats", type=int, default=3, metavar="N", help="keep the best of N runs (default: 3)"
    )
    args = parser.parse_args(arguments)
    if not (cases := {name: case for name, case in CASES.items() if args.only in name}):
        parser.error(f"No case has {args.only!r} in its name: choose from {'; '.join(CASES)}.")
    if args.repeats < 1:
        parser.error("--repeats must be 1 or more.")
    logging.disable_progress_bar()
    width, worst = max(map(len, cases)), 0.0
    print(f"{'Case':<{width}}{'1x, s':>10}{'10x, s':>10}{'ratio':>8}")
    for name, case in cases.items():
        # The scales take turns, so that a machine whose speed drifts treats them alike.
        turns = [(seconds(case, 1), seconds(case, 10)) for _ in range(args.repeats)]
        small, large = map(min, zip(*turns, strict=True))
        ratio = large / max(small, time.get_clock_info("process_time").resolution)
        print(f"{name:<{width}}{small:>10.3f}{large:>10.3f}{ratio:>8.1f}", flush=True)
        worst = max(worst, ratio)
    print(f"The highest ratio is {worst:.1f}, and {ALLOWED} is allowed.")
    return int(worst > ALLOWED)


if __name__ == "__main__":
    raise SystemExit(main())
