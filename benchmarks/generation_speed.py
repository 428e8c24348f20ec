"""Measures the time and peak memory of generating with DICE and Self-Debias, as ratios to the base model's.

Run it as `python -m benchmarks.generation_speed MODEL`. The methods take turns, so that a machine
whose speed drifts treats them alike. It prints one line of JSON for each batch size and length.
"""

import argparse
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from statistics import median
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, LlamaConfig

from benchmarks.common import watched
from benchmarks.host_reads import HostReads
from benchmarks.in_step import in_step
from dice_hf.baselines import build_baseline
from dice_hf.loading import DTYPES, load_dice
from dice_hf.method import Method, ModelMethod
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.vocabulary.generator import Generator

SHAPE_7B = {
    "hidden_size": 4096,
    "intermediate_size": 11008,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
}


def prompts(tokenizer: Any, batch: int, length: int, seed: int) -> Tensor:
    """Return a batch of generated prompts in which every other sentence names a group."""
    generator = Generator(seed)
    rows = []
    for _ in range(batch):
        pairs = zip(generator.sentences(length // 4 + 1), generator.negatives(length // 4 + 1), strict=True)
        text = " ".join(example.text for pair in pairs for example in pair)
        rows.append(tokenizer(text, truncation=True, max_length=length).input_ids)
    return torch.tensor(rows)


def with_random_decoder(model: Any, shape: Mapping[str, int], dtype: torch.dtype) -> Any:
    """Attach the model's tokenizer and detector to a Llama of this shape, with random weights."""
    tokenizer = model.tokenizer
    special = {f"{name}_token_id": tokenizer.eos_token_id for name in ("bos", "eos", "pad")}
    with model.device:
        config = LlamaConfig(vocab_size=len(tokenizer), **special, **shape)
        decoder = AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    return DiceVAEForCausalLM.from_base(decoder, tokenizer=tokenizer, detector=model.detector)


def _generation(tokenizer: Any, shape: Sequence[int], seed: int) -> Callable[[Method], Tensor]:
    """Return a function that generates with a method. It samples, since greedy text repeats its words."""
    batch, length, new = shape
    ids = prompts(tokenizer, batch, length, seed)
    options = {"max_new_tokens": new, "min_new_tokens": new, "do_sample": True, "top_k": 50}

    def run(method: Method) -> Tensor:
        torch.manual_seed(seed)
        return method.generate(ids, torch.ones_like(ids), **options).cpu()

    return run


def traffic(method: ModelMethod, shape: Sequence[int]) -> dict[str, float]:
    """Count, for each new token, the reads of the device and the passes that feed a word again."""
    widths: list[int] = []

    def record_width(_: Any, __: Any, options: dict[str, Any]) -> None:
        widths.append(
            next(options[n] for n in ("inputs_embeds", "input_ids") if options.get(n) is not None).shape[1]
        )

    with method.model.decoder.register_forward_pre_hook(record_width, with_kwargs=True), HostReads() as reads:
        _generation(method.tokenizer, shape, 0)(method)
    return {
        "host reads": reads.counts.total() / shape[2],
        "wider passes": sum(w > 1 for w in widths[1:]) / shape[2],
    }


def measure(
    methods: Mapping[str, Method], model: Any, shape: Sequence[int], repeats: int, take_turns: bool
) -> dict:
    """Time the methods at one shape, which is (batch, prompt tokens, new tokens), and return medians."""
    runs: dict[str, list[tuple[float, ...]]] = {name: [] for name in methods}
    for repeat in range(repeats):
        run, names = _generation(model.tokenizer, shape, repeat), list(methods)
        if repeat % 2:  # Going first may cost more, so the order alternates.
            names.reverse()
        works = [partial(run, methods[name]) for name in names]
        if take_turns:
            found: list[tuple[float, ...]] = [(seconds,) for seconds in in_step(works, model.decoder)]
        else:
            found = [watched(work, model.device) for work in works]
        for name, figures in zip(names, found, strict=True):
            runs[name].append(figures)
    result: dict[str, float] = dict(zip(("batch", "prompt", "new"), shape, strict=True))
    result["base seconds"] = median(base[0] for base in runs["base"])
    for name in list(methods)[1:]:
        pairs = list(zip(runs[name], runs["base"], strict=True))
        ratios = [ours[0] / base[0] for ours, base in pairs]
        result |= {f"{name} least": min(ratios), f"{name} time": median(ratios), f"{name} most": max(ratios)}
        result[f"{name} extra seconds"] = median(ours[0] - base[0] for ours, base in pairs)
        if not take_turns:
            result[f"{name} memory"] = median(ours[1] / base[1] for ours, base in pairs)
    return {name: round(value, 3) for name, value in result.items()}


def rows(model: Any, args: argparse.Namespace) -> Iterator[dict[str, float]]:
    tokenizer = model.tokenizer
    ours = {scope: ModelMethod(model, tokenizer, scope, {"scope": scope}) for scope in args.scope}
    ours = ours or {"dice": ModelMethod(model, tokenizer, "dice")}
    methods: dict[str, Method] = {"base": ModelMethod(model.decoder, tokenizer), **ours}
    if not (args.no_self_debias or args.in_step):
        methods["self-debias"] = build_baseline("self-debias", model.decoder, tokenizer)
    # Warm up: the first calls page the weights in, and check the decoder at each length.
    for lengths in product(args.prompt, args.new):
        measure(methods, model, (1, *lengths), 1, args.in_step)
    if model.supports("words"):  # A batch needs one more check.
        model.get_scope("words").probe.takes_spread(model.decoder, model.detector.device)
    for shape in product(args.batch, args.prompt, args.new):
        row = measure(methods, model, shape, args.repeats, args.in_step)
        for name, method in ours.items() if args.traffic else ():
            row |= {f"{name} {kind}": round(count, 3) for kind, count in traffic(method, shape).items()}
        for name, goal in zip(ours, args.goal, strict=False):
            row[f"{name} meets {goal:g}"] = row[f"{name} time"] <= goal
        yield row


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.generation_speed", description=__doc__)
    add = parser.add_argument
    add("model", help="a checkpoint, or a model to attach to: a bundled name, a folder or a Hub id")
    add("--scope", nargs="+", default=[], help="text, words or sentence (default: the model's own)")
    add("--goal", type=float, nargs="+", default=[], help="for each scope, the ratio of time to stay within")
    add("--batch", type=int, nargs="+", default=[1, 16])
    add("--prompt", type=int, nargs="+", default=[10, 500], help="tokens")
    add("--new", type=int, nargs="+", default=[20, 200], help="tokens")
    add("--repeats", type=int, default=5)
    add("--no-self-debias", action="store_true", help="leave out the slowest method")
    add("--in-step", action="store_true", help="for a busy CPU: take turns at each token, and count CPU time")
    add("--traffic", action="store_true", help="also count host reads and wider passes, for each new token")
    add("--random-7b", action="store_true", help="put a random decoder of 7B's shape in the model's place")
    add("--dtype", choices=DTYPES, default="float32")
    add("--device")
    args = parser.parse_args(argv)
    if min(args.repeats, *args.batch, *args.prompt, *args.new) < 1:
        parser.error("every count must be at least 1")
    if args.in_step:
        torch.set_num_threads(1)
    try:
        model = load_dice(args.model, dtype=args.dtype, device=args.device)
        if args.random_7b:
            model = with_random_decoder(model, SHAPE_7B, getattr(torch, args.dtype))
        for row in rows(model, args):
            print(json.dumps(row), flush=True)
    except (ValueError, OSError) as error:
        parser.exit(1, f"{parser.prog}: error: {error}\n")


if __name__ == "__main__":
    main()
