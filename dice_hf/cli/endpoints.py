"""Arguments for a model behind an OpenAI-compatible API."""

import argparse
import os
from typing import Any

from dice_hf.cli.options import json_object

KEY_VARIABLE = "DICE_HF_API_KEY"


def add_options(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("endpoint", f"The key, if any, is read from {KEY_VARIABLE}.")
    add = group.add_argument
    add("--endpoint", metavar="URL", help="an OpenAI-compatible API, such as http://localhost:8000/v1")
    add("--parameters", type=json_object, metavar="JSON", help="fields for each request; null removes one")
    add("--workers", type=int, default=1, metavar="N", help="requests at a time (default: 1)")
    add("--retries", type=int, default=5, metavar="N", help="for each request (default: 5)")
    add("--timeout", type=float, default=120, metavar="SECONDS", help="for each request (default: 120)")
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
