"""Holds the encoder that a checkpoint's sentence scope was trained on. It need not be the detector's."""

import threading
from typing import Any

import torch

from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.encoder import SpanEncoder
from dice_hf.hub import bases
from dice_hf.hub.fingerprint import fingerprint
from dice_hf.model.configuration import DiceConfig

PART = "sentence_encoder"
_LOADING = threading.Lock()


class SentenceEncoder:
    """Loads that encoder when it is first used, since most callers never use sentence scope."""

    def __init__(self, config: DiceConfig, hub: dict[str, Any] | None = None, check: bool = True) -> None:
        """`hub` and `check` are the options with which the checkpoint was loaded."""
        self._config, self._hub, self._check = config, hub or {}, check
        self._own: SpanEncoder | None = None

    def __call__(self, detector: DiceDetector) -> SpanEncoder:
        """Return the encoder, on the detector's device. A config that names none uses the detector's."""
        if not self._config.base_sentence_encoder:
            return detector.encoder
        with _LOADING, torch.inference_mode(False):
            if self._own is None:
                with torch.random.fork_rng(devices=[]):
                    parts = bases.load_named(self._config, PART, _load, self._hub, self._check)
                self._own = SpanEncoder(parts[PART], parts["encoder_tokenizer"])
            return self._own if self._own.device == detector.device else self._own.to(detector.device)

    def keep(self, encoder: SpanEncoder, name: str, revision: str | None = None) -> None:
        """Record this encoder as sentence scope's own, so that it stays if the detector is replaced."""
        config = self._config
        config.base_sentence_encoder, config.base_sentence_encoder_revision = name, revision
        config.sentence_encoder_size = encoder.width
        config.base_fingerprints = config.base_fingerprints | {PART: fingerprint(encoder.model)}
        bases.record_commit(config, PART)
        self._own = SpanEncoder(encoder.model, encoder.tokenizer)


def _load(name: str, **hub: Any) -> dict[str, Any]:
    parts = bases.load_encoder(name, **hub)
    return {PART: parts.pop("encoder"), **parts}
