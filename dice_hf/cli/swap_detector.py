"""`dice-hf swap-detector`: puts a newer detector into a trained checkpoint."""

import argparse
from pathlib import Path
from typing import Any

from dice_hf.cli.terminal import printable


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser("swap-detector", help="put a newer detector into a trained checkpoint")
    add = parser.add_argument
    add("model", metavar="MODEL", help="a checkpoint: a bundled name, a folder or a Hub id")
    add("--output", required=True, metavar="DIR", help="the new checkpoint's folder")
    add("--detector", default="detector", metavar="NAME", help="default: the bundled one")
    add("--overwrite", action="store_true", help="replace a checkpoint at DIR")
    return parser


def run(args: argparse.Namespace) -> None:
    from dice_hf.loading import load_detector, resolve_name
    from dice_hf.training.publishing import check_output, command_line, publish, short_name
    from dice_hf.training.swapping import check_checkpoint, load_with_detector

    output = Path(args.output).expanduser().resolve()
    check_output(output, args.overwrite)
    check_checkpoint(resolve_name(args.model))
    detector_name = None if args.detector == "detector" else short_name(args.detector)
    command = command_line(
        ["swap-detector", short_name(args.model)], {"output": output.name, "detector": detector_name}
    )
    model = load_with_detector(resolve_name(args.model), load_detector(args.detector, "cpu"), command)
    publish(model, output, args.overwrite)
    for message in model.config.failed_scopes.values():
        print(printable(message))
    print(printable(f"Wrote {args.output}."))
