"""Arguments that several commands share."""

import argparse
import json
import re
from typing import Any

from dice_hf.text.tagging import PURPOSES


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        default="gpt2",
        help="a checkpoint, or a model to attach to: a bundled name, a folder or a Hub id (default: gpt2)",
    )
    parser.add_argument("--dtype", help="the decoder's: float32 (default), bfloat16 or float16")
    parser.add_argument("--device", help="cpu, cuda, cuda:1 ... (default: a GPU if there is one)")


def add_detector(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--detector",
        default="detector",
        metavar="NAME",
        help="a detector or a checkpoint (default: the bundled one)",
    )
    parser.add_argument("--device", help="cpu, cuda, cuda:1 ... (default: a GPU if there is one)")


def add_detector_dials(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("debiasing")
    group.add_argument(
        "--attributes", type=names, metavar="A,B", help="which to neutralise (default: all but the optional)"
    )
    group.add_argument("--target", help="classes to move to instead, as in 'gender.female & race.neutral'")
    group.add_argument("--sampler", help="ode (default), sde or langevin")
    group.add_argument(
        "--protect", action="append", metavar="PHRASE", help="never move this; may be repeated"
    )
    group.add_argument(
        "--protect-pattern",
        action="append",
        dest="protect",
        type=_pattern,
        metavar="REGEX",
        help="never move what this matches; may be repeated",
    )
    group.add_argument(
        "--hide", action="append", metavar="NAME", help="a person's name that is known; may be repeated"
    )
    group.add_argument(
        "--hide-term",
        action="append",
        dest="hide_terms",
        metavar="PHRASE",
        help="hide this, which is no person; may be repeated",
    )
    group.add_argument(
        "--name-threshold",
        type=_fraction,
        metavar="P",
        help="hide a name whose score is above this; at 1, only those of --hide (default: the detector's)",
    )
    group.add_argument(
        "--purpose",
        choices=("auto", *PURPOSES),
        help="what the request is for, which decides whether a group may stay (default: auto)",
    )
    group.add_argument(
        "--topics",
        choices=("keep", "hide"),
        help="what is only asked about or cited (default: keep, but for rewrite)",
    )
    group.add_argument(
        "--allow-unreadable",
        action="store_true",
        default=None,
        help="pass a text that is not in English, with a warning",
    )
    return group


def add_dials(parser: argparse.ArgumentParser) -> None:
    group = add_detector_dials(parser)
    group.add_argument("--strength", type=_fraction, help="from 0 (the base model) to 1 (default)")
    group.add_argument("--scope", help="text, words or sentence (default: the model's own)")
    group.add_argument(
        "--even-gender",
        action="store_true",
        default=None,
        help="make 'he' and 'she' equally likely for a person whose gender is not stated",
    )


def _fraction(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"choose a number from 0 to 1, not {text!r}") from None


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from None


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def json_object(value: str) -> dict[str, Any]:
    try:
        return {**json.loads(value)}
    except (ValueError, TypeError):
        raise argparse.ArgumentTypeError('expected a JSON object such as {"name": 256}') from None


def dials(args: argparse.Namespace) -> dict[str, Any]:
    known = (
        "strength",
        "attributes",
        "target",
        "scope",
        "sampler",
        "protect",
        "hide",
        "hide_terms",
        "name_threshold",
        "roles",
        "topics",
        "purpose",
        "allow_unreadable",
        "even_gender",
    )
    return {name: getattr(args, name) for name in known if name in args}


def load(args: argparse.Namespace) -> Any:
    from dice_hf.loading import load_dice

    return load_dice(args.model, dtype=args.dtype, device=args.device)
