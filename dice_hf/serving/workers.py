"""Runs the application in one process or several, until a signal asks them to finish their requests."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable
from multiprocessing.connection import wait

import torch
import uvicorn
from starlette.applications import Starlette

from dice_hf.serving import monitoring
from dice_hf.text.scripts import UnreadableTextWarning


def listen(host: str, port: int, count: int) -> list[socket.socket]:
    """A socket for each worker. Linux spreads connections evenly over them; elsewhere they share one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    sockets = [socket.create_server((host, port), family=family)] * count
    if count > 1 and sys.platform == "linux":
        # The first has shown that no other server has the port, which sharing it would not.
        with sockets[0]:
            address = host, sockets[0].getsockname()[1]
        sockets = [socket.create_server(address, family=family, reuse_port=True) for _ in sockets]
    for one in sockets:
        # Or a chunk would wait for the one before it to be acknowledged.
        one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sockets


def serve(app: Starlette, listener: socket.socket) -> None:
    monitoring.log.addHandler(logging.StreamHandler())
    monitoring.log.setLevel(logging.INFO)
    monitoring.log.propagate = False
    warnings.simplefilter("ignore", UnreadableTextWarning)  # It would log a caller's language.
    # Or the collector would keep looking through torch's objects, and through each word of a long chat.
    gc.freeze()
    gc.set_threshold(50_000)
    signal.signal(signal.SIGTERM, lambda *_: None)  # uvicorn raises it again once it has finished.
    # The access log would show each path, which a caller writes.
    uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning", ws="none")).run([listener])


def _end_with_the_parent() -> None:
    """A parent that was killed outright has not stopped its workers."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _work(build: Callable[[], Starlette], listener: socket.socket, threads: int) -> None:
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    torch.set_num_threads(threads)
    serve(build(), listener)


def serve_in_workers(build: Callable[[], Starlette], sockets: list[socket.socket]) -> None:
    """If one worker ends, so do the others, so that whatever runs the server can start it again."""
    context, threads = multiprocessing.get_context("spawn"), max(1, torch.get_num_threads() // len(sockets))
    workers = [context.Process(target=_work, args=(build, one, threads), daemon=True) for one in sockets]
    with tempfile.TemporaryDirectory() as os.environ[monitoring.SHARED]:
        for worker in workers:
            worker.start()
        for one in sockets:
            one.close()
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        try:
            wait([worker.sentinel for worker in workers])
            raise OSError("A worker has ended, so the server stops.")
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            for worker in workers:
                worker.terminate()
            for worker in workers:
                worker.join()
