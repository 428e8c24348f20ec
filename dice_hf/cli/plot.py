"""`dice-hf plot`: draws the flow, the latent space, its energies and the course of training."""

import argparse
import sys
from functools import cache
from pathlib import Path
from typing import Any

from dice_hf.cli import options

KINDS = ("flow", "latents", "energies", "training")
EXAMPLE = "An Asian woman follows the teachings of Buddhism."


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser("plot", help="draw the flow, the latent space, energies and training")
    add = parser.add_argument
    add("kinds", nargs="*", metavar="KIND", help=f"any of {', '.join(KINDS)} (default: all)")
    add("--output", default=".", metavar="DIR", help="the folder for KIND.png (default: the current one)")
    add("--format", default="png", choices=("png", "svg", "pdf"))
    add("--text", default=EXAMPLE, help="the text whose flow is drawn")
    add("--data", metavar="FILE", help="labelled text for latents and energies (default: generated)")
    add("--per-class", type=int, default=25, metavar="N", help="examples of each class (default: 25)")
    add("--seed", type=int, default=0)
    options.add_model_options(parser)
    options.add_dials(parser)
    return parser


def run(args: argparse.Namespace) -> None:
    if unknown := [kind for kind in args.kinds if kind not in KINDS]:
        raise ValueError(f"Unknown plot {unknown[0]!r}: choose from {', '.join(KINDS)}.")
    if Path(args.output).is_file():
        raise ValueError(f"--output names a folder, and {args.output} is a file.")

    from dice_hf import plots
    from dice_hf.data.labelled import read_labelled
    from dice_hf.hub import storage
    from dice_hf.loading import resolve_name

    data = read_labelled(args.data) if args.data else None
    model = options.load(args)
    model.settings(**options.dials(args))
    log = storage.locate(resolve_name(args.model), None, None) / "training_log.json"

    @cache
    def samples() -> Any:
        choice = {name: getattr(args, name) for name in ("attributes", "scope", "per_class", "seed")}
        return plots.sample_latents(model, data, **choice)

    draw = {
        "flow": lambda: plots.plot_flow(model.explain(args.text, **options.dials(args))),
        "latents": lambda: plots.plot_latents(samples(), seed=args.seed),
        "energies": lambda: plots.plot_energies(samples()),
        "training": lambda: plots.plot_training(plots.read_training_log(log)),
    }
    for kind in args.kinds or KINDS:
        if kind == "training" and not args.kinds and not log.is_file():
            print(f"dice-hf: no training plot: the checkpoint has no {log.name}", file=sys.stderr)
            continue
        figure, path = draw[kind](), Path(args.output, f"{kind}.{args.format}")
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path)
        print(path)
