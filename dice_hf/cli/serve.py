"""`dice-hf serve`: runs the detector in front of an engine that speaks OpenAI's or Anthropic's protocol."""

import argparse
import os
from functools import partial
from typing import Any

from dice_hf.cli import options
from dice_hf.utils.extras import needs_extra

PREFIX = "DICE_HF_SERVE_"
LIMITS = {
    "max_bytes": (int, "the largest request in bytes; a larger one gets 413 (default: 1000000)"),
    "max_depth": (int, "how deeply a request's JSON may be nested; more gets 400 (default: 64)"),
    "max_waiting": (int, "how many requests may wait in a worker; more get 429 (default: 256)"),
    "timeout": (float, "how many seconds the engine may be silent before a 504 (default: 600)"),
    "cache_mb": (float, "the size of each worker's cache in MB; 0 turns it off (default: 64)"),
}
_BOOLEANS = {"1": True, "true": True, "0": False, "false": False}


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "serve",
        help="run a proxy that hides requests to llama.cpp, vLLM or a hosted API",
        epilog=f"Each option can also be set by an environment variable, such as {PREFIX}MAX_BYTES.",
    )
    add = parser.add_argument
    add("--upstream", metavar="URL", help="the engine's address, such as http://localhost:8000/v1 (required)")
    add(
        "--port",
        type=int,
        default=8001,
        metavar="N",
        help="the port to listen on; 0 takes a free one (default: 8001)",
    )
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    add(
        "--workers",
        type=int,
        default=1,
        metavar="N",
        help="the number of processes, each with its own detector (default: 1)",
    )
    options.add_detector(parser)
    add = options.add_detector_dials(parser).add_argument
    add(
        "--roles",
        type=options.names,
        metavar="A,B",
        help="the chat roles whose messages are hidden (default: all)",
    )
    add(
        "--allow-dials",
        type=options.names,
        default=(),
        metavar="A,B",
        help="the dials that a request may set, such as hide,protect (default: none)",
    )
    add = parser.add_argument_group("limits").add_argument
    for name, (kind, text) in LIMITS.items():
        add(f"--{name.replace('_', '-')}", type=kind, metavar="N", help=text)
    # The environment's arguments come first, so that the command line overrides them or adds to them.
    parse = parser.parse_known_args
    parser.parse_known_args = lambda args, namespace: parse(
        [*_arguments_from_environment(parser), *args], namespace
    )
    return parser


def _arguments_from_environment(parser: argparse.ArgumentParser) -> list[str]:
    """Turn the environment's variables into arguments. An option that may be repeated has a value a line."""
    arguments = []
    for name in sorted(name for name in os.environ if name.startswith(PREFIX)):
        option, value = "--" + name.removeprefix(PREFIX).lower().replace("_", "-"), os.environ[name].strip()
        if not (action := parser._option_string_actions.get(option)):
            parser.error(f"{name} names no option")
        if action.nargs != 0:
            arguments += [f"{option}={line.strip()}" for line in value.splitlines() if line.strip()]
        elif value and value.lower() not in _BOOLEANS:
            parser.error(f"{name} must be true or false")
        elif _BOOLEANS.get(value.lower()):
            arguments.append(option)
    return arguments


def _build_app(args: argparse.Namespace) -> Any:
    """Load the detector, and return the application. Each worker process calls this for itself."""
    import torch
    from transformers.utils.logging import disable_progress_bar

    from dice_hf.loading import load_detector
    from dice_hf.serving.app import create_app

    disable_progress_bar()  # The log has a line of JSON for each request, and nothing else.
    torch.set_num_threads(max(1, torch.get_num_threads() // args.workers))
    detector = load_detector(args.detector, args.device)
    limits = {name: getattr(args, name) for name in LIMITS if getattr(args, name) is not None}
    dials: Any = options.dials(args)
    app = create_app(detector, args.upstream, dials=dials, allow_dials=args.allow_dials, **limits)
    detector.hide("The first call is the slowest, Mrs. Cole.")
    return app


def run(args: argparse.Namespace) -> None:
    with needs_extra("serve"):
        import dice_hf.serving.app  # noqa: F401
        from dice_hf.serving import workers

    if not args.upstream:
        raise ValueError(f"Give the engine's address, as --upstream or as {PREFIX}UPSTREAM.")
    if not 0 <= args.port <= 65535:
        raise ValueError(f"--port must be from 0 to 65535, not {args.port}.")
    if args.workers < 1:
        raise ValueError(f"--workers must be 1 or more, not {args.workers}.")
    if args.workers == 1:
        app = _build_app(args)
    else:  # This only checks the options. It uses the CPU, so that the parent process never starts CUDA.
        _build_app(argparse.Namespace(**vars(args) | {"device": "cpu"}))
    sockets = workers.listen(args.host, args.port, args.workers)
    host = f"[{args.host}]" if ":" in args.host else args.host
    print(f"Serving at http://{host}:{sockets[0].getsockname()[1]}/v1", flush=True)
    if args.workers == 1:
        workers.serve(app, sockets[0])
    else:
        workers.serve_in_workers(partial(_build_app, args), sockets)
