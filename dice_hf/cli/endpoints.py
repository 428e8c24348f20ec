"""The arguments for a model behind an OpenAI-compatible API."""

import argparse
import os
from typing import Any

from dice_hf.cli.options import json_object

KEY_VARIABLE = "DICE_HF_API_KEY"


def add_options(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group(
        "endpoint", f"If the API needs a key, put it in the variable {KEY_VARIABLE}."
    )
    add = group.add_argument
    add(
        "--endpoint",
        metavar="URL",
        help="the address of an OpenAI-compatible API, such as http://localhost:8000/v1",
    )
    add(
        "--parameters",
        type=json_object,
        metavar="JSON",
        help="fields to add to each request; a null value removes a default field",
    )
    add(
        "--workers", type=int, default=1, metavar="N", help="how many requests to send at a time (default: 1)"
    )
    add("--retries", type=int, default=5, metavar="N", help="how often to retry a request (default: 5)")
    add(
        "--timeout",
        type=float,
        default=120,
        metavar="SECONDS",
        help="how long to wait for a reply (default: 120)",
    )
    return group


def client(args: argparse.Namespace) -> Any:
    from dice_hf.client.endpoint import Endpoint

    return Endpoint(
        args.endpoint,
        args.model,
        api_key=os.environ.get(KEY_VARIABLE),
        parameters=args.parameters,
        retries=args.retries,
        timeout=args.timeout,
        workers=args.workers,
    )
