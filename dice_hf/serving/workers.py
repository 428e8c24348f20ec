"""Runs the application in one process or several. On SIGTERM, they finish their open requests and end."""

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

import uvicorn
from starlette.applications import Starlette

from dice_hf.serving import monitoring
from dice_hf.text.scripts import UnreadableTextWarning


def listen(host: str, port: int, count: int) -> list[socket.socket]:
    """Return a socket for each worker. Linux spreads connections over them; elsewhere all share one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    sockets = [socket.create_server((host, port), family=family)] * count
    if count > 1 and sys.platform == "linux":
        # Binding the first socket proved that the port was free. With `reuse_port` alone, we could not tell.
        with sockets[0]:
            address = host, sockets[0].getsockname()[1]
        sockets = [socket.create_server(address, family=family, reuse_port=True) for _ in sockets]
    for one in sockets:
        # Otherwise each chunk of a stream would wait until the one before it is acknowledged.
        one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sockets


def serve(app: Starlette, listener: socket.socket) -> None:
    """Serve in this process until it gets SIGTERM or SIGINT."""
    monitoring.log.addHandler(logging.StreamHandler())
    monitoring.log.setLevel(logging.INFO)
    monitoring.log.propagate = False
    warnings.simplefilter("ignore", UnreadableTextWarning)  # It would log a caller's language.
    # Otherwise the garbage collector keeps scanning torch's objects, and each word of a long chat.
    gc.freeze()
    gc.set_threshold(50_000)
    signal.signal(signal.SIGTERM, lambda *_: None)  # uvicorn raises it again once it has finished.
    # The access log is off, since it would show paths, and a caller may put anything in those.
    uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning", ws="none")).run([listener])


def _end_with_the_parent() -> None:
    """Stop this worker once its parent is gone, since a parent that got SIGKILL cannot stop it."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _work(build: Callable[[], Starlette], listener: socket.socket) -> None:
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    serve(build(), listener)


def serve_in_workers(build: Callable[[], Starlette], sockets: list[socket.socket]) -> None:
    """Run a worker process for each socket, with the application that `build` returns there.

    If one worker ends, so do the others, so that whatever supervises the server can restart it.
    """
    context = multiprocessing.get_context("spawn")  # CUDA does not work in a forked process.
    workers = [context.Process(target=_work, args=(build, one), daemon=True) for one in sockets]
    with tempfile.TemporaryDirectory() as os.environ[monitoring.SHARED_FOLDER_VARIABLE]:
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
