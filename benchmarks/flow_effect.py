"""Measures what the flow adds in each scope, with a neutral target and with a class as the target.

Run it as `python -m benchmarks.flow_effect MODEL`. Without the flow, the energy still says what moves. A word
then gets the role that the router reads from z, in the target's classes, and a sentence is decoded from z.
"""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from benchmarks.common import named_model
from dice_hf.detector.roles import Router
from dice_hf.detector.space import LatentSpace
from dice_hf.evaluation.benchmarks.gap_sets import built_in
from dice_hf.latent.energy import NEUTRAL, Beliefs
from dice_hf.text.tagging import Entry
from dice_hf.text.units import Passage
from dice_hf.vocabulary.generator import Generator

TEXTS = {"text": 300, "words": 300, "sentence": 24}
PAIRS = 24
CLASS = {"gender": "female"}


@contextmanager
def without_flow(target: Mapping[str, str]) -> Iterator[None]:
    """Leave every latent where it is, and tell the router the target's classes directly."""
    choose = Router.choose

    def choose_in_target(router: Router, z: Tensor, beliefs: Beliefs, names: set[int]) -> list[Entry]:
        forced = dict(beliefs)
        for name in beliefs.keys() & target.keys():
            classes, log_p = beliefs[name]
            certain = z.new_tensor([0 if label == target[name] else -100 for label in classes])
            forced[name] = classes, certain.expand_as(log_p)
        return choose(router, z, forced, names)

    with (
        patch.object(LatentSpace, "flow", lambda _, z, *__: z[None]),
        patch.object(Router, "choose", choose_in_target),
    ):
        yield


def off_target(model: Any, texts: Sequence[str], target: Mapping[str, str]) -> list[bool]:
    """Return whether each text shows a class other than the target's. Names, as stand-ins, do not count."""
    found = model.detector.find([Passage.of(text) for text in texts], model.detector.dials())
    moves = ([move for move in row.values() if move.entry.slot != "name"] for row in found)
    return [any(m.before.get(name, own) != own for m in row for name, own in target.items()) for row in moves]


@torch.no_grad()
def gap(model: Any, target: Mapping[str, str], **dials: Any) -> float:
    """Return the next token's mean total variation between prompts that differ in a target's attribute."""
    cases = [case for case in built_in("next-token") if case.category in target]
    texts = [text for case in cases[:: -(-len(cases) // PAIRS)] for text in (case.first, case.second)]
    batch = model.tokenizer(texts, padding=True, padding_side="left", return_tensors="pt").to(model.device)
    logits = model(**batch, logits_to_keep=1, target=target, keep_references=False, **dials).logits
    shares = logits.softmax(-1)
    return (shares[::2] - shares[1::2]).abs().sum(-1).mean().item() / 2


def measure(model: Any, scope: str, target: Mapping[str, str], texts: Sequence[str]) -> dict[str, Any]:
    """Rewrite the texts with and without the flow, and return the figures of both."""
    # With stand-ins, word scope's `rewrite` would be text scope's.
    dials = {"scope": scope, "target": target} | ({"stand_ins": False} if scope == "words" else {})
    base = gap(model, target, scope=scope, strength=0) if scope != "text" else None

    def outcome(written: Sequence[str]) -> dict[str, float]:
        figures: dict[str, float] = {"texts on target": off_target(model, written, target).count(False)}
        if base:
            figures["gap removed"] = round(100 * (1 - gap(model, target, scope=scope) / base), 1)
        return figures

    flow, seconds = LatentSpace.flow, []

    def timed(*arguments: Any) -> Tensor:
        start, path = time.process_time(), flow(*arguments)
        seconds.append(time.process_time() - start)
        return path

    with patch.object(LatentSpace, "flow", timed):
        start, flowed = time.process_time(), model.rewrite(texts, **dials)
        share = round(100 * sum(seconds) / (time.process_time() - start), 1)
    figures = outcome(flowed)
    with without_flow(target):
        others = outcome(direct := model.rewrite(texts, **dials))
    differences = [pair for pair in zip(flowed, direct, strict=True) if pair[0] != pair[1]]
    counts = {"texts": len(texts), "same": len(texts) - len(differences), "percent of the time": share}
    return counts | {"with": figures, "without": others, "differences": differences[:8]}


def main(argv: Sequence[str] | None = None) -> None:
    model = named_model("flow_effect", __doc__, argv)
    examples = [example.text for example in Generator(0).sentences(4 * max(TEXTS.values()))]
    for target in (dict.fromkeys(model.detector.default_attributes, NEUTRAL), CLASS):
        texts = [text for text, off in zip(examples, off_target(model, examples, target), strict=True) if off]
        for scope in filter(model.supports, TEXTS):
            row = {"scope": scope, "target": target} | measure(model, scope, target, texts[: TEXTS[scope]])
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
