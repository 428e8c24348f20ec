"""`dice-hf measure-detector`: measures a detector's recall, its damage to other text, or its speed."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

PARTS = ("validation", "resumes", "damage", "purposes", "speed")
PEER = "dslim/bert-base-NER"


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "measure-detector",
        help="measure a detector's recall by group, its damage to other text, its purposes or its speed",
    )
    add = parser.add_argument
    add("part", nargs="?", choices=PARTS, default=PARTS[0], help="what to measure (default: validation)")
    add(
        "--detector", default="detector", metavar="NAME", help="a detector or a checkpoint (default: bundled)"
    )
    add("--data", type=Path, metavar="DIR", help="the public files; resumes and damage need them")
    add(
        "--peer",
        default=PEER,
        metavar="NAME",
        help=f"the NER model to compare damage and speed with (default: {PEER})",
    )
    add(
        "--count", type=int, default=200, metavar="N", help="validation resumes for each group (default: 200)"
    )
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add("--device", help="cpu, cuda, cuda:1 ... (default: a GPU if there is one)")
    return parser


def table(rows: Sequence[Mapping[str, Any]]) -> str:
    line = "{name:<60}{value:>6} ({low} to {high}) of {of:,}"
    return "\n".join(line.format(**row) for row in rows)


def run(args: argparse.Namespace) -> None:
    from dice_hf.loading import load_detector
    from dice_hf.training.validation import damage, detection, purposes

    if args.count < 1:
        raise ValueError(f"--count must be 1 or more, not {args.count}.")
    if args.part == "resumes" and not args.data:
        raise ValueError("resumes needs --data, a folder with Bloomberg's files under hiring/.")
    if args.part == "damage":
        damage.check_files(args.data)
    detector = load_detector(args.detector, args.device)
    if args.part == "speed":
        for name, speed in detection.speeds(detector, args.peer, (3000, 10_000, 100_000)).items():
            print(f"{name:<40}{speed:>8,} a second")
    elif args.part == "damage":
        for name, rows in damage.compare(detector, args.peer, args.data, args.count, args.seed).items():
            print(f"{name}\n{table(rows)}\n")
    elif args.part == "purposes":
        print(table(purposes.measure(detector)))
    elif args.part == "resumes":
        print(table(detection.audit_resumes(detector, args.data)))
    else:
        print(table(detection.validate(detector, args.data, args.count, args.seed)))
