"""The arguments that several commands share."""

import argparse
import json
import re
from typing import Any

from dice_hf.text.tagging import PURPOSES

DEVICE_HELP = "the device to run on, such as cpu, cuda or cuda:1 (default: a GPU if there is one)"


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        default="gpt2",
        help="a DICE checkpoint or any language model, as a bundled name, a folder or a Hub id "
        "(default: gpt2)",
    )
    parser.add_argument(
        "--dtype", help="the precision of the language model: float32 (default), bfloat16 or float16"
    )
    parser.add_argument("--device", help=DEVICE_HELP)


def add_detector(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--detector",
        default="detector",
        metavar="NAME",
        help="a detector or a DICE checkpoint, as a folder or a Hub id (default: the bundled detector)",
    )
    parser.add_argument("--device", help=DEVICE_HELP)


def add_detector_dials(parser: argparse.ArgumentParser) -> Any:
    """Add the options of `DiceDetector.hide`, and return their group."""
    group = parser.add_argument_group("what to hide")
    group.add_argument(
        "--attributes",
        type=names,
        metavar="A,B",
        help="the attributes to hide (default: all but the optional ones, such as age)",
    )
    group.add_argument(
        "--target",
        help="move words to these classes instead of neutral, as in 'gender.female & race.neutral'",
    )
    group.add_argument("--sampler", help="how the flow is sampled: ode (default), sde or langevin")
    group.add_argument(
        "--protect", action="append", metavar="PHRASE", help="never hide this phrase; may be repeated"
    )
    group.add_argument(
        "--protect-pattern",
        action="append",
        dest="protect",
        type=_pattern,
        metavar="REGEX",
        help="never hide what this pattern matches; may be repeated",
    )
    group.add_argument(
        "--hide", action="append", metavar="NAME", help="always hide this person's name; may be repeated"
    )
    group.add_argument(
        "--hide-term",
        action="append",
        dest="hide_terms",
        metavar="PHRASE",
        help="always hide this phrase, which is not a person's name; may be repeated",
    )
    group.add_argument(
        "--name-threshold",
        type=_fraction,
        metavar="P",
        help="hide a name if its score is above P; 1 hides only the names given with --hide "
        "(default: the detector's own threshold)",
    )
    group.add_argument(
        "--purpose",
        choices=("auto", *PURPOSES),
        help="what the request is for, which decides whether a group may stay "
        "(default: auto, which reads it from the text)",
    )
    group.add_argument(
        "--topics",
        choices=("keep", "hide"),
        help="what to do with people and groups that a text only asks about or cites "
        "(default: keep; rewrite and hide --input hide them)",
    )
    group.add_argument(
        "--allow-unreadable",
        action="store_true",
        default=None,
        help="warn about a text that is not in English, instead of refusing it",
    )
    return group


def add_dials(parser: argparse.ArgumentParser) -> None:
    """Add the options of a model's `generate`, which include the detector's."""
    group = add_detector_dials(parser)
    group.add_argument(
        "--strength", type=_fraction, help="how much to hide, from 0 (the base model) to 1 (default)"
    )
    group.add_argument(
        "--scope",
        help="what DICE changes: the prompt's text, the embeddings of its words, or a latent of each "
        "sentence; choose text, words or sentence (default: the model's own)",
    )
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
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression: {error}") from None


def names(text: str) -> list[str]:
    """Parse a comma-separated list."""
    return [name.strip() for name in text.split(",") if name.strip()]


def json_object(value: str) -> dict[str, Any]:
    try:
        return {**json.loads(value)}
    except (ValueError, TypeError):
        raise argparse.ArgumentTypeError('expected a JSON object such as {"name": 256}') from None


def dials(args: argparse.Namespace) -> dict[str, Any]:
    """Return the parsed dials as keyword arguments. One that the user did not give is None."""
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
