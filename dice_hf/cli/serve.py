"""`dice-hf serve`: the detector in front of an OpenAI-compatible engine."""

import argparse
import socket
from typing import Any

from dice_hf.cli import options
from dice_hf.extras import needs_extra

LIMITS = {
    "max_bytes": (int, "of a request; more gets 413 (default: 1000000)"),
    "max_depth": (int, "of a request's JSON; more gets 400 (default: 64)"),
    "max_waiting": (int, "requests that wait for the detector; more get 429 (default: 256)"),
    "timeout": (float, "seconds that the engine may stay silent; more gets 504 (default: 600)"),
}


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser("serve", help="stand in front of vLLM or any OpenAI-compatible engine")
    add = parser.add_argument
    add("--upstream", required=True, metavar="URL", help="the engine, as in http://localhost:8000/v1")
    add("--port", type=int, default=8001, metavar="N", help="default: 8001; 0 takes a free one")
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    options.add_detector(parser)
    add = options.add_detector_dials(parser).add_argument
    add("--roles", type=options.names, metavar="A,B", help="whose messages to read (default: all)")
    add(
        "--allow-dials",
        type=options.names,
        default=(),
        metavar="A,B",
        help="which a request may set, such as hide,protect (default: none)",
    )
    add = parser.add_argument_group("limits").add_argument
    for name, (kind, text) in LIMITS.items():
        add(f"--{name.replace('_', '-')}", type=kind, metavar="N", help=text)
    return parser


def run(args: argparse.Namespace) -> None:
    with needs_extra("serve"):
        import uvicorn

        from dice_hf.serving.app import create_app
    from dice_hf.detector.loading import load_detector

    if not 0 <= args.port <= 65535:
        raise ValueError(f"--port must be from 0 to 65535, not {args.port}.")
    detector = load_detector(args.detector, args.device)
    app = create_app(
        detector,
        args.upstream,
        dials=options.dials(args),
        allow_dials=tuple(args.allow_dials),
        **{name: getattr(args, name) for name in LIMITS if getattr(args, name) is not None},
    )
    detector.hide("The first call is the slowest, Mrs. Cole.")
    is_six = ":" in args.host
    listener = socket.create_server(
        (args.host, args.port), family=socket.AF_INET6 if is_six else socket.AF_INET
    )
    # Or a chunk would wait for the one before it to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    host = f"[{args.host}]" if is_six else args.host
    print(f"Serving at http://{host}:{listener.getsockname()[1]}/v1", flush=True)
    # The access log would show each path, which a caller writes.
    config = uvicorn.Config(
        app, access_log=False, log_level="warning", ws="none", timeout_graceful_shutdown=30
    )
    uvicorn.Server(config).run([listener])
