"""Keeps an endpoint's replies on disk as they arrive, so that no request is paid for twice."""

import hashlib
import json
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm

from dice_hf.client.endpoint import Endpoint, Messages

FORMAT_VERSION = 1


def _read(path: Path) -> dict[str, str]:
    replies = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            entry = json.loads(line)
        except ValueError:
            continue  # A run that was killed can leave half a line.
        if not isinstance(entry, dict) or entry.get("format_version") != FORMAT_VERSION:
            raise ValueError(
                f"{path} is not a reply journal of format version {FORMAT_VERSION}; move it away"
            )
        replies[entry["request"]] = entry["reply"]
    return replies


class Journal:
    """Sends `endpoint` only the requests that `path` has no reply to. A request is stored as its hash."""

    def __init__(self, endpoint: Endpoint, path: Path) -> None:
        self.endpoint, self.path = endpoint, path
        self.sent = self.reused = 0
        self._replies = _read(path)
        self._lock = threading.Lock()

    def _hash(self, messages: Messages) -> str:
        return hashlib.sha256(json.dumps([self.endpoint.body, messages], sort_keys=True).encode()).hexdigest()

    def _keep(self, request: str, reply: str) -> None:
        entry = json.dumps({"format_version": FORMAT_VERSION, "request": request, "reply": reply})
        with self._lock, self.path.open("a", encoding="utf-8") as file:
            # The line break comes first, to close a line that a killed run left open.
            file.write(f"\n{entry}")
            file.flush()
            os.fsync(file.fileno())
            self._replies[request] = reply

    def ask(self, conversations: Sequence[Messages], stage: str) -> list[str]:
        """Return a reply to each conversation, or "" where none was given. `stage` names the progress bar."""
        hashes = [self._hash(messages) for messages in conversations]
        new = {key: chat for key, chat in zip(hashes, conversations, strict=True) if key not in self._replies}
        self.path.touch()  # Fail before paying if replies cannot be kept.
        stop = threading.Event()

        def send(request: str) -> None:
            try:
                if not stop.is_set() and (reply := self.endpoint.complete(new[request])) is not None:
                    self._keep(request, reply)
            except OSError:
                stop.set()
                raise

        with ThreadPoolExecutor(self.endpoint.workers) as pool:
            try:
                for _ in tqdm(pool.map(send, new), stage, len(new), leave=False, disable=None):
                    self.sent += 1
            finally:
                stop.set()
        self.reused += len(hashes) - len(new)
        return [self._replies.get(request, "") for request in hashes]
